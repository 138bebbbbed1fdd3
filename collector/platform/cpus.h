// The machine's CPUs. Any thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

unsigned cpu_possible_count(void); // Every CPU number is below it.
unsigned cpu_online_count(void); // Reads a file each time.
void cpu_read_online(bool *online); // Sets one flag for each possible CPU.
bool cpu_all_tick(void); // False with nohz_full, where a running thread is charged once a second.
// Changes when a CPU is taken offline or online, and with any other device's event. Cheap, and 0 if
// it is not known.
uint64_t cpu_hotplug_count(void);
