// A harness makes its own first inputs, so that no binary file is kept in the repository.
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Optional in a harness: called once before fuzzing, to call fuzz_seed() with valid inputs.
void fuzz_make_seeds(void);
void fuzz_seed(const void *data, size_t size);
void fuzz_seed_texts(const char *const *texts, size_t count);
