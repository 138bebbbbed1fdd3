// libnettrace: replays a NetTrace file of version 4 to 6, plain, compressed or encrypted, in time
// order and with the names of its stacks. Link with `pkg-config --libs nettrace`.
//
// A trace is for one thread at a time; different traces are independent. Nothing is printed.
// Structs that the library hands out may gain members at their end.
#ifndef NETTRACE_NETTRACE_H
#define NETTRACE_NETTRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct nettrace_trace;

enum nettrace_status {
	NETTRACE_OK,
	NETTRACE_DONE, // All of the trace was read.
	NETTRACE_DAMAGED, // It is cut or damaged, and all that could be read was.
	NETTRACE_FAILED,
};

// What a reader may do without. Traces written by braid store each of these apart.
enum nettrace_lane {
	NETTRACE_LANE_RUNTIME = 1 << 0, // Events of .NET runtimes, and tracepoints.
	NETTRACE_LANE_SAMPLES = 1 << 1,
	NETTRACE_LANE_SCHEDULING = 1 << 2,
};

// Strings are never NULL, and empty where the trace does not say.
struct nettrace_summary {
	uint64_t start_ns; // On the trace's clock.
	uint64_t start_unix_ns;
	const char *clock, *host, *boot_id;
	uint32_t pointer_size; // Of pointers in payloads.
};

struct nettrace_record {
	uint64_t time_ns; // On the trace's clock.
	uint64_t offset_ns; // From its start.
	uint32_t pid, tid;
	int32_t cpu; // -1 if unknown.
	uint32_t id, version;
	const char *provider, *name;
	const void *payload;
	size_t payload_size;
	const void *labels; // Activity ids and the like: a version 6 label list, as encoded.
	size_t labels_size;
	const uint64_t *frames; // Addresses, innermost first.
	size_t frame_count;
	// Not 0 for what only declares a process, a name or a setting that events use.
	int declaration;
};

// "-" is standard input. `identity_path` is an age private key file, or NULL. Also on failure,
// *trace is to be asked for its message and closed; it is NULL only if memory ran out.
enum nettrace_status nettrace_open(const char *path, const char *identity_path,
				   struct nettrace_trace **trace);
void nettrace_close(struct nettrace_trace *trace); // Accepts NULL.
// Why a call gave NETTRACE_DAMAGED or NETTRACE_FAILED, with the offset; else "". Accepts NULL.
const char *nettrace_message(const struct nettrace_trace *trace);
const struct nettrace_summary *nettrace_summary(const struct nettrace_trace *trace);

// Before the first record: leaves out a set of enum nettrace_lane, and all before an offset.
// Where the file allows, those bytes are not decoded, or not read at all.
void nettrace_skip(struct nettrace_trace *trace, unsigned lanes, uint64_t before_offset_ns);

// NETTRACE_OK with a record, which is valid until the next call. Any other status is final.
// Events that the writer lost arrive as the event Loss of the provider Braid.
enum nettrace_status nettrace_next(struct nettrace_trace *trace,
				   const struct nettrace_record **record);

// These are about the latest record, and give NULL for what is not known. The text is UTF-8 as far
// as the traced program's was, and valid until the same function or nettrace_next is called.
const char *nettrace_process_name(struct nettrace_trace *trace);
const char *nettrace_thread_name(struct nettrace_trace *trace);
const char *nettrace_frame_module(struct nettrace_trace *trace, size_t frame);
const char *nettrace_frame_name(struct nettrace_trace *trace, size_t frame);
// An object of the payload's fields by name, for the runtime's own events too.
const char *nettrace_fields_json(struct nettrace_trace *trace);

#ifdef __cplusplus
}
#endif

#endif
