// What the parts of the analysis of requests share.
//
// While a request is in flight, it gathers runs: stretches in which one thread worked for it, each
// with what led to it. When it ends, path.c walks back through those that it finished with.
#pragma once

#include "collector/analysis/durations.h"
#include "collector/analysis/profile/activity.h"
#include "collector/analysis/requests/activity_id.h"
#include "collector/analysis/requests/requests.h"
#include "collector/analysis/sched/history.h"
#include "collector/clr/request_events.h"

#define NO_RUN UINT32_MAX
#define OPEN_END UINT64_MAX
#define MAX_HOPS 4
#define DRIVER_COMMAND "a command that its driver does not tell of, such as COMMIT"
#define DRIVER_POOL "a connection from the driver's pool" // As the name of a call.
// Shorter waits are not worth a look at who caused them.
#define LEAST_BLAMED_NS (200 * NS_PER_US)

// What only the names of methods show a wait to be for. Of two, the later one holds.
enum unseen_call {
	UNSEEN_NONE,
	UNSEEN_BODY, // Of a response, whose call has ended with its headers.
	UNSEEN_COMMAND, // Of a database's driver, such as a commit.
	UNSEEN_CONNECTION, // From that driver's pool.
};

// A place in the code, and what a thread did there. It lives as long as its process's state.
struct site {
	struct culprit method; // Its name, title, stack and `doing`.
	enum activity activity;
	bool in_work_item; // Of the thread pool.
	enum unseen_call call;
	bool streams; // It serves a connection that is meant to stay open.
};

// Of a thread's time.
struct stretch {
	struct interval when;
	union {
		const struct site *site; // Or NULL. For a request's wait for a lock, the holder's.
		uint64_t cgroup_id; // If throttled.
	};
	uint32_t other; // Who woke it, the pid that held the CPU, or the lock's holder; or 0.
	uint16_t samples;
	uint8_t cause;
};

struct piece {
	struct stretch stretch;
	uint64_t fault_ns;
	uint32_t previous; // In its run: an index plus one, or 0.
};

struct run {
	struct interval when;
	uint64_t lead_ns; // From here on it was due, and its pieces begin.
	uint64_t timer_set_ns, timer_due_ns; // If one of the request's timers led to it.
	uint64_t first_call, last_call; // The keys of the calls that it worked for, or 0.
	uint32_t tid;
	uint32_t parent; // The run that queued it or set that timer, or NO_RUN.
	uint32_t last_piece; // As `previous`.
};

// Calls of one name, in one request or on one route.
struct callee {
	char *name;
	enum cause cause;
	uint64_t count, ns, requests;
	uint64_t phases_ns[CALL_PHASE_COUNT];
};

struct callees {
	struct callee *items;
	size_t count, capacity;
};

struct call {
	struct interval when, phases[CALL_PHASE_COUNT];
	uint64_t key; // Of its activity; 0 for a command that only EF Core told of.
	uint32_t run, callee;
};

// An async method that has awaited.
struct operation {
	struct interval when;
	const struct site *site;
	uint32_t task;
};

struct timer {
	uint64_t id, set_ns, due_ns;
	uint32_t run;
};

// Time on the path that has a culprit, or a weight for sharing out a cause's time.
struct share {
	enum cause cause;
	const struct site *site;
	uint64_t id; // A cgroup, a pid, a tid, or the start of a pause.
	uint64_t weight;
};

struct share_list {
	struct share *items;
	size_t count, capacity;
};

struct route {
	char *method, *name;
	const struct site *blocker; // Where its requests last blocked a thread of the pool.
	struct route_figures {
		struct durations durations;
		uint64_t max_ns, unfinished, incomplete;
		ARRAY(struct route_band {
			unsigned band;
			struct route_part part;
		})
		bands; // By length.
		struct callees callees;
		uint64_t stuck, oldest_ns;
		char *stuck_where, *stuck_json;
	} figures;
};

struct request {
	struct request_episode told;
	struct server *server;
	struct route *route;
	struct request *older, *newer; // In flight by start, and afterwards by end.
	uint64_t key, serial; // The serial changes when its runs are dropped.
	uint64_t settled_ns; // Its time before this has been charged.
	uint32_t workers; // That are at it now.
	bool followed; // Its threads say when they take it up.
	bool counted; // It passes the profile's filter.
	size_t counted_bytes; // In its list.
	size_t detail_bytes, settled_bytes; // When last counted, and after it was last settled.

	ARRAY(struct run) runs;
	ARRAY(struct piece) pieces;
	ARRAY(struct call) calls;
	ARRAY(struct operation) operations;
	ARRAY(struct timer) timers;
	struct callees callees;
	struct share_list shares;
	struct path_span last; // The end of its path so far.
	const struct site *last_site;
	uint32_t last_callee; // An index plus one, or 0.
};

