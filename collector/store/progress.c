#include "collector/store/progress.h"

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/base/text.h"

#define INTERVAL_NS (250 * NS_PER_MS)

void progress_show(struct progress *progress, const char *what, uint64_t position, uint64_t size)
{
	uint64_t now_ns = clock_now_ns();
	if (now_ns < progress->due_ns)
		return;
	bool first = !progress->due_ns;
	progress->due_ns = now_ns + INTERVAL_NS;
	if (first)
		return;
	progress->shown = true;
	if (size)
		log_status("Reading %s: %.0f%% of %s", what,
			   100.0 * (double)position / (double)size, text_size(size).text);
	else
		log_status("Reading %s: %s", what, text_size(position).text);
}

void progress_end(struct progress *progress)
{
	if (progress->shown)
		log_status_clear();
	progress->shown = false;
}
