// A stored trace as records: in time order, in nanoseconds, and each applied to the trace's model.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/sink.h"
#include "nettrace/input.h"

struct trace_file;

// Takes over the input. With `need_names`, a trace whose names come late is first read for them.
struct error *trace_file_open(struct nettrace_input *input, bool need_names,
			      struct trace_file **out);
void trace_file_close(struct trace_file *file); // Accepts NULL.
struct trace *trace_file_trace(struct trace_file *file);
struct nettrace_input *trace_file_input(const struct trace_file *file);

// Hints, before the first record: such records may still come. `channels` are enum channel.
void trace_file_skip(struct trace_file *file, unsigned channels, uint64_t before_ns);
// NULL at the end. Borrowed until the next call.
const struct record *trace_file_next(struct trace_file *file);
// Hands what it can of the next records to the sink's `count`. False if that is none.
bool trace_file_tally(struct trace_file *file, struct sink *sink);
uint64_t trace_file_end_ns(const struct trace_file *file); // As far as it has been read.
// What could not be read. Once, at the end.
struct error *trace_file_take_error(struct trace_file *file);
// The same, after warning the user of events that were out of order.
struct error *trace_file_finish(struct trace_file *file);
