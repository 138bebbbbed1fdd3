#include "collector/agent/profiles/tally.h"

#include "collector/analysis/analysis.h"

// What these take, with their places in the profile's maps.
#define STACK_SIZE 64
#define WEIGHT_SIZE 96
#define FRAME_SIZE 128
#define PROCESS_SIZE (2 * KIB)
#define MAX_LOSS_REASONS 16
// The kubelet reports a container's id within this time of its start.
#define NAMING_NS (60 * NS_PER_S)

enum standing {
	SHOWN,
	UNWANTED,
	POD_NOT_KNOWN, // It may have opted out.
	OPTED_OUT, // For good.
};

struct owner {
	enum standing standing;
	struct pod *pod;
	uint64_t since_ns, gone_ns;
	uint64_t pods_version; // These two as of the last look.
	uint32_t info_version;
	bool thinned; // By the budget, at some time.
};

struct lost {
	char reason[32];
	uint64_t count;
};

struct tally {
	const struct tally_setting *setting;
	enum scrape_kind kind;
	uint64_t from_ns, to_ns;
	struct profile *profile;
	struct sink *analysis;
	struct map owners; // By serial.
	struct map changed_detail; // By pid.
	size_t sized_frames, text_size;
	uint64_t left_out, began_ns;
	ARRAY(struct lost) losses;
	bool restarted; // The totals of some process.

	// Set at the finish.
	uint64_t end_ns;
	struct pprof_times times;
	struct pprof_owner *shown;
	struct buffer comments;
};

static const struct analysis *analysis_of(const struct measure *measure)
{
	for_each_analysis(analysis)
		for (const struct measure *own = analysis->measures; own && own->name; own++)
			if (own == measure)
				return analysis;
	abort();
}

struct tally *tally_create(const struct tally_setting *setting, enum scrape_kind kind,
			   uint64_t from_ns, uint64_t to_ns)
{
	struct trace *trace = setting->trace;
	// Running totals take all of a wait when it ends.
	struct profile_filter filter = { .from_ns =
						 to_ns ? sub_or_zero(from_ns, trace->start_ns) : 0,
					 .to_ns = sub_or_zero(to_ns, trace->start_ns),
					 .measure = scrape_kinds[kind].measure };
	struct profile *profile = profile_create(trace, &filter);
	profile->max_stacks = TALLY_MAX_STACKS;
	profile->by_build = profile->without_threads = true;
	profile->without_labels = scrape_kinds[kind].without_labels;
	struct analysis_context context = { .trace = trace,
					    .only = analysis_of(measure_named(filter.measure)),
					    .endless = true,
					    .profile = profile };
	return must_make(struct tally, setting, kind, from_ns, to_ns, profile,
			 analyses_create(&context), .began_ns = from_ns);
}

void tally_destroy(struct tally *tally)
{
	if (!tally)
		return;
	sink_destroy(tally->analysis);
	profile_destroy(tally->profile);
	map_for_each_value(struct owner, owner, &tally->owners)
		pod_destroy(owner->pod);
	map_deinit_freeing(&tally->owners);
	map_deinit(&tally->changed_detail);
	array_deinit(&tally->losses);
	buffer_deinit(&tally->comments);
	free_all(tally->shown, tally);
}

static bool is_of_runtime(const struct tally *tally)
{
	return scrape_kinds[tally->kind].keyword;
}

static size_t size_of(const struct tally *tally)
{
	const struct profile *profile = tally->profile;
	return profile->stacks.count * STACK_SIZE + profile->weights.count * WEIGHT_SIZE +
	       profile->frames.count * FRAME_SIZE + profile->processes.count * PROCESS_SIZE +
	       tally->text_size;
}

static void measure_text(struct tally *tally)
{
	while (tally->sized_frames < tally->profile->frames.count) {
		const struct profile_frame *frame =
			&tally->profile->frames.items[tally->sized_frames++];
		tally->text_size += text_memory(frame->name) + text_memory(frame->title) +
				    text_memory(frame->module) + text_memory(frame->source) +
				    text_memory(frame->build_id);
	}
}

