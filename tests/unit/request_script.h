// Plays the events of requests into a script. Times are in microseconds.
#pragma once

#include "collector/clr/request_events.h"
#include "tests/unit/script.h"

// Its lines are requests, those that have not ended, and routes.
struct script *request_script_create(enum scheduling_detail scheduling, bool live);

// An activity is a request's number from 1 on, and a child's from 1 to 10 or else 0.
#define ACTIVITY(request, child) ((uint32_t)(request) << 8 | (child))

// Each letter of the layout takes an argument: s a text, i 32 bits, l 64 bits, d a double.
void script_request_event(struct script *script, uint64_t us, uint32_t tid, uint32_t activity,
			  enum request_event event, const char *layout, ...);
void script_take_up(struct script *script, uint64_t us, uint32_t tid, uint32_t activity);

// Plays any bytes as a run of events and switches, in and out of all order. Ends the program
// unless the causes of each request sum to its length. Returns how many there were.
size_t request_script_play_soup(struct span bytes);
