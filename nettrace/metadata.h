// Types of events as they are encoded.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"
#include "nettrace/type.h"

#define NETTRACE_MAX_NESTING 32
#define NETTRACE_MAX_FIELDS 4096 // Of one type, nested ones included.

// Version 6 metadata that `struct nettrace_type` has no member for is kept among its pairs.
#define NETTRACE_KEY_PROVIDER_GUID "nettrace.provider_guid" // 32 hexadecimal digits, as stored.
#define NETTRACE_KEY_MESSAGE "nettrace.message_template"
#define NETTRACE_KEY_DESCRIPTION "nettrace.description"

// Parsed types are one allocation, to be freed with free().

// Version 4 or 5 metadata, from the provider's name on: what follows the metadata id.
struct error *nettrace_parse_v5_metadata(struct span bytes, struct nettrace_type **out);
// A version 6 row, after its size and its metadata id.
struct error *nettrace_parse_v6_metadata(struct span bytes, struct nettrace_type **out);
// Appends a whole version 6 row. Fields that do not fit its 64 KiB are left out.
void nettrace_append_v6_metadata(struct buffer *out, uint32_t id, const struct nettrace_type *type);
