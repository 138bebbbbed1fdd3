// step_unwind PID STEPS BURST NATIVE_COST: runs a process's threads one instruction at a time,
// unwinds the real stack at each, and compares it with the calls and returns that it has seen.
//
// A step takes a millisecond under emulation, so threads are stepped in bursts: when they start,
// call exec or get a signal, and whenever they have run freely for a moment. Against BURST, an
// instruction of a native library counts NATIVE_COST, and one that was seen before counts more too.
//
// The tool prints "ready {}" once it is attached. After STEPS, or when the process ends, it prints
// "wrong|cut COUNT PLACE ..." for each place at which a stack was so, "seen COUNT MODULE" for the
// different instructions of each mapping, and "steps COUNT". It ends with the process.
#include <dirent.h>
#include <elf.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "collector/base/clock.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/unwind/unwind.h"

#define MAX_FRAMES 1024
#define MAX_THREADS 1024
#define PAUSE_US 30000
#define REPEAT_COST 8
#define STACK_BYTES (128 * KIB)
#define SMALLEST_SIGNAL_FRAME 4096
#define CALL_NUMBER_REGISTER 8
#define CALL_SIGRETURN 139
#define SVC 0xd4000001

struct region {
	struct range range;
	uint64_t file_offset;
	bool executable;
	char name[64];
};

struct tracee {
	pid_t tid;
	uint64_t steps_left;
	bool interrupted; // And has not stopped yet.
	struct registers last;
	uint32_t last_word;
	int last_signal;
	uint64_t sp_before_signal, signalled_at;
	// The truth, outermost first. Callers from before the burst are the unwinder's own word,
	// until the thread returns to them.
	uint64_t callers[MAX_FRAMES];
	uint32_t depth;
	bool has_truth, last_was_whole, switching;
};

struct finding {
	uint64_t count;
	char *text;
};

struct stepper {
	pid_t pid;
	uint64_t burst, native_cost, steps, limit, initial_sp;
	struct module_store *store;
	struct unwind_cache *cache;
	struct unwind_space *space;
	ARRAY(struct region) regions;
	struct tracee *threads[MAX_THREADS];
	struct map wrong, cut, seen; // By address.
};

static void add_mapping(void *context, const struct procfs_mapping *mapping)
{
	struct stepper *self = context;
	const char *slash = strrchr(mapping->path, '/');
	struct region *region = array_add(&self->regions);
	*region = (struct region){ { .start = mapping->start, .end = mapping->end },
				   mapping->file_offset,
				   .executable = mapping->executable };
	if (!mapping->executable)
		return;
	struct mapping_info info = procfs_mapping_info(mapping);
	struct module_file *file =
		module_store_acquire(self->store, self->pid, &info, clock_now_ns());
	snprintf(region->name, sizeof(region->name), "%s",
		 !file	 ? "[jit]"
		 : slash ? slash + 1
			 : mapping->path);
	unwind_space_map(self->space, &info, file, 0);
}

static void read_mappings(struct stepper *self)
{
	self->regions.count = 0;
	procfs_mappings(self->pid, add_mapping, self);
}

static const struct region *find_region(const struct stepper *self, uint64_t address)
{
	size_t index = bisect(i, self->regions.count, self->regions.items[i].range.end > address);
	const struct region *region = &self->regions.items[index];
	return index < self->regions.count && region->range.start <= address ? region : NULL;
}

static uint32_t word_at(struct stepper *self, uint64_t address)
{
	uint32_t word = 0;
	return pread(unwind_space_memory(self->space), &word, 4, (off_t)address) == 4 ? word : 0;
}

static void append_place(const struct stepper *self, struct buffer *text, uint64_t address)
{
	const struct region *region = find_region(self, address);
	bool in_file = region && region->executable && strcmp(region->name, "[jit]") != 0;
	buffer_printf(text, " %s+%#" PRIx64, region ? region->name : "",
		      in_file ? address - region->range.start + region->file_offset : address);
}

