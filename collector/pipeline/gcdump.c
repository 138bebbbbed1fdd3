#include "collector/pipeline/gcdump.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "collector/analysis/heap/full_names.h"
#include "collector/base/clock.h"
#include "collector/base/text.h"
#include "collector/diagnostics/buffer_budget.h"
#include "collector/diagnostics/dumps/heap_session.h"
#include "collector/output/export/gcdump_file.h"
#include "collector/platform/files/procfs_target.h"

#define DEFAULT_TIMEOUT_NS (300 * NS_PER_S)
#define METADATA_TIMEOUT_NS (5 * NS_PER_S)

// For types, roots and the rundown.
#define BUFFER_BASE (16 * MIB)
#define COLLECTION_RESERVE (32 * MIB)
#define BUFFER_FOR_UNSEEN_TARGET (1024 * MIB)
#define OWN_RESERVE (32 * MIB) // For types, and for the recording of an agent, which goes on.
#define MEMORY_FOR_A_GRAPH_BYTE 3 // The graph, the file's form of it, and a margin.
#define ANALYSIS_BYTES_AN_OBJECT 48
#define ANALYSIS_BYTES_A_REFERENCE 12

struct dump {
	struct ipc_endpoint *endpoint;
	const struct gcdump_options *options;
	struct gcdump_summary *summary;
	struct trace trace; // A session has no model, only a size of pointers.
	struct sink *analysis;
	struct heap_walk *walk;
	struct memory_use memory;
	uint64_t own_room;
	bool buffer_was_cut; // To fit the target's room.
	bool buffer_is_tight;
};

// At worst the whole walk is in the buffer at once. An object takes 32 bytes there and a reference
// 12: up to 44 bytes for an object of 24. Only what is filled is allocated. The collection needs
// memory too, and half of the rest is left for the target's own work.
static struct error *size_buffer(struct dump *dump)
{
	uint64_t enough = dump->memory.private ? 2 * dump->memory.private + BUFFER_BASE
					       : BUFFER_FOR_UNSEEN_TARGET;
	uint64_t asked = dump->options->buffer_mb * MIB;
	uint64_t allowed = sub_or_zero(dump->memory.room, COLLECTION_RESERVE) / 2;
	if (min_u64(asked ?: BUFFER_BASE, enough) > allowed)
		return error_new("the target has only %s of memory left, and a buffer of %s inside "
				 "it could get it killed; %s",
				 text_size(dump->memory.room).text,
				 text_size(asked ?: BUFFER_BASE).text,
				 asked ? "leave out --buffersize" : "raise its limit first");
	dump->buffer_was_cut = !asked && enough > allowed;
	dump->summary->buffer_mb =
		min_u64((asked ?: min_u64(enough, allowed)) / MIB, GCDUMP_MAX_BUFFER_MB);
	dump->buffer_is_tight = dump->summary->buffer_mb < enough / MIB;
	return NULL;
}

static struct error *overflowed(const struct dump *dump)
{
	const char *remedy = "give a larger --buffersize, or none";
	if (dump->buffer_was_cut)
		remedy = "its memory limit leaves no room for more";
	else if (dump->summary->buffer_mb == GCDUMP_MAX_BUFFER_MB)
		remedy = "the runtime allows no larger one";
	return error_new("the heap dump is incomplete: it overflowed the buffer of %u MiB inside "
			 "the target; %s",
			 dump->summary->buffer_mb, remedy);
}

// Being killed for want of memory would cost an agent its history, and say nothing of why.
static struct error *add_record(void *context, const struct record *record, uint32_t pointer_size)
{
	struct dump *dump = context;
	const struct heap_graph *graph = &dump->walk->graph;
	uint64_t size = graph->objects.size + graph->references.size +
			graph->runs.count * sizeof(struct heap_run);
	if (size * MEMORY_FOR_A_GRAPH_BYTE > dump->own_room)
		return error_new(
			"the heap's graph does not fit in the %s of memory that braid can spare",
			text_size(dump->own_room).text);
	dump->trace.pointer_size = pointer_size;
	return dump->analysis->write(dump->analysis, record);
}

