#pragma once

#define GLIBC_STACK_GUARD (4 * KIB)
