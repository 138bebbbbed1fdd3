// An episode's threads and CPUs as the page draws them, thinned to what a screen can show.
#pragma once

#include "collector/analysis/episode.h"

// One object. Its spans are flat lists of start, length and two numbers; times are nanoseconds
// from the pause's start.
void html_append_lanes(struct buffer *out, const struct episode *episode);