// Tells the stack up to frames[last], and the code around that frame.
static void note(struct stepper *self, struct map *findings, const uint64_t *frames, uint32_t last,
		 uint64_t wanted)
{
	struct finding *finding = map_get(findings, frames[last]);
	if (!finding) {
		scoped_buffer struct buffer text = { 0 };
		append_place(self, &text, frames[last]);
		buffer_printf(&text, " as frame %u, under", last);
		append_place(self, &text, frames[0]);
		buffer_puts(&text, ", called by");
		append_place(self, &text, wanted);
		buffer_puts(&text, ", code");
		for (int64_t i = -8; i < 12; i++)
			buffer_printf(&text, i ? " %08x" : " >%08x",
				      word_at(self, frames[last] / 4 * 4 + (uint64_t)(4 * i)));
		finding = must_put(
			findings, frames[last],
			must_make(struct finding, .text = must_strdup(buffer_text(&text))));
	}
	finding->count++;
}

static struct stack_region copy_stack(struct stepper *self, uint64_t sp, uint8_t *storage)
{
	if (!find_region(self, sp))
		read_mappings(self);
	const struct region *region = find_region(self, sp);
	size_t wanted = region ? min_u64(region->range.end - sp, STACK_BYTES) : 0;
	ssize_t size = pread(unwind_space_memory(self->space), storage, wanted, (off_t)sp);
	return (struct stack_region){ sp, { storage, size < 0 ? 0 : (size_t)size } };
}

static bool unwind_thread(struct stepper *self, const struct tracee *thread, uint64_t *frames,
			  uint32_t *count)
{
	static uint8_t stacks[2][STACK_BYTES];
	struct thread_capture capture = { thread->last, .initial_sp = self->initial_sp };
	uint64_t sp = thread->last.value[REGISTER_SP];
	capture.memory.regions[0] = copy_stack(self, sp, stacks[0]);
	if (thread->sp_before_signal &&
	    thread->sp_before_signal - sp > capture.memory.regions[0].bytes.size)
		capture.memory.regions[1] = copy_stack(self, thread->sp_before_signal, stacks[1]);
	for (bool again = false;; again = true) {
		*count = 0;
		struct unwind_result result =
			unwind(self->cache, self->space, &capture, frames, count, MAX_FRAMES);
		if (again || !result.met_unmapped)
			return result.whole;
		read_mappings(self);
	}
}

static void check(struct stepper *self, struct tracee *thread)
{
	uint64_t frames[MAX_FRAMES];
	uint32_t count = 0, same = 1;
	bool whole = thread->last_was_whole = unwind_thread(self, thread, frames, &count);
	self->steps++;
	must_put(&self->seen, frames[0], self);
	if (!thread->has_truth && whole && !thread->switching) {
		for (thread->depth = 0; thread->depth + 1 < count; thread->depth++)
			thread->callers[thread->depth] = frames[count - 1 - thread->depth];
		thread->has_truth = true;
	}
	uint32_t depth = thread->has_truth ? thread->depth : 0;
	while (same < count && same <= depth && frames[same] == thread->callers[depth - same])
		same++;
	uint64_t wanted = same <= depth ? thread->callers[depth - same] : 0;
	if ((thread->has_truth && (same < count || (whole && wanted))) ||
	    (thread->switching && count > 1))
		note(self, &self->wrong, frames, same - 1, wanted);
	else if (!whole)
		note(self, &self->cut, frames, count - 1, wanted);
}

static void push(struct tracee *thread, uint64_t caller)
{
	thread->has_truth &= thread->depth < MAX_FRAMES - 1;
	if (thread->has_truth)
		thread->callers[thread->depth++] = caller;
}

static bool pop(struct tracee *thread, uint64_t caller)
{
	return thread->has_truth = thread->has_truth && thread->depth &&
				   thread->callers[--thread->depth] == caller;
}

// "mov sp, xN" in the run before a jump, as in longjmp and where a catch block is left.
static bool switches_context(struct stepper *self, uint64_t pc, uint32_t word)
{
	if ((word & 0xfffffc1f) != 0x9100001f || (word >> 5 & 31) == REGISTER_FP)
		return false;
	for (uint64_t at = pc + 4; at <= pc + 16; at += 4)
		if ((word_at(self, at) & 0xffbffc1f) == 0xd61f0000) // br or ret
			return true;
	return false;
}

