#include "collector/agent/actions/actions.h"

#include "collector/agent/subscriptions.h"
#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/kubernetes/pods.h"
#include "collector/pipeline/config_json.h"
#include "collector/source/dotnet/source.h"
#include "nettrace/wrap/age.h"

const struct file_action file_actions[] = {
	[ACTION_SNAPSHOT] = { capture_snapshot, ".nettrace" },
	[ACTION_TRACE] = { capture_trace, ".nettrace" },
	[ACTION_GCDUMP] = { capture_gcdump, ".gcdump" },
	[ACTION_COREDUMP] = { capture_coredump, ".dmp" },
	[ACTION_STACKS] = { capture_stacks, ".jsonl" },
	[ACTION_COUNTERS] = { capture_counters, ".json-seq" },
};

static void note_change(const struct task *task, const char *change,
			const struct provider_list *providers)
{
	scoped_buffer struct buffer text = { 0 };
	struct json *json = &(struct json){ .out = &text };
	json_open(json, NULL, '{');
	json_put_text(json, "rule", task->rule->name);
	json_put_number(json, "pid", task->subject->pid);
	json_for_each(json, change, provider, providers) {
		provider_open_json(json, provider);
		json_close(json, "}");
	}
	json_close(json, "}");
	recorder_note_change(task->agent->recorder, buffer_text(&text));
}

static struct error *enable_events(const struct task *task)
{
	struct dotnet_source *source = recorder_dotnet(task->agent->recorder);
	const struct provider_list *providers = &task->action->events.providers;
	uint64_t session;
	TRY(dotnet_source_add_session(source, task->subject->pid, providers,
				      &task->operation->stopping, &session));
	note_change(task, "enabled", providers);
	operation_set_running(task->operation);
	operation_sleep_until(task->operation, clock_now_ns() + task->action->duration_ns);
	dotnet_source_remove_session(source, session);
	note_change(task, "no_longer_enabled", providers);
	subscriptions_renew(task->agent->subscriptions, task->subject->pid);
	return NULL;
}

// A runtime's sessions can be stopped as a whole. A part of one can only be dropped on arrival.
static struct error *set_disabled(const struct task *task, bool disabled)
{
	struct dotnet_source *source = recorder_dotnet(task->agent->recorder);
	const struct provider_list *named = &task->action->events.providers;
	TRY(dotnet_source_disable(source, task->subject->pid, named, disabled));
	note_change(task, disabled ? "disabled" : "no_longer_disabled",
		    named->count ? named : &task->agent->config->recording.providers);
	return NULL;
}

static struct error *disable_events(const struct task *task)
{
	const struct provider_list *named = &task->action->events.providers;
	operations_stop_enabled(task->agent->operations, task->subject->pid,
				named->count ? named : NULL);
	TRY(set_disabled(task, true));
	if (!task->action->duration_ns)
		return NULL;
	operation_set_running(task->operation);
	operation_sleep_until(task->operation, clock_now_ns() + task->action->duration_ns);
	error_free(set_disabled(task, false)); // The process may be gone.
	return NULL;
}

static void start_summary(struct json *json, const struct task *task)
{
	const struct subject *subject = task->subject;
	json_open(json, NULL, '{');
	json_put_text(json, "action", action_name(task->action->kind));
	json_put_text(json, "rule", task->rule ? task->rule->name : NULL);
	json_put_text(json, "time", text_utc(clock_unix_of(task->time_ns)).text);
	json_put_number(json, "time_ns", task->time_ns);
	json_put_text(json, "host", task->agent->host);
	if (subject->pid) {
		json_open(json, "process", '{');
		json_put_number(json, "pid", subject->pid);
		json_put_text(json, "name", subject->name);
		json_close(json, "}");
	} else {
		json_put_raw(json, "process", NULL);
	}
	pod_put_json(json, subject->pod);
	json_put_raw(json, "cause", task->cause_json);
}

static struct error *copy_encrypted(FILE *plain, const struct string_list *recipients,
				    struct output *output)
{
	scoped_buffer struct buffer sealed = { 0 };
	scoped_free uint8_t *chunk = must(malloc(AGE_CHUNK_SIZE));
	struct encryptor *encryptor = NULL;
	struct error *err =
		encryptor_create(recipients->items, recipients->count, &sealed, &encryptor);
	while (!err && !feof(plain)) {
		struct span bytes = { chunk, fread(chunk, 1, AGE_CHUNK_SIZE, plain) };
		if (ferror(plain))
			err = error_from_errno(errno, "reading the draft");
		else
			err = encryptor_add(encryptor, bytes, feof(plain), &sealed)
				      ?: output_write(output, sealed.data, sealed.size);
		sealed.size = 0;
	}
	encryptor_destroy(encryptor);
	return err ?: output_finish(output);
}

