#pragma once

#define GLIBC_STACK_GUARD (64 * KIB) // Whatever the size of a page.
