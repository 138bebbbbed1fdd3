// A runtime looks at a stream every 100 ms, ends it no sooner, and takes no command meanwhile.
// Until then it goes on making the events, if only to throw them away. So the two sessions of a
// turn overlap, and end in the same 100 ms:
//
//	with stacks	started, a few milliseconds taken, stopped
//	without		started just before that stop, and taken for as long as the rate allows
#include "collector/source/dotnet/frequent/turn.h"

#include <math.h>

#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/plan.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/sessions.h"
#include "collector/source/dotnet/stream/stream.h"

// A session's first events are slow, since each thread has to get a buffer.
#define WARM_UP_NS (2 * NS_PER_MS)
#define FIRST_WINDOW_NS (20 * NS_PER_MS)
#define SHORTEST_WINDOW_NS (10 * NS_PER_MS)
#define LONGEST_WINDOW_NS (80 * NS_PER_MS)
#define EVENTS_IN_A_WINDOW 3000
#define PATIENCE_NS (400 * NS_PER_MS)
// The cheapest throw takes about as long as its event does, and a third as long as its stack too.
#define MOST_SPEED_UP 2.1
#define MOST_SPEED_UP_WITH_STACKS 3.5

struct window {
	uint64_t from_ns, until_ns;
};

struct error *turn_start_session(struct runtime *runtime, const struct wish *wish, bool stacks,
				 struct claim like, uint64_t *claim)
{
	scoped(providers_deinit) struct provider_list asked = { 0 };
	plan_frequent_session(&asked, wish->providers.items,
			      runtime->info.major_version >= FIRST_VERSION_WITH_FILTERS,
			      like.counts);
	like.standing = like.frequent = true;
	like.from_ns = like.window ? NEVER : 0;
	uint64_t serial = claims_add(runtime, &wish->providers, like);
	TRY(sessions_start_side(
		runtime, serial,
		(struct session_options){ &asked, .use = BUFFER_EVENTS, .stacks = stacks }));
	sessions_await_providers(runtime);
	*claim = serial;
	return NULL;
}

uint64_t turn_release(struct runtime *runtime, uint64_t claim)
{
	SCOPED_LOCK(&runtime->source->lock);
	claims_release(runtime, claim);
	const struct claim *released = claims_find(runtime, claim);
	return released ? released->until_ns : clock_now_ns();
}

struct merger_input *turn_hold_merge(struct runtime *runtime)
{
	return merger_add_input(runtime->source->context->merger, "session", runtime->pid,
				INPUT_ESSENTIAL, 0);
}

void turn_declare(struct runtime *runtime, struct merger_input *input, uint64_t time_ns,
		  enum detail_subject subject, uint64_t weight)
{
	struct detail detail = { subject, runtime->frequent[subject].level, weight };
	merger_push_builtin(input, RECORD_DETAIL, time_ns, runtime->pid, runtime->pid, &detail);
}

static struct cpu_reading read_cpu(const struct runtime *runtime)
{
	uint32_t pid = runtime->endpoint->pid;
	return (struct cpu_reading){ clock_now_ns(), pid ? clock_process_cpu_ns(pid) : 0 };
}

static double cpus_between(struct cpu_reading from, struct cpu_reading to)
{
	return (double)sub_or_zero(to.cpu_ns, from.cpu_ns) /
	       (double)(to.time_ns - from.time_ns + 1);
}

void turns_begin(struct runtime *runtime, enum detail_subject subject, uint64_t now_ns)
{
	struct frequent_kind *kind = &runtime->frequent[subject];
	kind->accounted_until_ns = now_ns;
	kind->window_ns = FIRST_WINDOW_NS;
	kind->rested = (struct cpu_reading){ 0 };
}

// Leaves the session running, to be stopped by the next call of sessions_send_stops.
static struct window take_window(struct runtime *runtime, uint64_t claim, uint64_t length_ns)
{
	clock_sleep_ns(WARM_UP_NS);
	uint64_t from_ns = claims_open_window(runtime, claim);
	clock_sleep_ns(length_ns);
	return (struct window){ from_ns, turn_release(runtime, claim) };
}

// Until it has brought all its events.
static void await_end(struct runtime *runtime, uint64_t claim)
{
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	SCOPED_LOCK(&runtime->source->lock);
	while (!runtime->leaving &&
	       array_find(stream, &runtime->streams,
			  (*stream)->delivery.claim == claim && !(*stream)->ended) &&
	       lock_wait_until(&runtime->changed, &runtime->source->lock, deadline_ns))
		continue;
}