static struct error *walk_heap(struct dump *dump)
{
	struct heap_session_options options = {
		.buffer_mb = dump->summary->buffer_mb,
		.buffer_is_tight = dump->buffer_is_tight,
		.deadline_ns = clock_now_ns() + (dump->options->timeout_ns ?: DEFAULT_TIMEOUT_NS),
		.cancel = dump->options->cancel,
		.handle = add_record,
		.context = dump,
	};
	struct error *err = heap_session_run(dump->endpoint, &options, &dump->summary->may_drop);
	if (!err || err->code != ENOBUFS)
		return err;
	error_free(err);
	return overflowed(dump);
}

static int open_assembly(void *root_fd, const char *path)
{
	return *path == '/' ? procfs_open_in_root(*(int *)root_fd, path, S_IFREG) : -1;
}

static void find_full_names(const struct dump *dump)
{
	scoped_fd int root_fd = procfs_open_root(dump->endpoint->pid);
	struct assembly_opener opener = { open_assembly, &root_fd,
					  clock_now_ns() + METADATA_TIMEOUT_NS };
	heap_walk_find_full_names(dump->walk, &opener);
}

static bool can_analyse(const struct dump *dump)
{
	const struct gcdump_summary *summary = dump->summary;
	return summary->objects * ANALYSIS_BYTES_AN_OBJECT +
		       summary->references * ANALYSIS_BYTES_A_REFERENCE <=
	       dump->own_room;
}

static struct error *write_dump(const struct dump *dump, struct output *output)
{
	struct utsname system = { 0 };
	struct process_stat stat = { 0 };
	uname(&system);
	procfs_stat(dump->endpoint->pid, &stat);
	struct gcdump_origin origin = {
		.host = system.nodename,
		.process_name = stat.name,
		.pid = dump->endpoint->pid,
		.unix_ns = clock_unix_ns(),
		.resident_bytes = dump->memory.resident,
	};
	scoped(gcdump_nodes_deinit) struct gcdump_nodes nodes = { 0 };
	gcdump_nodes_build(dump->walk, &nodes);
	TRY(gcdump_file_write(dump->walk, &nodes, &origin, output));
	struct heap_dump *graph = dump->options->graph;
	return graph && can_analyse(dump) ? gcdump_nodes_to_dump(&nodes, graph) : NULL;
}

static struct error *take(struct dump *dump, struct output *output)
{
	struct gcdump_summary *summary = dump->summary;
	TRY(size_buffer(dump));
	TRY(walk_heap(dump));
	TRY(error_wrap(heap_walk_check(dump->walk, &summary->pause_ns),
		       "the heap dump is incomplete"));
	summary->objects = dump->walk->graph.object_count;
	summary->references = dump->walk->graph.reference_count;
	summary->bytes = dump->walk->bytes;
	find_full_names(dump);
	heap_types_total(&dump->walk->types, &summary->types);
	TRY(write_dump(dump, output));
	const _Atomic bool *cancel = dump->options->cancel;
	return cancel && *cancel ? error_from_errno(ECANCELED, "writing a heap dump") : NULL;
}

struct error *gcdump_take(struct ipc_endpoint *endpoint, const struct gcdump_options *options,
			  struct output *output, struct gcdump_summary *summary)
{
	*summary = (struct gcdump_summary){ 0 };
	struct dump dump = {
		.endpoint = endpoint,
		.options = options,
		.summary = summary,
		.memory = memory_use_of(endpoint->pid),
		.own_room = sub_or_zero(memory_use_of((uint32_t)getpid()).room, OWN_RESERVE),
	};
	dump.memory.room = buffer_budget_room(endpoint->pid);
	dump.analysis = analyses_create(
		&(struct analysis_context){ .trace = &dump.trace, .only = &heap_analysis });
	dump.walk = analyses_only_state(dump.analysis);
	struct error *err = take(&dump, output);
	sink_destroy(dump.analysis);
	return err;
}

void gcdump_summary_deinit(struct gcdump_summary *summary)
{
	heap_totals_deinit(&summary->types);
}
