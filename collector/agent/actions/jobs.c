#include "collector/agent/actions/jobs.h"

#include <malloc.h>

#include "collector/agent/actions/actions.h"
#include "collector/agent/actions/firing_event.h"
#include "collector/base/lock.h"
#include "collector/base/log.h"
#include "collector/model/command_line.h"
#include "collector/platform/thread.h"

// How long a rule's snapshot waits for an earlier action that is itself waiting for its turn.
#define MAX_QUEUED_NS NS_PER_S

struct jobs {
	struct agent *agent;
	pthread_mutex_t lock;
	pthread_cond_t one_ended;
	unsigned counts[2]; // By `only_snapshots`.
	bool closed;
};

struct job {
	struct jobs *jobs;
	struct subject subject;
	struct task task;
	bool only_snapshots;
	struct flight_claim claim;
	size_t snapshots_left;

	uint64_t serial;
	char *explanation; // Or NULL.
	struct action requested;
};

void subject_deinit(struct subject *subject)
{
	free_all(subject->name, subject->uid);
	pod_destroy(subject->pod);
	*subject = (struct subject){ 0 };
}

struct jobs *jobs_create(struct agent *agent)
{
	return must_make(struct jobs, .agent = agent);
}

void jobs_finish(struct jobs *jobs)
{
	if (!jobs)
		return;
	SCOPED_LOCK(&jobs->lock);
	jobs->closed = true;
	while (jobs->counts[0] || jobs->counts[1])
		pthread_cond_wait(&jobs->one_ended, &jobs->lock);
}

void jobs_destroy(struct jobs *jobs)
{
	jobs_finish(jobs);
	free(jobs);
}

static struct job *create_job(struct jobs *jobs, const struct action *actions, size_t count,
			      struct flight_claim cause)
{
	size_t snapshots = 0;
	for (size_t i = 0; i < count; i++)
		snapshots += actions[i].kind == ACTION_SNAPSHOT;
	SCOPED_LOCK(&jobs->lock);
	if (jobs->closed || jobs->counts[snapshots == count] == JOBS_MAX)
		return NULL;
	jobs->counts[snapshots == count]++;
	struct job *job = must_new(struct job);
	*job = (struct job){ .jobs = jobs,
			     .task = { .agent = jobs->agent,
				       .subject = &job->subject,
				       .time_ns = cause.to_ns,
				       .claim = &job->claim },
			     .only_snapshots = snapshots == count,
			     .claim = cause,
			     .snapshots_left = snapshots };
	if (snapshots)
		flight_add_claim(jobs->agent->flight, &job->claim);
	return job;
}

