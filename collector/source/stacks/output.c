#include "collector/source/stacks/output.h"

#include "collector/base/clock.h"
#include "collector/source/stacks/spaces.h"

#define PARKED_BYTES_PER_CPU (2 * MIB)
#define MAX_PARKED_BYTES (32 * MIB)
#define MAPPINGS_WAIT_MS 20 // A fifth of what the rings hold.
#define TABLE_BYTES_PER_CPU (4 * MIB)
#define MAX_TABLE_BYTES (128 * MIB)

struct parked_sample {
	struct raw_sample sample;
	size_t size;
	uint8_t bytes[];
};

struct stack_output {
	struct space_history *history;
	struct unwind_cache *cache;
	struct merger_input *samples, *switches, *faults, *threads;
	uint32_t frequency_hz;
	uint64_t complete_ns, drained_ns;
	bool waited_in_vain; // Since `complete_ns` last moved.

	ARRAY(struct parked_sample *) parked;
	size_t parked_bytes, max_parked_bytes;

	struct buffer payload;
	uint64_t frames[RECORD_MAX_FRAMES];
	uint32_t frame_count;
};

struct stack_output *stack_output_create(const struct source_context *context,
					 const struct stack_output_options *options)
{
	struct stack_output *output = must_new(struct stack_output);
	size_t cpus = max_u64(options->cpus, 2);
	uint32_t hz = context->config->frequency_hz ?: 1;
	output->history = space_history_create(options->feed, options->reader);
	output->cache = unwind_cache_create(min_u64(cpus * TABLE_BYTES_PER_CPU, MAX_TABLE_BYTES),
					    options->rules);
	output->max_parked_bytes = min_u64(cpus * PARKED_BYTES_PER_CPU, MAX_PARKED_BYTES);
	output->frequency_hz = hz;
	output->drained_ns = context->start_ns;
	output->samples =
		merger_add_input(context->merger, "samples", 0, INPUT_VERBOSE, context->start_ns);
	output->switches =
		merger_add_input(context->merger, "sched", 0, INPUT_ESSENTIAL, context->start_ns);
	output->faults =
		merger_add_input(context->merger, "faults", 0, INPUT_VERBOSE, context->start_ns);
	output->threads = merger_add_input(context->merger, "thread_stacks", 0, INPUT_ESSENTIAL,
					   context->start_ns);
	return output;
}

void stack_output_destroy(struct stack_output *output)
{
	merger_close_input(output->samples);
	merger_close_input(output->switches);
	merger_close_input(output->faults);
	merger_close_input(output->threads);
	array_deinit_freeing(&output->parked);
	unwind_cache_destroy(output->cache);
	space_history_destroy(output->history);
	buffer_deinit(&output->payload);
	free(output);
}

static void copy_kernel_frames(struct stack_output *output, const struct raw_sample *sample)
{
	struct cursor frames = cursor_of(sample->kernel_frames.data, sample->kernel_frames.size);
	bool is_waiting =
		sample->kind == RECORD_TARGET_SWITCH || sample->kind == RECORD_THREAD_STACK;
	output->frame_count = 0;
	while (cursor_left(&frames) && output->frame_count < MAX_KERNEL_FRAMES) {
		bool is_caller = output->frame_count || is_waiting;
		output->frames[output->frame_count++] = cursor_le64(&frames) - is_caller;
	}
}

// Fills in the frames, and returns whether more mappings could change them.
static bool unwind_sample(struct stack_output *output, const struct raw_sample *sample)
{
	copy_kernel_frames(output, sample);
	if (sample->user_state == USER_NONE)
		return false;
	space_history_advance(output->history, sample->time_ns);
	struct unwind_space *space = space_history_find(output->history, sample->pid);
	struct unwind_result result = { 0 };
	if (space && sample->user_state == USER_CAPTURED)
		result = unwind(output->cache, space, &sample->user, output->frames,
				&output->frame_count, RECORD_MAX_FRAMES - 1);
	else
		output->frames[output->frame_count++] = sample->user.registers.value[REGISTER_PC];
	if (!result.whole)
		output->frames[output->frame_count++] = FRAME_CUT;
	return !space || result.met_unmapped;
}

static struct merger_input *input_of(const struct stack_output *output, enum record_kind kind)
{
	switch (kind) {
	case RECORD_TARGET_SWITCH:
		return output->switches;
	case RECORD_FAULT_SAMPLE:
	case RECORD_PAGE_TOUCH:
		return output->faults;
	case RECORD_THREAD_STACK:
		return output->threads;
	default:
		return output->samples;
	}
}

