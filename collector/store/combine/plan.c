#include <libgen.h>
#include <xxhash.h>

#include "collector/base/log.h"
#include "collector/store/combine/internal.h"

// Traces of one boot that disagree by more than this have not read the same monotonic clock.
#define SAME_CLOCK_TOLERANCE_NS NS_PER_S

static bool names_boot(const struct combine_input *input)
{
	return *input->trace->boot_id;
}

static int64_t unix_minus_clock(const struct combine_input *input)
{
	return (int64_t)(input->trace->start_unix_ns - input->trace->start_ns);
}

static int64_t wall_clock_shift(const struct combine_input *input,
				const struct combine_input *reference)
{
	return (int64_t)((uint64_t)unix_minus_clock(input) - (uint64_t)unix_minus_clock(reference));
}

static const struct combine_input *first_with_boot(const struct combine *combine,
						   const char *boot_id)
{
	array_for_each(input, &combine->inputs)
		if (boot_id ? strcmp(input->trace->boot_id, boot_id) == 0 : names_boot(input))
			return input;
	return combine->inputs.items;
}

static const struct combine_input *machine_of(const struct combine *combine,
					      const struct combine_input *input)
{
	// A trace that --offset moves counts as another machine, or its threads and CPUs would
	// overlap with themselves in other traces of that boot.
	if (names_boot(input))
		return input->source.has_offset ? input
						: first_with_boot(combine, input->trace->boot_id);
	return combine->options.same_host ? first_with_boot(combine, NULL) : input;
}

static bool shares_clock(const struct combine_input *input)
{
	int64_t shift_ns = wall_clock_shift(input, input->machine);
	return names_boot(input) || (shift_ns > -(int64_t)SAME_CLOCK_TOLERANCE_NS &&
				     shift_ns < (int64_t)SAME_CLOCK_TOLERANCE_NS);
}

static void align(struct combine *combine, struct combine_input *input)
{
	const struct combine_input *reference = combine->reference;
	input->alignment = input == reference ? ALIGNED_AS_REFERENCE : ALIGNED_BY_WALL_CLOCK;
	// All traces of one boot get one shift, so that they stay exact among themselves.
	const struct combine_input *clock = shares_clock(input) ? input->machine : input;
	const struct combine_input *reference_clock =
		shares_clock(reference) ? reference->machine : reference;
	input->shift_ns = wall_clock_shift(clock, reference_clock);
	if (clock == reference_clock && input != reference)
		input->alignment = ALIGNED_BY_BOOT;
	const struct combine_input *first = combine->inputs.items;
	const struct combine_input *placed = input->source.has_offset ? input : clock;
	if (placed->source.has_offset && input != first) {
		input->alignment = ALIGNED_BY_OFFSET;
		input->shift_ns =
			(int64_t)(first->trace->start_ns + (uint64_t)first->shift_ns +
				  (uint64_t)placed->source.offset_ns - placed->trace->start_ns);
	}
}

static int64_t shifted_start(const struct combine_input *input)
{
	return (int64_t)(input->trace->start_ns + (uint64_t)input->shift_ns);
}

// The clock is that of our first recording, unless another trace would then start before 0.
static void choose_clock(struct combine *combine)
{
	combine->reference = first_with_boot(combine, NULL);
	if (combine->reference->source.has_offset)
		combine->reference = combine->inputs.items;
	struct combine_input *earliest = combine->inputs.items;
	array_for_each(input, &combine->inputs) {
		align(combine, input);
		if (shifted_start(input) < shifted_start(earliest))
			earliest = input;
	}
	const struct combine_input *base =
		shifted_start(earliest) < 0 ? earliest : combine->reference;
	uint64_t lift_ns = (uint64_t)base->shift_ns;
	array_for_each(input, &combine->inputs)
		input->shift_ns = (int64_t)((uint64_t)input->shift_ns - lift_ns);
	combine->trace = *base->trace;
	trace_move_start(&combine->trace, (uint64_t)shifted_start(earliest));
}

