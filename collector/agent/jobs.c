#include "collector/agent/jobs.h"

#include <malloc.h>

#include "collector/agent/actions.h"
#include "collector/agent/json_tree.h"
#include "collector/platform/lock.h"
#include "collector/platform/log.h"
#include "collector/platform/thread.h"

struct jobs {
	struct agent *agent;
	pthread_mutex_t lock;
	pthread_cond_t one_ended;
	unsigned count;
	bool closed;
};

struct job {
	struct jobs *jobs;
	struct subject subject;
	struct task task;

	struct agent_config *config; // Holds the rule of a firing.
	uint64_t serial;
	struct action requested;
};

void subject_deinit(struct subject *subject)
{
	free(subject->name);
	free(subject->uid);
	pod_destroy(subject->pod);
	*subject = (struct subject){ 0 };
}

char *application_name(const char *kernel_name, const char *command_line)
{
	const char *end = strstr(command_line, ".dll");
	while (end && end[4] && end[4] != ' ')
		end = strstr(end + 1, ".dll");
	if (!end || strcmp(kernel_name, "dotnet") != 0)
		return must_strdup(kernel_name);
	const char *start = end;
	while (start > command_line && start[-1] != '/' && start[-1] != ' ')
		start--;
	return must(strndup(start, (size_t)(end - start)));
}

struct jobs *jobs_create(struct agent *agent)
{
	struct jobs *jobs = must_new(struct jobs);
	jobs->agent = agent;
	return jobs;
}

void jobs_finish(struct jobs *jobs)
{
	if (!jobs)
		return;
	SCOPED_LOCK(&jobs->lock);
	jobs->closed = true;
	while (jobs->count)
		pthread_cond_wait(&jobs->one_ended, &jobs->lock);
}

void jobs_destroy(struct jobs *jobs)
{
	jobs_finish(jobs);
	free(jobs);
}

static struct job *create_job(struct jobs *jobs)
{
	SCOPED_LOCK(&jobs->lock);
	if (jobs->closed || jobs->count == JOBS_MAX)
		return NULL;
	jobs->count++;
	struct job *job = must_new(struct job);
	job->jobs = jobs;
	job->task = (struct task){ .agent = jobs->agent, .subject = &job->subject };
	return job;
}

static void end_job(struct job *job)
{
	struct jobs *jobs = job->jobs;
	subject_deinit(&job->subject);
	json_decref(job->task.cause);
	config_release(job->config);
	action_deinit(&job->requested);
	free(job);
	SCOPED_LOCK(&jobs->lock);
	jobs->count--;
	pthread_cond_broadcast(&jobs->one_ended);
}

static bool detach(void *(*run)(void *), struct job *job)
{
	struct error *err = thread_start(NULL, "braid-job", run, job);
	bool started = !err;
	error_free(err);
	return started;
}

static struct operation *add_operation(const struct task *task, const char *tags)
{
	struct operation_request request = {
		.action = task->action,
		.pid = task->subject->pid,
		.process_name = task->subject->name,
		.process_uid = task->subject->uid,
		.rule = task->rule ? task->rule->name : NULL,
		.tags = tags,
		.stored = task->stored,
	};
	return operations_add(task->agent->operations, &request);
}

static void perform(struct task *task)
{
	pthread_setname_np(pthread_self(), "braid-action");
	struct error *err = action_perform(task);
	if (err && err->code != ECANCELED)
		log_warning("the %s for %s%s failed: %s", action_name(task->action->kind),
			    task->rule ? "the rule " : "a client",
			    task->rule ? task->rule->name : "", err->message);
	operation_end(task->operation, err);
	operation_release(task->operation);
	// A rule rests until the recording has reached the end of its actions.
	recorder_hurry(task->agent->recorder);
	malloc_trim(0);
}

static void *run_firing(void *context)
{
	struct job *job = context;
	struct task *task = &job->task;
	const char *explanation = json_member_text(task->cause, "explanation");
	log_info("rule %s fired for pid %u (%s)%s%s", task->rule->name, job->subject.pid,
		 job->subject.pod ? job->subject.pod->name : job->subject.name,
		 *explanation ? ": " : "", explanation);
	array_for_each(action, &task->rule->actions) {
		task->action = action;
		task->operation = add_operation(task, NULL);
		perform(task);
	}
	rules_finish(task->agent->rules, task->rule->name, job->serial, clock_now_ns());
	end_job(job);
	return NULL;
}

bool jobs_start_firing(struct jobs *jobs, const struct firing *firing)
{
	struct job *job = create_job(jobs);
	if (!job)
		return false;
	const struct process *process = firing->process;
	job->subject = (struct subject){
		.pid = process->pid,
		.name = application_name(process->name, process->command_line),
		.pod = pod_copy(process->pod),
	};
	job->config = config_retain(firing->config);
	job->serial = process->serial;
	job->task.rule = firing->rule;
	job->task.cause = must(json_deep_copy(firing->cause));
	job->task.time_ns = firing->time_ns;
	job->task.stored = true;
	if (detach(run_firing, job))
		return true;
	end_job(job);
	return false;
}

static void *run_request(void *context)
{
	struct job *job = context;
	perform(&job->task);
	end_job(job);
	return NULL;
}

struct operation *jobs_start_request(struct jobs *jobs, struct action *action,
				     struct subject *subject, const char *tags, bool stored)
{
	struct job *job = create_job(jobs);
	if (!job)
		return NULL;
	job->requested = *action;
	job->subject = *subject;
	*action = (struct action){ 0 };
	*subject = (struct subject){ 0 };
	job->task.action = &job->requested;
	job->task.cause = must(json_pack("{ss}", "condition", "request"));
	job->task.time_ns = clock_now_ns();
	job->task.stored = stored;
	struct operation *operation = job->task.operation = add_operation(&job->task, tags);
	if (!operation) {
		end_job(job);
		return NULL;
	}
	operation_retain(operation);
	if (!detach(run_request, job)) {
		operation_end(operation, error_new("no thread could be started"));
		operation_release(operation);
		end_job(job);
	}
	return operation;
}
