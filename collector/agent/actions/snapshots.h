// Writes the flight recorder to files, one at a time, so that memory does not grow with the number
// that wait. Snapshots that are due together are written once.
#pragma once

struct snapshots;

struct snapshots *snapshots_create(void);
void snapshots_destroy(struct snapshots *snapshots); // Accepts NULL.