// Sending slows down a program that does as much as it can, and so has no CPU time to add; one with
// work to spare takes more CPU time instead. Waits for a lock are no work.
static double speed_up(const struct frequent_kind *kind, enum detail_subject subject,
		       uint64_t length_ns, double resting_cpus, double sending_cpus)
{
	double count = (double)kind->counted.events, frames = (double)kind->counted.frames;
	if (subject == DETAIL_CONTENTION || !count || !sending_cpus)
		return 1;
	double sending = count * frequent_price_ns(subject, frames / count) / (double)length_ns;
	double most = frames ? MOST_SPEED_UP_WITH_STACKS : MOST_SPEED_UP;
	double work_cpus = fmax(sending_cpus - sending, sending_cpus / most);
	return fmax(fmin(resting_cpus, sending_cpus) / work_cpus, 1);
}

// The window stands for the time since the last one's share ended, and for half of the next wait.
static void count(struct runtime *runtime, const struct wish *wish, struct merger_input *input,
		  uint64_t claim, struct cpu_reading begun, uint64_t wait_ns)
{
	struct frequent_kind *kind = &runtime->frequent[wish->subject];
	kind->counted.events = kind->counted.frames = 0;
	struct cpu_reading before = read_cpu(runtime);
	bool with_stacks = runtime->info.major_version < FIRST_VERSION_WITHOUT_STACKS;
	struct window window = take_window(runtime, claim, kind->window_ns);
	if (with_stacks)
		sessions_send_stops(runtime);
	else // The CPU time of running threads is known only to a tick.
		clock_sleep_ns(LONGEST_WINDOW_NS - kind->window_ns);
	struct cpu_reading after = read_cpu(runtime);
	sessions_send_stops(runtime);
	await_end(runtime, claim);

	uint64_t length_ns = window.until_ns - window.from_ns;
	uint64_t slowed_ns = clock_now_ns() - window.until_ns;
	uint64_t gap_ns = sub_or_zero(window.from_ns + wait_ns / 2, kind->accounted_until_ns);
	double sending_cpus = cpus_between(before, after);
	double speed =
		speed_up(kind, wish->subject, length_ns,
			 kind->rested.time_ns ? cpus_between(kind->rested, begun) : sending_cpus,
			 sending_cpus);
	double stands_for_ns = (double)(length_ns + slowed_ns) + speed * (double)gap_ns;
	turn_declare(runtime, input, window.from_ns, wish->subject,
		     (uint64_t)(DETAIL_ONE * stands_for_ns / (double)length_ns));
	turn_declare(runtime, input, window.until_ns, wish->subject, 0);
	kind->rested = read_cpu(runtime);
	kind->accounted_until_ns = kind->rested.time_ns + wait_ns / 2;
	uint64_t fitting_ns = EVENTS_IN_A_WINDOW * length_ns / (kind->counted.events + 1);
	kind->window_ns = min_u64(max_u64(fitting_ns, SHORTEST_WINDOW_NS),
				  with_stacks ? FIRST_WINDOW_NS : LONGEST_WINDOW_NS);
	SCOPED_LOCK(&runtime->source->lock);
	kind->sampled_rate = (double)kind->counted.events * NS_PER_S / (double)length_ns;
}

struct error *turn_take(struct runtime *runtime, const struct wish *wish, uint64_t wait_ns)
{
	struct frequent_kind *kind = &runtime->frequent[wish->subject];
	if (process_is_halted(runtime->endpoint->pid)) {
		turns_begin(runtime, wish->subject, clock_now_ns() + wait_ns / 2);
		return NULL;
	}
	bool stacks = !runtime->source->config->no_runtime_stacks;
	bool apart = stacks && runtime->info.major_version >= FIRST_VERSION_WITHOUT_STACKS;
	struct cpu_reading begun = read_cpu(runtime);
	uint64_t claim = 0;
	if (apart)
		TRY(turn_start_session(runtime, wish, true, (struct claim){ .window = true },
				       &claim));
	struct merger_input *input = turn_hold_merge(runtime);
	struct window window =
		apart ? take_window(runtime, claim, STACKS_WINDOW_NS) : (struct window){ 0 };
	bool sampled = kind->level == DETAIL_SAMPLED;
	if (apart && sampled) {
		turn_declare(runtime, input, window.from_ns, wish->subject, DETAIL_ONE);
		turn_declare(runtime, input, window.until_ns, wish->subject, 0);
		kind->accounted_until_ns += window.until_ns - window.from_ns;
	}
	struct error *err = NULL;
	if (sampled)
		err = turn_start_session(runtime, wish, stacks && !apart,
					 (struct claim){ .window = true, .counts = true }, &claim);
	sessions_send_stops(runtime);
	if (sampled && !err)
		count(runtime, wish, input, claim, begun, wait_ns);
	merger_close_input(input);
	return err;
}
