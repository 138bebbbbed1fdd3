// The keywords of Microsoft-Windows-DotNETRuntime.
#pragma once

#include "nettrace/base/util.h"

// Those of the profile dotnet-common.
#define CLR_COMMON_KEYWORDS UINT64_C(0x100003801d)

uint64_t clr_keyword_by_name(const char *name); // In any case; 0 if there is none.
