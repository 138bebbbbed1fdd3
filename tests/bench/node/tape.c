#include "tests/bench/node/tape.h"

#include "collector/base/lock.h"
#include "collector/clr/providers.h"
#include "collector/pipeline/recorder.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/source/kernel/sched_records.h"
#include "collector/source/stacks/output.h"

// Each needs a --wrap in scripts/make/tests.mk.
#define WRAPPED(name)                                          \
	__typeof__(name) real_##name __asm__("__real_" #name); \
	__typeof__(name) wrap_##name __asm__("__wrap_" #name)

WRAPPED(stack_output_take);
WRAPPED(sched_records_push);
WRAPPED(merger_next);
WRAPPED(procfs_open);

static struct tape tape;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool recording, standing_in;
static uint64_t total_delay_ns, delay_count;

static struct span copy_of(struct span bytes)
{
	uint8_t *copy = must(malloc(bytes.size + 1));
	return (struct span){ bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy,
			      bytes.size };
}

static void note_id(uint64_t id)
{
	if (id && !map_get(&tape.id_numbers, id))
		must_put(&tape.id_numbers, id, MAP_VALUE(tape.id_numbers.count + 1));
}

void wrap_stack_output_take(struct stack_output *output, const struct raw_sample *sample)
{
	real_stack_output_take(output, sample);
	if (!recording || sample->kind != RECORD_CPU_SAMPLE)
		return;
	SCOPED_LOCK(&lock);
	struct raw_sample *copy = array_add(&tape.samples);
	*copy = *sample;
	copy->cpu %= TAPE_CPUS;
	copy->kernel_frames = copy_of(sample->kernel_frames);
	for (size_t i = 0; i < ARRAY_SIZE(copy->user.memory.regions); i++) {
		struct span *bytes = &copy->user.memory.regions[i].bytes;
		*bytes = copy_of(*bytes);
		tape.stack_bytes += bytes->size;
	}
	note_id(sample->tid);
}

void wrap_sched_records_push(struct sched_records *records, const struct sched_slot *slot,
			     uint16_t cpu)
{
	real_sched_records_push(records, slot, cpu);
	if (!recording || slot->kind > SLOT_OTHER_SWITCH)
		return;
	SCOPED_LOCK(&lock);
	*array_add(&tape.slots) = (struct taped_slot){ *slot, cpu % TAPE_CPUS };
	note_id(slot->pid);
	note_id(slot->tid);
	note_id(slot->change.previous_tid);
}

static bool declares(const struct record *record)
{
	switch (record_kind(record)) {
	case RECORD_CONFIG:
	case RECORD_PROCESS:
	case RECORD_SESSION:
	case RECORD_MAPPING:
	case RECORD_CODE:
	case RECORD_THREAD_START:
	case RECORD_THREAD_NAME:
		return true;
	default:
		return false;
	}
}

struct record *wrap_merger_next(struct merger *merger)
{
	struct record *record = real_merger_next(merger);
	if (!recording || !record)
		return record;
	if (record_kind(record) == RECORD_CPU_SAMPLE) {
		total_delay_ns += clock_now_ns() - record->time_ns;
		delay_count++;
	} else if (declares(record)) {
		SCOPED_LOCK(&lock);
		*array_add(&tape.declarations) = (struct record){
			.schema = record->schema,
			.pid = record->pid,
			.tid = record->tid,
			.cpu = record->cpu,
			.flags = record->flags & RECORD_INTERNAL,
			.payload = copy_of(record->payload),
		};
		note_id(record->pid);
		note_id(record->tid);
	}
	return record;
}

int wrap_procfs_open(uint32_t pid, const char *name)
{
	return real_procfs_open(standing_in ? tape.pid : pid, name);
}

void tape_stand_in_for_all(void)
{
	standing_in = true;
}

static struct error *ignore(struct sink *sink, const struct record *record)
{
	return NULL;
}

ORDER(compare_samples, struct raw_sample, COMPARE(a->time_ns, b->time_ns));
ORDER(compare_slots, struct taped_slot, COMPARE(a->slot.time_ns, b->slot.time_ns));

struct error *tape_record(uint32_t pid, uint64_t duration_ns, const struct tape **out)
{
	static struct recording_config config;
	recording_config_init(&config);
	TRY(presets_apply(&config, DEFAULT_PRESETS));
	*array_add(&config.target.pids) = tape.pid = pid;
	struct recorder *recorder;
	TRY(recorder_create(&config, &(struct recorder_options){ .duration_ns = duration_ns },
			    &recorder));
	recording = true;
	struct error *err = recorder_start(recorder)
				    ?: recorder_run(recorder, &(struct sink){ .write = ignore });
	recorder_destroy(recorder);
	recording = false;
	if (err || !delay_count || !tape.slots.count)
		return err ?: error_new("pid %u gave no samples, or no switches", pid);
	tape.delay_ns = total_delay_ns / delay_count;
	array_sort(&tape.samples, compare_samples);
	array_sort(&tape.slots, compare_slots);
	*out = &tape;
	return NULL;
}