static void end_job(struct job *job)
{
	struct jobs *jobs = job->jobs;
	bool only_snapshots = job->only_snapshots;
	flight_withdraw_claim(jobs->agent->flight, &job->claim);
	subject_deinit(&job->subject);
	free_all(job->task.cause_json, job->explanation);
	config_release(job->task.config);
	action_deinit(&job->requested);
	free(job);
	SCOPED_LOCK(&jobs->lock);
	jobs->counts[only_snapshots]--;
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

// False if it failed because of the output directory, before it had cost its process anything.
static bool perform(struct job *job, const struct task *task)
{
	pthread_setname_np(pthread_self(), "braid-action");
	struct error *err = action_perform(task);
	if (err && err->code != ECANCELED)
		log_warning("the %s for %s%s failed: %s", action_name(task->action->kind),
			    task->rule ? "the rule " : "a client",
			    task->rule ? task->rule->name : "", err->message);
	bool is_snapshot = task->action->kind == ACTION_SNAPSHOT;
	bool in_vain = err && task->operation->unsaved &&
		       (is_snapshot || task->operation->state == OPERATION_STARTING);
	if (is_snapshot && !--job->snapshots_left)
		flight_withdraw_claim(task->agent->flight, &job->claim);
	job->task.previous_end_ns = clock_now_ns();
	operation_end(task->operation, err);
	operation_release(task->operation);
	// The rule cannot fire again until the recording has caught up with the present.
	recorder_hurry(task->agent->recorder);
	recorder_expedite(task->agent->recorder, job->subject.pid, clock_now_ns() + 1);
	malloc_trim(0);
	return !in_vain;
}

static struct task task_for(const struct job *job, const struct action *action)
{
	struct task task = job->task;
	task.action = action;
	task.operation = add_operation(&task, NULL);
	return task;
}

static bool takes_turns(const struct action *action)
{
	return action->kind == ACTION_TRACE || action->kind == ACTION_GCDUMP ||
	       action->kind == ACTION_COREDUMP || action->kind == ACTION_STACKS;
}

// Runs the rule's actions in order, except that a snapshot overtakes those that are queued behind
// other processes' actions. False if perform() was false for all.
static bool perform_all(struct job *job)
{
	const struct action *actions = job->task.rule->actions.items;
	size_t count = job->task.rule->actions.count;
	scoped_free bool *done = must_new_array(bool, count);
	bool counts = false;
	for (size_t i = 0; i < count; i++) {
		if (done[i])
			continue;
		struct task task = task_for(job, &actions[i]);
		for (size_t k = i + 1; k < count && takes_turns(&actions[i]); k++) {
			if (done[k] || takes_turns(&actions[k]))
				continue;
			if (actions[k].kind != ACTION_SNAPSHOT ||
			    operation_await_turn(task.operation,
						 max_u64(task.time_ns + actions[k].duration_ns,
							 clock_now_ns() + MAX_QUEUED_NS)))
				break;
			struct task snapshot = task_for(job, &actions[k]);
			counts |= perform(job, &snapshot);
			done[k] = true;
		}
		counts |= perform(job, &task);
	}
	return counts;
}

static void *run_firing(void *context)
{
	struct job *job = context;
	struct task *task = &job->task;
	log_info("rule %s fired for pid %u (%s)%s%s", task->rule->name, job->subject.pid,
		 job->subject.pod ? job->subject.pod->name : job->subject.name,
		 job->explanation ? ": " : "", job->explanation ?: "");
	if (!perform_all(job))
		rules_refund(task->agent->rules, task->rule->name, job->serial, task->time_ns);
	rules_finish(task->agent->rules, task->rule->name, job->serial, clock_now_ns());
	end_job(job);
	return NULL;
}

// Of a firing, or with NULL of a client's request.
static char *describe_cause(const struct firing *firing)
{
	scoped_buffer struct buffer text = { 0 };
	struct json json = { .out = &text, .style = JSON_INDENTED };
	json_open(&json, NULL, '{');
	json.depth++;
	if (firing)
		firing_put_cause(&json, firing);
	else
		json_put_text(&json, "condition", "request");
	json_close(&json, "}");
	return must_strdup(buffer_text(&text));
}

bool jobs_start_firing(struct jobs *jobs, const struct firing *firing)
{
	const struct process *process = firing->process;
	struct job *job = create_job(
		jobs, firing->rule->actions.items, firing->rule->actions.count,
		(struct flight_claim){ process->pid, firing->since_ns, firing->time_ns });
	if (!job)
		return false;
	job->subject = (struct subject){
		.pid = process->pid,
		.name = process_application_name(process->name, process->command_line),
		.pod = pod_copy(process->pod),
	};
	job->task.config = config_retain(firing->config);
	job->serial = process->serial;
	job->task.rule = firing->rule;
	job->task.cause_json = describe_cause(firing);
	job->explanation = firing_sentence(firing) ? must_strdup(firing_sentence(firing)) : NULL;
	job->task.stored = true;
	firing_leave_event(firing, job->subject.name, jobs->agent->pod_events);
	if (detach(run_firing, job))
		return true;
	end_job(job);
	return false;
}

static void *run_request(void *context)
{
	struct job *job = context;
	perform(job, &job->task);
	end_job(job);
	return NULL;
}

struct operation *jobs_start_request(struct jobs *jobs, struct action *action,
				     struct subject *subject, const char *tags, bool stored)
{
	uint64_t now_ns = clock_now_ns();
	struct job *job = create_job(jobs, action, 1, (struct flight_claim){ 0, now_ns, now_ns });
	if (!job)
		return NULL;
	job->requested = *action;
	job->subject = *subject;
	*action = (struct action){ 0 };
	*subject = (struct subject){ 0 };
	job->task.config = rules_config(jobs->agent->rules);
	job->task.action = &job->requested;
	job->task.cause_json = describe_cause(NULL);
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
