// The words for owners, limits and signals.
#include <inttypes.h>
#include <signal.h>

#include "collector/analysis/memory/memory.h"

const struct owner_words owner_words[OWNER_COUNT + 1] = {
	[OWNER_GC_HEAP] = { "gc_heap", "GC heap" },
	[OWNER_NATIVE_HEAP] = { "native_heap", "native heap" },
	[OWNER_RUNTIME] = { "runtime", "runtime" },
	[OWNER_STACKS] = { "stacks", "thread stacks" },
	[OWNER_FILES] = { "files", "mapped files" },
	[OWNER_OTHER] = { "other", "other memory" },
	[OWNER_UNKNOWN] = { "unknown", "after the last look" },
};

void memory_say_limit(struct buffer *out, const struct memory_reading *reading)
{
	if (!reading->limit_version)
		return buffer_printf(out, "the machine's %s", text_size(reading->limit).text);
	buffer_printf(out, "the limit of %s on ", text_size(reading->limit).text);
	buffer_append(out, reading->limit_cgroup.data, reading->limit_cgroup.size);
}

struct short_text memory_signal_name(uint64_t signal)
{
	const char *name = signal < NSIG ? sigabbrev_np((int)signal) : NULL;
	return name ? text_format("SIG%s", name) : text_format("signal %" PRIu64, signal);
}