// A trace that names no host goes by its file's name.
static struct id_space *new_space(struct combine *combine, const struct combine_input *input)
{
	scoped_free char *path = must_strdup(input->source.path);
	const char *name =
		*input->machine->trace->host ? input->machine->trace->host : basename(path);
	struct id_space *space = must_new(struct id_space);
	space->number = (uint32_t)combine->spaces.count;
	bool taken = array_find(other, &combine->spaces, strcmp((*other)->host, name) == 0);
	space->host = taken ? must_format("%s#%u", name, space->number + 1) : must_strdup(name);
	return *array_add(&combine->spaces) = space;
}

static struct id_space *known_space(struct combine *combine, struct combine_input *input)
{
	for (struct combine_input *other = combine->inputs.items; other < input; other++)
		if (other->machine == input->machine && names_boot(other) &&
		    other->trace->pid_namespace == input->trace->pid_namespace)
			return other->space;
	return new_space(combine, input);
}

// A foreign trace's ids are those of its process's own namespace, which only our recording knows.
static struct error *place_foreign(struct combine *combine, struct combine_input *input)
{
	const struct combine_input *machine = input->machine;
	uint32_t pid = input->trace->only_pid;
	if (machine != input && !pid && !machine->trace->only_pid) {
		input->space = machine->space;
		return NULL;
	}
	array_for_each(own, &combine->inputs)
		if (machine != input && !input->matched_space && names_boot(own) &&
		    own->machine == machine)
			TRY(combine_match(input, own));
	if (names_boot(machine) && !input->matched_space)
		log_warning("%s: its process, pid %u, cannot be told among those of %s, and stays "
			    "apart",
			    input->source.path, pid, machine->source.path);
	input->space = new_space(combine, input);
	return NULL;
}

// Machines get CPUs of their own, or their schedules would run into each other.
static void number_cpus(struct combine *combine)
{
	uint32_t total = 0;
	array_for_each(machine, &combine->inputs) {
		uint32_t count = 0;
		array_for_each(input, &combine->inputs) {
			if (input->machine != machine)
				continue;
			input->first_cpu = total;
			count = (uint32_t)max_u64(count, input->trace->cpu_count);
		}
		total += count;
	}
	combine->trace.cpu_count = (uint32_t)min_u64(total, MAX_CPU_COUNT);
}

static void describe_whole(struct combine *combine)
{
	struct trace *trace = &combine->trace;
	uint64_t mixture = 0;
	array_for_each(input, &combine->inputs) {
		const struct trace *part = input->trace;
		trace->pointer_size = (uint32_t)max_u64(trace->pointer_size, part->pointer_size);
		if (*part->architecture && strcmp(part->architecture, trace->architecture) != 0)
			trace->architecture = "";
		if (!trace->managed_sample_period_ns)
			trace->managed_sample_period_ns = part->managed_sample_period_ns;
		mixture = XXH3_64bits_withSeed(&part->start_unix_ns, sizeof(uint64_t), mixture);
	}
	// Its pids are then no longer those of any real namespace.
	if (combine->spaces.count > 1) {
		trace->pid_namespace = mixture;
		trace->only_pid = 0;
	}
	number_cpus(combine);
}

struct error *combine_plan(struct combine *combine)
{
	array_for_each(input, &combine->inputs) {
		input->machine = machine_of(combine, input);
		if (!shares_clock(input) && !input->source.has_offset)
			log_warning("%s: its monotonic clock is not that of %s, "
				    "as in a time namespace or another boot",
				    input->source.path, input->machine->source.path);
	}
	choose_clock(combine);
	combine->trace.schemas = schemas_create();
	combine->trace.model = model_create(NULL);
	array_for_each(input, &combine->inputs)
		if (names_boot(input))
			input->space = known_space(combine, input);
	array_for_each(input, &combine->inputs)
		if (!names_boot(input))
			TRY(place_foreign(combine, input));
	describe_whole(combine);
	return NULL;
}
