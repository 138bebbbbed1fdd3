// What suspects hold, and who else holds them.
#pragma once

#include "collector/analysis/heap/retention/retention.h"

// Sets `holds` and `other_holders` of each suspect. Needs the graph.
void suspects_find_neighbours(struct retention *retention);
