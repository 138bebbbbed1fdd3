// A second user of analysis/sched and of the table, which keeps both free of the GC: it explains
// ASP.NET Core requests that begin and end on one thread. A program that links it defines its own
// analysis_table.
#pragma once

#include "collector/analysis/analysis.h"

#define HOSTING_PROVIDER "Microsoft.AspNetCore.Hosting"
#define REQUEST_START 3
#define REQUEST_STOP 4
#define TRIAL_HISTORY_BYTES (2 * MIB)

extern const struct analysis trial_analysis;
