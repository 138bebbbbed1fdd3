// The machine's CPUs. Any thread.
#pragma once

#include <stdbool.h>

unsigned cpu_possible_count(void); // Every CPU number is below it.
unsigned cpu_online_count(void); // Reads a file each time.
void cpu_read_online(bool *online); // Sets one flag for each possible CPU.