static void note_loss(struct tally *tally, const struct record *record)
{
	struct loss loss;
	if (!builtin_decode(record, &loss) || (tally->to_ns && loss.from_ns >= tally->to_ns))
		return;
	bool concerned = is_of_runtime(tally) ? span_equals(loss.source, "stream") ||
							span_equals(loss.source, "user_events")
					      : span_equals(loss.source, "samples");
	if (!concerned || !loss.count)
		return;
	struct lost fresh = { "other", 0 };
	if (tally->losses.count < MAX_LOSS_REASONS)
		snprintf(fresh.reason, sizeof(fresh.reason), "%.*s", (int)loss.reason.size,
			 (const char *)loss.reason.data);
	struct lost *known = array_find(lost, &tally->losses, !strcmp(lost->reason, fresh.reason));
	if (!known)
		*(known = array_add(&tally->losses)) = fresh;
	known->count += loss.count;
}

void tally_write(struct tally *tally, const struct record *record)
{
	enum record_kind kind = record_kind(record);
	if (kind == (is_of_runtime(tally) ? RECORD_CPU_SAMPLE : RECORD_CLR))
		return;
	if (kind == RECORD_LOSS)
		note_loss(tally, record);
	struct detail detail;
	if (kind == RECORD_DETAIL && builtin_decode(record, &detail) &&
	    detail.subject == scrape_kinds[tally->kind].detail)
		must_put(&tally->changed_detail, record->pid, tally);
	if (record->frame_count && size_of(tally) > TALLY_MAX_SIZE) {
		tally->left_out++;
		return;
	}
	error_free(tally->analysis->write(tally->analysis, record));
	measure_text(tally);
}

// NULL once it has ended.
static const struct process *find_living(const struct tally *tally,
					 const struct profile_process *process)
{
	const struct process *known =
		model_find_process(tally->setting->trace->model, process->pid);
	return known && known->serial == process->serial && !known->exit_ns ? known : NULL;
}

static enum standing look_up(const struct tally *tally, const struct profile_process *process,
			     struct owner *owner)
{
	const struct tally_setting *setting = tally->setting;
	const struct process *living = find_living(tally, process);
	scoped_pod struct pod *pod = NULL;
	enum pod_lookup found =
		pods_find(setting->pods, living ? living->cgroup : process->cgroup, &pod);
	if (found == POD_OPTED_OUT ||
	    (living && setting->targets && targets_is_excluded(setting->targets, process->pid)))
		return OPTED_OUT;
	// The kubelet drops a container's id from the pod's status as soon as it has a successor.
	if (pod && (*pod->container || !owner->pod)) {
		pod_destroy(owner->pod);
		owner->pod = take_ptr(&pod);
	}
	if (found == POD_UNKNOWN && !owner->pod)
		return POD_NOT_KNOWN;
	return !setting->only_pods ||
			       (owner->pod && filter_matches_pod(setting->only_pods, owner->pod))
		       ? SHOWN
		       : UNWANTED;
}

static void identify(struct tally *tally, bool all)
{
	struct pods *pods = tally->setting->pods;
	uint64_t version = pods ? pods_version(pods) : 0;
	array_for_each(process, &tally->profile->processes) {
		bool fresh = !map_get(&tally->owners, process->serial);
		struct owner *owner = map_get_or_make(&tally->owners, process->serial, struct owner,
						      .since_ns = tally->from_ns);
		bool changed = all || fresh || owner->pods_version != version ||
			       owner->info_version != process->info_version;
		if (pods && changed && owner->standing != OPTED_OUT)
			owner->standing = look_up(tally, process, owner);
		owner->pods_version = version;
		owner->info_version = process->info_version;
	}
}

void tally_identify(struct tally *tally)
{
	if (tally->setting->pods)
		identify(tally, false);
}

static uint64_t unix_ns_of(const struct tally *tally, uint64_t time_ns)
{
	const struct trace *trace = tally->setting->trace;
	return trace->start_unix_ns + (time_ns - trace->start_ns);
}

