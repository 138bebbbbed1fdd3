// The methods of a ReadyToRun image, single or composite.
#pragma once

#include "collector/symbols/managed/assembly_set.h"
#include "collector/symbols/managed/pe.h"
#include "collector/symbols/managed/r2r_signature.h"

struct r2r;

// NULL if the file is no such image. Takes four bytes for each function.
struct r2r *r2r_open(const struct pe *pe);
void r2r_close(struct r2r *image); // Accepts NULL.
size_t r2r_memory(const struct r2r *image);
// Of a method that r2r_find named: 0 unless the image's own assembly defines it.
uint32_t r2r_token(const struct r2r *image, const struct method_name *name);

// The cell that the runtime fills with the address of its pause flag, as an RVA; 0 without one.
uint32_t r2r_find_trap_cell(const struct pe *pe);

// Names the method whose code, with that of its exception handlers, is around the address.
// `name` must be empty.
bool r2r_find(struct r2r *image, uint32_t rva, struct assembly_set *others,
	      struct pe_directory *code, struct method_name *name);