// Not for traces, which are encrypted as they are written.
static struct error *encrypt_draft(const struct task *task)
{
	scoped_file FILE *plain = fopen(task->operation->draft, "re");
	if (!plain)
		return error_from_errno(errno, "opening the draft");
	artifacts_end_draft(task->agent->artifacts, take_ptr(&task->operation->draft));
	scoped_output struct output *output = NULL;
	TRY(task_open_draft(task, &output));
	return copy_encrypted(plain, &task->config->output.recipients, output);
}

static struct error *publish(const struct task *task, const char *kind_ending, struct json *summary)
{
	const struct output_config *output = &task->config->output;
	bool is_trace = strcmp(kind_ending, ".nettrace") == 0;
	if (!is_trace && output->recipients.count)
		TRY(encrypt_draft(task));
	scoped_free char *ending =
		must_format("%s%s%s", kind_ending, is_trace && output->compress ? ".zst" : "",
			    output->recipients.count ? ".age" : "");
	scoped_free char *label = must_format("%s%s%.0u", task->rule ? task->rule->name : "request",
					      task->subject->pid ? "_" : "", task->subject->pid);
	struct artifact *artifact = &task->operation->artifact;
	TRY(artifacts_publish(task->agent->artifacts, task->operation->draft, label, ending,
			      summary, artifact));
	log_info("saved %s", artifact->name);
	uploader_wake(task->agent->uploader);
	return NULL;
}

static void warn_of_lack(const struct task *task, const char *lack)
{
	task->agent->incomplete_snapshots++;
	if (task->rule)
		log_warning("the snapshot of pid %u for the rule %s lacks %s", task->subject->pid,
			    task->rule->name, lack);
	else
		log_warning("the snapshot for a client lacks %s", lack);
}

static struct error *try_file(const struct task *task)
{
	const struct file_action *file = &file_actions[task->action->kind];
	struct operation *operation = task->operation;
	scoped_buffer struct buffer text = { 0 };
	scoped_buffer struct buffer lack = { 0 };
	struct summary summary = { { .out = &text, .style = JSON_INDENTED }, &lack };
	start_summary(&summary.json, task);
	struct error *err = file->capture(task, &summary);
	if (err) {
		// A snapshot asks nothing of a process, so an errno can only be the file's.
		operation->unsaved |= task->action->kind == ACTION_SNAPSHOT && err->code;
		return err;
	}
	if (operation->cancelled)
		return NULL;
	err = task->stored ? publish(task, file->ending, &summary.json) : NULL;
	operation->unsaved = err;
	if (!err && lack.size)
		warn_of_lack(task, buffer_text(&lack));
	return err;
}

static struct error *make_file(const struct task *task)
{
	struct operation *operation = task->operation;
	struct artifacts *artifacts = task->agent->artifacts;
	// Failures do not count against a rule's limit, so only this wait slows their repeats.
	if (task->rule)
		operation_sleep_until(operation, artifacts_retry_ns(artifacts));
	struct error *err = try_file(task);
	if (err && err->code == ENOENT && task->action->kind == ACTION_SNAPSHOT) {
		// The directory was removed with the draft in it.
		error_free(err);
		artifacts_end_draft(artifacts, take_ptr(&operation->draft));
		err = try_file(task);
	}
	if (err ? operation->unsaved : !operation->cancelled)
		artifacts_note_outcome(artifacts, err);
	return err;
}

struct error *action_perform(const struct task *task)
{
	enum action_kind kind = task->action->kind;
	// A snapshot is saved even while the agent stops: what it holds cannot be had again.
	if (kind == ACTION_SNAPSHOT)
		return make_file(task);
	bool is_light = kind == ACTION_ENABLE || kind == ACTION_DISABLE;
	if (is_light ? task->operation->stopping
		     : !operation_await_turn(task->operation, UINT64_MAX))
		return error_from_errno(ECANCELED, "starting");
	if (is_light)
		return kind == ACTION_ENABLE ? enable_events(task) : disable_events(task);
	return make_file(task);
}
