// A stored trace in any wrapping, as the reader's items in time order. Damage is gathered, and
// reading goes on behind it.
#pragma once

#include "nettrace/index.h"
#include "nettrace/reader.h"

struct nettrace_input;

// Both read the header. "-" is standard input; the identity may be NULL. Errors do not name the
// path. The parts must outlive the input.
struct error *nettrace_input_open(const char *path, const char *identity_path,
				  struct nettrace_input **out);
struct error *nettrace_input_of_spans(const struct span *parts, size_t count,
				      const char *identity_path, struct nettrace_input **out);
void nettrace_input_close(struct nettrace_input *input); // Accepts NULL.

// These three come before the first item.
// The same trace, to be read apart from this. With `spool` a pipe is first copied to a temporary
// file; without, it gives NULL.
struct error *nettrace_input_reopen(struct nettrace_input *input, bool spool,
				    struct nettrace_input **out);
// False unless the trace has an index and can seek.
bool nettrace_input_load_index(struct nettrace_input *input, struct nettrace_index *index);
// Says that events before this time are not needed, but for those that declare things. Where
// the trace can seek, reading starts with the segment that holds it.
void nettrace_input_skip_to(struct nettrace_input *input, uint64_t ticks);

// Goes on from an offset that the index gives. After a failure, only another jump may follow.
bool nettrace_input_jump(struct nettrace_input *input, uint64_t offset);

// For the header, gaps, channels and counts.
struct nettrace_reader *nettrace_input_reader(const struct nettrace_input *input);
// Finishes what nettrace_reader_next began with anything but an event, so that callers can keep
// that call in their inner loop. Gives neither NETTRACE_NEED_BYTES nor NETTRACE_HEADER.
enum nettrace_item nettrace_input_resume(struct nettrace_input *input, enum nettrace_item item,
					 const struct nettrace_event **event);
// What has gone wrong so far: the first damage and how much more there was, or what ended it.
struct error *nettrace_input_take_error(struct nettrace_input *input);
// How far the stored bytes are read. The size is 0 if it is unknown.
void nettrace_input_progress(const struct nettrace_input *input, uint64_t *position,
			     uint64_t *size);

static inline enum nettrace_item nettrace_input_next(struct nettrace_input *input,
						     const struct nettrace_event **event)
{
	return nettrace_input_resume(input, NETTRACE_HEADER, event);
}