// To a scraper, totals whose labels change are new ones, which it would count again.
static bool awaits_name(const struct tally *tally, const struct profile_process *process,
			const struct owner *owner)
{
	return !tally->to_ns && owner->pod && !*owner->pod->container &&
	       tally->end_ns < process->start_ns + NAMING_NS;
}

static void choose_owners(struct tally *tally)
{
	const struct profile *profile = tally->profile;
	uint64_t unnamed = 0;
	tally->shown = must_new_array(struct pprof_owner, profile->processes.count);
	array_for_each(process, &profile->processes) {
		const struct owner *owner = map_get(&tally->owners, process->serial);
		bool early = owner->standing == SHOWN && awaits_name(tally, process, owner);
		tally->shown[process - profile->processes.items] = (struct pprof_owner){
			owner->standing == SHOWN && !early, owner->pod,
			tally->to_ns ? 0 : unix_ns_of(tally, owner->since_ns) / NS_PER_MS
		};
		unnamed += process->weight_count && (early || owner->standing == POD_NOT_KNOWN);
	}
	if (unnamed)
		buffer_printf(&tally->comments,
			      "incomplete: left out processes whose pod or container is not known "
			      "yet: %s\n",
			      text_count(unnamed).text);
}

static void say_who_was_thinned(struct tally *tally)
{
	const struct profile *profile = tally->profile;
	array_for_each(process, &profile->processes) {
		struct owner *owner = map_get(&tally->owners, process->serial);
		owner->thinned |= map_get(&tally->changed_detail, process->pid) ||
				  model_detail(tally->setting->trace->model, process->pid,
					       scrape_kinds[tally->kind].detail);
		if (owner->thinned && tally->shown[process - profile->processes.items].shown)
			buffer_printf(&tally->comments,
				      "estimated: for the budget, less was recorded of %s (%u)\n",
				      text_printable(process->title).text, process->pid);
	}
}

static void say_what_lacks(struct tally *tally)
{
	struct buffer *out = &tally->comments;
	if (tally->end_ns < tally->to_ns)
		buffer_printf(out, "incomplete: the recording is behind, so this covers %s of %s\n",
			      text_duration(tally->end_ns - tally->from_ns).text,
			      text_duration(tally->to_ns - tally->from_ns).text);
	array_for_each(lost, &tally->losses)
		buffer_printf(
			out, "incomplete: lost %s (%s) since %s\n",
			text_counted(lost->count, is_of_runtime(tally) ? "runtime event" : "sample")
				.text,
			lost->reason, text_utc(unix_ns_of(tally, tally->began_ns)).text);
	if (tally->left_out)
		buffer_printf(out, "incomplete: the profile had no room for %s\n",
			      text_counted(tally->left_out, "event").text);
	if (tally->profile->overflowed)
		buffer_puts(out, "incomplete: too many distinct stacks; some are [cut]\n");
	if (tally->restarted)
		buffer_puts(out, "for room, some totals have begun again; see the label `since`\n");
}

static void conclude(struct tally *tally, uint64_t end_ns)
{
	tally->end_ns = max_u64(min_u64(end_ns, tally->to_ns ?: UINT64_MAX), tally->from_ns);
	error_free(sink_finish(tally->analysis, tally->end_ns));
	identify(tally, true);
	choose_owners(tally);
	say_what_lacks(tally);
	say_who_was_thinned(tally);
	must_be_whole(&tally->comments);
	tally->times = (struct pprof_times){
		unix_ns_of(tally, tally->to_ns ? tally->from_ns : tally->end_ns),
		tally->to_ns ? tally->end_ns - tally->from_ns : 0,
		scrape_kinds[tally->kind].period
			?: model_config(tally->setting->trace->model)->sample_period_ns,
	};
}

void tally_finish(struct tally *tally, uint64_t end_ns)
{
	conclude(tally, end_ns);
	sink_destroy(take_ptr(&tally->analysis));
}