static void push(struct stack_output *output, const struct raw_sample *sample)
{
	const void *fields = &sample->fields;
	struct cpu_sample weighed;
	if (sample->kind == RECORD_CPU_SAMPLE) {
		uint32_t hz = output->frequency_hz, ms = 1000 * (sample->fields.stride ?: 1);
		weighed.weight = max_u64((ms + hz / 2) / hz, 1);
		fields = &weighed;
	}
	struct record record = builtin_record(sample->kind, sample->time_ns, sample->pid,
					      sample->tid, fields, &output->payload);
	record.cpu = sample->cpu;
	record.frames = output->frames;
	record.frame_count = output->frame_count;
	uint64_t key;
	if (sample->of_tracepoint) {
		if (!record.frame_count || record.frames[record.frame_count - 1] == FRAME_CUT)
			return;
		key = registers_key(&sample->user.registers);
		record.labels = (struct span){ (const uint8_t *)&key, sizeof(key) };
		record.flags = RECORD_INTERNAL | RECORD_LENDS_STACK;
	}
	merger_push(input_of(output, sample->kind), &record);
}

static uint8_t *move_span(struct span *span, uint8_t *to)
{
	if (span->size)
		span->data = memcpy(to, span->data, span->size);
	return to + span->size;
}

static bool park(struct stack_output *output, const struct raw_sample *sample)
{
	const struct stack_region *regions = sample->user.memory.regions;
	size_t size = sizeof(struct parked_sample) + sample->kernel_frames.size +
		      regions[0].bytes.size + regions[1].bytes.size;
	if (output->parked_bytes + size > output->max_parked_bytes)
		return false;
	struct parked_sample *parked = must(malloc(size));
	parked->sample = *sample;
	parked->size = size;
	uint8_t *end = move_span(&parked->sample.kernel_frames, parked->bytes);
	end = move_span(&parked->sample.user.memory.regions[0].bytes, end);
	move_span(&parked->sample.user.memory.regions[1].bytes, end);
	*array_add(&output->parked) = parked;
	output->parked_bytes += size;
	return true;
}

// After a stall of the collector, samples may be read before the mappings that they need.
static bool await_mappings(struct stack_output *output)
{
	uint64_t before_ns = output->complete_ns;
	for (int ms = 0; ms < MAPPINGS_WAIT_MS && !output->waited_in_vain; ms++) {
		stack_output_catch_up(output);
		if (output->complete_ns > before_ns)
			return true;
		clock_sleep_ns(NS_PER_MS);
	}
	output->waited_in_vain = true;
	return false;
}

void stack_output_take(struct stack_output *output, const struct raw_sample *sample)
{
	while (unwind_sample(output, sample) && sample->time_ns >= output->complete_ns) {
		if (park(output, sample))
			return;
		if (!await_mappings(output))
			break;
	}
	push(output, sample);
}

ORDER(compare_parked, struct parked_sample *, COMPARE((*a)->sample.time_ns, (*b)->sample.time_ns));

void stack_output_catch_up(struct stack_output *output)
{
	uint64_t complete_ns = space_history_take_in(output->history);
	output->waited_in_vain &= complete_ns == output->complete_ns;
	output->complete_ns = complete_ns;
	array_sort(&output->parked, compare_parked);
	array_take_each(parked, &output->parked, (*parked)->sample.time_ns < output->complete_ns) {
		unwind_sample(output, &(*parked)->sample);
		push(output, &(*parked)->sample);
		output->parked_bytes -= (*parked)->size;
		free(*parked);
	}
}

uint64_t stack_output_mapped_until(const struct stack_output *output)
{
	return output->complete_ns;
}

static void report_loss(struct merger_input *input, const char *reason, uint64_t *count,
			uint64_t from_ns)
{
	if (*count)
		merger_lose(input, reason, *count, from_ns, clock_now_ns());
	*count = 0;
}

void stack_output_publish(struct stack_output *output, uint64_t drained_ns,
			  struct sample_consumer *consumer)
{
	report_loss(output->samples, "buffer_full", &consumer->lost_samples, output->drained_ns);
	report_loss(output->switches, "buffer_full", &consumer->lost_switches, output->drained_ns);
	report_loss(output->faults, "buffer_full", &consumer->lost_faults, output->drained_ns);
	report_loss(output->threads, "too_many_threads", &consumer->lost_threads,
		    output->drained_ns);
	output->drained_ns = max_u64(output->drained_ns, drained_ns);
	// Never past `complete_ns`: samples may wait for mappings, and the namer needs their files.
	uint64_t watermark_ns = min_u64(output->drained_ns, output->complete_ns);
	space_history_advance(output->history, watermark_ns);
	merger_publish(output->samples, watermark_ns);
	merger_publish(output->switches, watermark_ns);
	merger_publish(output->faults, watermark_ns);
	merger_publish(output->threads, watermark_ns);
}