// How a thread of the pool came by its present work: each hop lasts until the next begins.
struct dispatch {
	struct hop {
		uint64_t from_ns, taken_ns;
		uint32_t tid;
	} hops[MAX_HOPS];
	uint64_t request; // The serial of the one whose run queued the first hop, or 0.
	uint64_t timer; // That fired, plus one; or 0.
	uint64_t work_id;
	uint64_t root_ns; // Its reason came about no sooner.
	uint64_t backlog_until_ns; // A shared one: until then older events may be left.
	uint64_t certain_ns; // By then the last hop's reason had come about.
	uint32_t run;
	uint32_t source_tid; // The thread outside the pool that it goes back to, or 0.
	bool direct, shared; // The last hop is that thread's item; and one that serves many.
	uint8_t hop_count;
	bool spent; // The thread has since worked for a request.
};

struct worker {
	struct server *server;
	uint32_t tid;
	ARRAY(struct stretch) history; // In order, up to `known_ns`.
	uint64_t known_ns;
	uint64_t left_ns, ready_ns, resumed_ns; // Of its latest time off a CPU.
	uint64_t disk_ns; // When it last waited for storage.
	bool off_cpu, in_pool;
	enum thread_state left_as;
	uint16_t cpu;
	ARRAY(struct stretch) throttles; // Within the wait that is about to end.
	const struct site *seen_site; // Of that wait, from a look.

	uint64_t activity;
	struct request *request; // Or NULL.
	uint32_t run;
	uint64_t last_serial; // Of the request that it last laid down, if `run` may yet go on.
	struct dispatch dispatch;
	bool is_source; // It queues work from outside the pool.
	uint64_t last_work_id;
	ARRAY(uint64_t) wakings; // If so: those that no run has been matched with.
	struct lock *lock; // That it waits for, or NULL.
	uint64_t lock_ns;
};

struct seen_pause {
	struct interval when;
	char *sentence; // Or NULL.
	uint64_t gc;
};

// A process that has sent events of requests.
struct server {
	struct tracker *tracker;
	struct episode_process process;
	uint32_t profile_index;
	unsigned doubtful_starts; // In a row, without all that it takes to follow them.
	size_t held; // Its requests that wait to be yielded.
	bool gone, warned;
	struct map requests, workers, locks, queued; // By key, tid, address and work id.
	struct map sites, routes, prefixes; // By hash.
	size_t site_bytes;
	ARRAY(struct seen_pause) pauses;
};

struct request_list {
	struct request *oldest, *newest;
	size_t count, bytes;
};

struct cpu_holder {
	struct interval when;
	uint32_t pid;
};

struct cpu_history {
	ARRAY(struct cpu_holder) holders;
	uint64_t since_ns;
	uint32_t pid, tid;
};

struct tracker {
	const struct analysis_context *context;
	struct model *model;
	struct requests_options options;
	bool explains; // Else it only gives the profile its routes.
	bool keeps_figures; // Of routes.
	struct map servers; // By pid.
	ARRAY(struct server *) all_servers; // With those that have gone.
	struct map workers; // By tid.
	struct worker *resuming; // It has been switched in, and its wait has yet to be charged.
	uint16_t resuming_cpu;
	struct request_list in_flight, held;
	ARRAY(struct cpu_history) cpus;
	struct sched_history losses;
	struct map frames; // What names show, by the serial of a symbol.
	size_t history_bytes, site_bytes, queued_count;
	uint64_t next_serial, next_sweep_ns, given_up;
	uint64_t released_ns, late_losses; // The end of the last one yielded, and losses before it.
	uint64_t cut_ns;
	struct share_list weights; // For use within one function.
	struct dispatch *spare_item;
	struct buffer text, more_text, method, path;
};

static inline bool tracker_sees_switches(const struct tracker *tracker)
{
	return model_config(tracker->model)->scheduling;
}

// The part of an amount that `part` is of `whole`.
static inline uint64_t scaled(uint64_t amount, uint64_t part, uint64_t whole)
{
	return whole ? (uint64_t)((unsigned __int128)amount * min_u64(part, whole) / whole) : 0;
}

// shares.c
void share_add(struct share_list *shares, struct share share);
struct callee *callees_find_or_add(struct callees *callees, enum cause cause, const char *name);
void callees_deinit(struct callees *callees);
void run_add_piece(struct request *request, uint32_t run, struct stretch stretch);
void run_add_history(struct worker *worker, struct interval when); // To the run that it is in.
// Divides a stretch among the heaviest of the weights, which it empties.
void run_add_shared(struct request *request, uint32_t run, struct stretch stretch,
		    struct share_list *weights);
bool stretch_extend(struct stretch *last, const struct stretch *next); // If they are alike.

// sites.c: each returns NULL if there is none, or no room for another.
const struct site *site_of_stack(struct server *server, const struct record *record,
				 uint64_t blocked_ns); // 0 for a sample.
const struct site *site_of_operation(struct server *server, struct span utf16_name);
const struct site *site_of_awaits(struct server *server, const struct site *const *methods,
				  size_t count); // Innermost first.
const struct site *site_of_route(struct server *server, const struct route *route);
void sites_deinit(struct server *server);