static bool is_crowded(const struct tally *tally)
{
	const struct profile *profile = tally->profile;
	// A quarter of the bound on stacks is that on frames.
	uint64_t most = max_u64(max_u64(profile->stacks.count, profile->weights.count),
				profile->frames.count * 4);
	return most > TALLY_MAX_STACKS / 4 * 3 || size_of(tally) > TALLY_MAX_SIZE / 4 * 3;
}

// Those with the most stacks begin again, until half are gone. The others lose nothing.
static void make_room(const struct profile *profile, bool *kept)
{
	for (size_t freed = 0; freed < (profile->weights.count + 1) / 2;) {
		const struct profile_process *items = profile->processes.items;
		size_t largest = SIZE_MAX;
		for (size_t i = 0; i < profile->processes.count; i++)
			if (kept[i] && (largest == SIZE_MAX ||
					items[i].weight_count > items[largest].weight_count))
				largest = i;
		if (largest == SIZE_MAX)
			return;
		kept[largest] = false;
		freed += items[largest].weight_count;
	}
}

struct tally *tally_turn_over(struct tally *tally, uint64_t time_ns)
{
	conclude(tally, time_ns);
	struct profile *profile = tally->profile;
	struct tally *next = tally_create(tally->setting, tally->kind, tally->end_ns, 0);
	analyses_inherit(next->analysis, tally->analysis);
	sink_destroy(take_ptr(&tally->analysis));
	next->began_ns = tally->began_ns;
	next->left_out = tally->left_out;
	next->restarted = tally->restarted || is_crowded(tally);
	array_for_each(lost, &tally->losses)
		*array_add(&next->losses) = *lost;

	scoped_free bool *kept = must_new_array(bool, profile->processes.count);
	memset(kept, true, profile->processes.count);
	if (is_crowded(tally))
		make_room(profile, kept);
	array_for_each(process, &profile->processes) {
		bool *keep = &kept[process - profile->processes.items];
		struct owner owner = *(struct owner *)map_get(&tally->owners, process->serial);
		if (!find_living(tally, process))
			owner.gone_ns = owner.gone_ns ?: tally->end_ns;
		*keep &= owner.standing != OPTED_OUT &&
			 (!owner.gone_ns || tally->end_ns < owner.gone_ns + TALLY_LINGER_NS);
		if (owner.gone_ns && !(*keep && process->weight_count))
			continue;
		owner.pod = pod_copy(owner.pod);
		owner.thinned &= *keep;
		owner.since_ns = *keep ? owner.since_ns : tally->end_ns;
		*map_get_or_make(&next->owners, process->serial, struct owner, .pod = NULL) = owner;
	}
	profile_carry(next->profile, profile,
		      profile_find_measure(profile, scrape_kinds[tally->kind].measure), kept);
	measure_text(next);
	return next;
}

static void say_who_is_silent(struct buffer *out, const struct tally *tally,
			      const struct id_list *silent)
{
	const struct profile *profile = tally->profile;
	array_for_each(process, &profile->processes)
		if (tally->shown[process - profile->processes.items].shown &&
		    array_find(pid, silent, *pid == process->pid))
			buffer_printf(out, "incomplete: %s (%u) has no session\n",
				      text_printable(process->title).text, process->pid);
}

struct error *tally_export(const struct tally *tally, const struct id_list *silent,
			   struct output_stream *stream)
{
	const struct scrape_properties *kind = &scrape_kinds[tally->kind];
	if (!tally->times.period)
		return error_not_recorded(tally->kind, "the agent's first warnings say why");
	if (tally->to_ns && !tally->times.duration_ns)
		return error_new("the recording is behind, and has none of that time yet");
	scoped_buffer struct buffer comments = { 0 };
	buffer_append(&comments, tally->comments.data, tally->comments.size);
	if (is_of_runtime(tally))
		say_who_is_silent(&comments, tally, silent);
	struct pprof_scrape scrape = { profile_find_measure(tally->profile, kind->measure),
				       &kind->types, tally->times, tally->shown,
				       buffer_text(&comments) };
	pprof_write_scrape(stream, tally->profile, &scrape);
	return NULL;
}
