// An entry of a ReadyToRun image's table of functions. Each architecture has its own.
#pragma once

#include "collector/symbols/managed/pe.h"

// Where the function ends, from the first two words of its entry. Not above `start` if unknown.
uint32_t r2r_function_end(const struct pe *pe, uint32_t start, uint32_t second);
