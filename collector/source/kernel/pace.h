// How the readers of the kernel's rings size them and pace themselves. No record wakes a reader.
#pragma once

#include "collector/base/clock.h"
#include "collector/platform/cpus.h"
#include "collector/source/source.h"

// An event is stamped a moment before it can be read; in a virtual machine, a long moment.
#define KERNEL_LAG_NS (20 * NS_PER_MS)
#define KERNEL_BUSY_ROUND_NS (2 * NS_PER_MS)
#define KERNEL_IDLE_ROUND_NS (25 * NS_PER_MS)

// The time until the next round, by how full the fullest ring was in this one.
static inline uint64_t kernel_round_ns(unsigned full_percent)
{
	return full_percent > 25  ? KERNEL_BUSY_ROUND_NS
	       : full_percent > 2 ? 8 * NS_PER_MS
				  : KERNEL_IDLE_ROUND_NS;
}

// The same for a reader that may rest longer, while its rings would outlast a sudden flood. The
// more CPUs there are, the smaller is the ring of each.
static inline uint64_t kernel_paced_round_ns(const struct pace *pace, unsigned full_percent)
{
	if (full_percent > 10 || !pace_is_relaxed(pace))
		return kernel_round_ns(full_percent);
	return pace_until_multiple_ns(max_u64(RELAXED_ROUND_NS / max_u64(pace->online_cpus / 2, 1),
					      KERNEL_IDLE_ROUND_NS));
}

// A CPU's share of `total` bytes, unless the configuration sets the size.
static inline size_t kernel_ring_size(const struct recording_config *config, size_t total,
				      size_t least)
{
	size_t size = least, share = total / cpu_online_count();
	while (size * 2 <= share)
		size *= 2;
	return config->ring_size ?: size;
}

// Returns how much a total has grown since `*known`, and updates that.
static inline uint64_t growth(uint64_t *known, uint64_t total)
{
	uint64_t grown = total - *known;
	*known = total;
	return grown;
}

// One reader's input to the merger, and its watermark.
struct kernel_input {
	struct merger_input *input;
	uint64_t start_ns, watermark_ns;
};

static inline struct kernel_input kernel_input_open(const struct source_context *context,
						    const char *name, enum input_priority priority)
{
	uint64_t start_ns = context->start_ns;
	return (struct kernel_input){
		merger_add_input(context->merger, name, 0, priority, start_ns), start_ns, start_ns
	};
}

// Ends a round in which everything before `until_ns` was read, and `lost` records found missing.
static inline void kernel_input_publish(struct kernel_input *in, uint64_t until_ns, uint64_t lost)
{
	if (lost)
		merger_lose(in->input, "buffer_full", lost, in->watermark_ns,
			    max_u64(clock_now_ns(), in->watermark_ns));
	in->watermark_ns = max_u64(in->watermark_ns, sub_or_zero(until_ns, KERNEL_LAG_NS));
	merger_publish(in->input, in->watermark_ns);
}
