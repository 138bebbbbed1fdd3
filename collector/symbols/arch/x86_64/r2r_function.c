#include "collector/symbols/managed/r2r_function.h"

uint32_t r2r_function_end(const struct pe *pe, uint32_t start, uint32_t second)
{
	return second;
}