// history.c
struct worker *worker_of(struct server *server, uint32_t tid);
void history_add(struct worker *worker, struct stretch stretch);
// The stretch that it is in now, unless it runs.
bool history_open_stretch(const struct worker *worker, uint64_t now_ns, struct stretch *stretch);
// Adds the places where it spent an interval to the tracker's weights, under that id.
void history_weigh(const struct worker *worker, struct interval when, uint64_t id);
// Adds to the tracker's weights what kept the pool's threads from taking new work.
void history_weigh_pool(struct server *server, struct interval when);

// locks.c
void lock_begin_wait(struct worker *worker, const struct record *record);
void lock_note_waking(struct worker *worker, const struct stretch *sleep);
// Gives its request the wait so far, with the holders to blame.
void lock_charge_wait(struct worker *worker, uint64_t until_ns);
// For a lock that sends no events, whose holder is taken to be who ended the wait.
void lock_charge_sleep(struct worker *worker, const struct stretch *sleep);
void lock_end_wait(struct worker *worker, uint64_t owned_ns); // 0 if it did not get the lock.

// workers.c
void worker_catch_up(struct worker *worker, uint64_t now_ns); // It is seen to run.
void worker_charge_open(struct worker *worker, uint64_t now_ns); // Whatever it does.
// Call it before each record, and with NULL at the end.
void workers_settle(struct tracker *tracker, const struct record *next);
// Takes the kernel's records, also those of no server. Returns the record's thread, or NULL.
struct worker *workers_write(struct tracker *tracker, struct server *server,
			     const struct record *record);

// dispatch.c
void dispatch_note_waking(struct worker *worker, uint64_t woken_ns); // Of a source.
void dispatch_enqueue(struct worker *worker, uint64_t work_id, uint64_t now_ns);
void dispatch_dequeue(struct worker *worker, uint64_t work_id, uint64_t now_ns);
// For a run that begins: from when it was due, and its pieces from some time until now.
uint64_t dispatch_due_ns(struct worker *worker, struct request *request, uint64_t now_ns);
void dispatch_add_lead(struct worker *worker, uint64_t from_ns, uint64_t now_ns);

// runs.c
// Returns from when the work was due; a new request has no runs yet.
uint64_t run_begin(struct worker *worker, struct request *request, uint64_t now_ns);
// Goes on with the thread's last run, if that was of this request and ended since that time.
bool run_resume(struct worker *worker, struct request *request, uint64_t since_ns);
void run_end(struct worker *worker, uint64_t now_ns);
void runs_write(struct worker *worker, enum request_event event, const struct record *record);
struct request *request_at(const struct server *server, const struct activity_path *path);

// calls.c
void calls_note_activity(struct worker *worker, const struct activity_path *path);
void calls_write(struct worker *worker, enum request_event event, const struct record *record,
		 struct request *request, const struct activity_path *path);

// path.c
// Charges the time up to now, going back from a run or, with NO_RUN, from wherever the request is.
void request_settle(struct request *request, uint32_t run, uint64_t now_ns, bool ended);

// pauses.c
void server_see_suspension(struct server *server, const struct record *record);
void server_see_pause(struct server *server, const struct episode *episode);

// culprits.c
void request_name_culprits(struct request *request);
void request_name_pauses(struct request *request);

// words.c
char *request_sentence(const struct request *request);
char *request_whereabouts(const struct request *request);
void say_callee(struct buffer *out, enum cause cause, const char *name, uint64_t count);

// routes.c
void path_append_folded(struct buffer *out, struct span path);
struct route *route_of(struct server *server, const char *method, const char *path);
void route_count(struct route *route, const struct request *request);
void route_summarize(struct server *server, struct route *route, struct route_summary *summary);
void route_forget_figures(struct route *route);

// flights.c
void flight_start(struct worker *worker, const struct record *record, uint64_t key,
		  const char *method, const char *path);
void flight_stop(struct worker *worker, uint64_t key, uint64_t now_ns);
void flight_bound(struct request *request, uint64_t now_ns); // After it has grown.
void flights_list_unfinished(struct tracker *tracker, const struct server *only, uint64_t now_ns);
void flights_release(struct tracker *tracker, uint64_t now_ns);
void flights_flag(struct tracker *tracker, uint32_t pid, struct interval lost);
void flights_drop(struct tracker *tracker, const struct server *only); // Of those in flight.

// servers.c
struct server *server_of(struct tracker *tracker, uint32_t pid);
void server_forget_worker(struct worker *worker, uint64_t now_ns);
void server_refresh(struct server *server); // Its names.
void server_forget_what_was_under_way(struct server *server, struct interval lost, uint64_t now_ns);
void server_end(struct server *server, uint64_t now_ns);
void server_yield_routes(struct server *server);
void server_destroy(struct server *server);

// findings.c
extern const struct finding_type request_findings[];
void route_note_unfinished(struct route *route, const struct request *request);
void server_judge(struct server *server);