// Has its own idea of the instructions, so that it shares no mistake with the unwinder.
static void watch(struct stepper *self, struct tracee *thread, const struct registers *now)
{
	const uint64_t *last = thread->last.value;
	uint64_t pc = now->value[REGISTER_PC], sp = now->value[REGISTER_SP];
	uint32_t word = thread->last_word;
	bool calls = word >> 26 == 0x25 || (word & 0xfffffc1f) == 0xd63f0000;
	bool returns = (word & 0xfffffc1f) == 0xd65f0000 || word == 0xd61f03c0; // Or br x30.
	if (thread->last_signal && last[REGISTER_SP] - sp >= SMALLEST_SIGNAL_FRAME) {
		thread->has_truth &= word != SVC; // It may be restarted, or not.
		thread->sp_before_signal = last[REGISTER_SP];
		push(thread, last[REGISTER_PC]);
		push(thread, now->value[REGISTER_RETURN] - 1);
	} else if (pc == last[REGISTER_PC]) {
		return;
	} else if (thread->switching) {
		thread->switching = pc == last[REGISTER_PC] + 4;
	} else if (switches_context(self, last[REGISTER_PC], word)) {
		thread->switching = true;
		thread->has_truth = false;
	} else if (word == SVC && last[CALL_NUMBER_REGISTER] == CALL_SIGRETURN) {
		pop(thread, pc);
	} else if (calls) {
		push(thread, last[REGISTER_PC] + 3);
	} else if (returns && thread->has_truth && !pop(thread, pc - 1) && thread->last_was_whole) {
		note(self, &self->wrong, &last[REGISTER_PC], 0, pc - 1);
	}
}

static struct tracee new_thread(const struct stepper *self, pid_t tid)
{
	return (struct tracee){ .tid = tid, .steps_left = self->burst, .has_truth = true };
}

static struct tracee *find_thread(struct stepper *self, pid_t tid)
{
	size_t i = 0;
	while (i < MAX_THREADS && self->threads[i] && self->threads[i]->tid != tid)
		i++;
	if (i == MAX_THREADS)
		abort();
	if (!self->threads[i]) {
		self->threads[i] = must_new(struct tracee);
		*self->threads[i] = new_thread(self, tid);
	}
	return self->threads[i];
}

static uint64_t cost_of(const struct stepper *self, uint64_t pc)
{
	const struct region *region = find_region(self, pc);
	bool native = region && strstr(region->name, ".so");
	return (native ? self->native_cost : 1) * (map_get(&self->seen, pc) ? REPEAT_COST : 1);
}

// The one that is meant for the thread.
static int signal_of(int status)
{
	return status >> 16 || WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

static void on_stop(struct stepper *self, struct tracee *thread, int status)
{
	uint64_t values[REGISTER_COUNT + 1];
	struct registers now;
	if (ptrace(PTRACE_GETREGSET, thread->tid, NT_PRSTATUS,
		   &(struct iovec){ values, sizeof(values) }))
		return;
	memcpy(&now, values, sizeof(now));
	if (status >> 16 == PTRACE_EVENT_EXEC) {
		unwind_space_destroy(self->space, 0);
		self->space = unwind_space_create(self->pid, 2 + self->steps, NULL);
		self->initial_sp = now.value[REGISTER_SP];
		self->regions.count = 0;
		*thread = new_thread(self, thread->tid);
	}
	// The runtime signals a thread until it stops, and far sooner than a stepped handler ends.
	if (signal_of(status) && now.value[REGISTER_PC] == thread->signalled_at) {
		thread->steps_left = 0;
		thread->interrupted = false;
		ptrace(PTRACE_CONT, thread->tid, 0, (long)signal_of(status));
		return;
	}
	if (signal_of(status))
		thread->signalled_at = now.value[REGISTER_PC];
	if (thread->last.value[REGISTER_PC] && thread->steps_left)
		watch(self, thread, &now);
	if (!thread->steps_left) {
		thread->steps_left = self->burst;
		thread->has_truth = thread->switching = false;
	}
	thread->interrupted = false;
	thread->last = now;
	thread->last_word = word_at(self, now.value[REGISTER_PC]);
	thread->last_signal = signal_of(status);
	uint64_t cost = cost_of(self, now.value[REGISTER_PC]);
	check(self, thread);
	// A step would make an exclusive load's store fail for ever.
	bool exclusive = (thread->last_word & 0x3fc00000) == 0x08400000;
	thread->steps_left = exclusive ? 0 : sub_or_zero(thread->steps_left, cost);
	ptrace(thread->steps_left ? PTRACE_SINGLESTEP : PTRACE_CONT, thread->tid, 0,
	       (long)thread->last_signal);
}

static bool is_running(pid_t pid, pid_t tid)
{
	char path[64], text[128] = "";
	snprintf(path, sizeof(path), "task/%d/stat", tid);
	scoped_fd int fd = procfs_open(pid, path);
	return read(fd, text, sizeof(text) - 1) > 0 && strstr(text, ") R ");
}

static void interrupt_free_threads(struct stepper *self)
{
	for (size_t i = 0; i < MAX_THREADS && self->threads[i]; i++) {
		struct tracee *thread = self->threads[i];
		if (!thread->steps_left && !thread->interrupted &&
		    is_running(self->pid, thread->tid))
			thread->interrupted = !ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
	}
}

static bool attach(struct stepper *self)
{
	scoped_free char *path = must_format("/proc/%d/task", self->pid);
	DIR *tasks = opendir(path);
	long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
	for (struct dirent *task; tasks && (task = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(task->d_name, NULL, 10);
		if (tid && !ptrace(PTRACE_SEIZE, tid, 0, options))
			find_thread(self, tid)->steps_left = 0;
	}
	return tasks && !closedir(tasks) && self->threads[0];
}

static void report(struct stepper *self)
{
	map_for_each_value(struct finding, finding, &self->wrong)
		printf("wrong %" PRIu64 "%s\n", finding->count, finding->text);
	map_for_each_value(struct finding, finding, &self->cut)
		printf("cut %" PRIu64 "%s\n", finding->count, finding->text);
	array_for_each(region, &self->regions) {
		uint64_t count = 0;
		if (region->executable)
			map_for_each(slot, &self->seen)
				count += find_region(self, slot->key) == region;
		if (count)
			printf("seen %" PRIu64 " %s\n", count, region->name);
	}
	printf("steps %" PRIu64 "\n", self->steps);
	fflush(stdout);
}

static volatile sig_atomic_t pause_is_over;

static void on_alarm(int number)
{
	pause_is_over = true;
}

// Threads that spin on a lock can take all the steps, with few instructions.
static bool goes_on(const struct stepper *self)
{
	return self->steps < self->limit * (self->seen.count < self->limit / 10 ? 8 : 1);
}

int main(int argc, char **argv)
{
	static struct stepper self;
	if (argc != 5)
		return 2;
	self.pid = (pid_t)strtol(argv[1], NULL, 10);
	self.limit = strtoull(argv[2], NULL, 10);
	self.burst = strtoull(argv[3], NULL, 10);
	self.native_cost = strtoull(argv[4], NULL, 10);
	self.store = module_store_create();
	self.cache = unwind_cache_create(64 * MIB, NULL);
	self.space = unwind_space_create(self.pid, 1, NULL);
	if (!attach(&self))
		return 1;
	puts("ready {}");
	fflush(stdout);
	struct timeval pause = { .tv_usec = PAUSE_US };
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ pause, pause }, NULL);
	while (goes_on(&self)) {
		int status = 0;
		pid_t tid = waitpid(-1, &status, __WALL);
		if (tid < 0 && errno != EINTR)
			break;
		if (tid > 0 && WIFSTOPPED(status))
			on_stop(&self, find_thread(&self, tid), status);
		else if (tid > 0)
			find_thread(&self, tid)->steps_left = 0;
		if (pause_is_over && goes_on(&self))
			interrupt_free_threads(&self);
		pause_is_over = false;
	}
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	report(&self);
	// A trap may still be on its way to a thread, which would die of it.
	int status = 0;
	for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;)
		ptrace(PTRACE_CONT, tid, 0, (long)signal_of(status));
	return 0;
}
