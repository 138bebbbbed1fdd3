// Processes, threads, mappings and names, as they stand at the record that is being delivered.
// Pointers from here hold until the next record is applied. One thread only.
#pragma once

#include "collector/base/memory.h"
#include "collector/model/pod.h"
#include "collector/model/ranges.h"
#include "collector/record/builtin.h"

// Processes, threads, mappings and symbols have a `serial`, which no other object of the model
// ever has. Remember that, never a pointer, a pid or a tid.

#define PDB_ID_SIZE 16

// Where the lines of an assembly's methods may be found.
struct assembly_file {
	uint8_t pdb_id[PDB_ID_SIZE]; // The GUID that its PDB must have.
	char path[]; // As the process sees it.
};

struct symbol {
	struct range range;
	uint64_t serial;
	const char *name;
	const char *module; // The assembly of managed code; NULL for native code.
	const char *tier; // Of managed code; else NULL.
	char *source; // "Cart.cs:42", where a managed method begins; or NULL.
	// With the method's token. NULL once the namers have been asked for the source.
	const struct assembly_file *assembly;
	uint32_t token;
};

// The extent of a function that has no name.
struct function {
	struct range range;
	uint64_t serial;
};

struct mapping {
	struct range range;
	uint64_t serial;
	uint64_t file_offset, device, inode;
	char *path; // "" for anonymous memory, "vmlinux" for the kernel.
	const char *module; // The last part of the path.
	char *build_id; // Hexadecimal, or NULL.
	char *symbol_metadata; // The JSON of Universal.System's ProcessMappingMetadata, or NULL.
	bool described; // The namer has been asked for the two above.
	struct ranges functions;
};

// Strings are never NULL, and empty where unknown.
struct process {
	uint64_t serial;
	uint32_t pid, parent_pid, local_pid, original_pid;
	uint64_t start_ns; // 0 if unknown.
	uint64_t exit_ns; // 0 while it lives.
	bool forked_in_trace, bystander;
	char *name, *command_line, *cgroup, *container_id, *host;
	char *title; // Empty where the name will do: see process_title.
	struct pod *pod; // Or NULL.
	char *session_kinds, *runtime_version;
	uint32_t session_command;
	bool gc_joins, gc_events;
	struct runtime_settings settings; // All zeros until they are known.
	uint32_t info_version; // Grows when anything above changes.
	struct detail details[DETAIL_SUBJECTS]; // All zeros until something is left out.
	// Grows when an address may resolve differently from before.
	uint32_t layout_version;

	struct ranges mappings, symbols;
	struct map local_threads; // By the tid of its own namespace.
	struct thread *threads;
	struct map shared_text; // Assembly and tier names, which thousands of symbols repeat.
	struct map assemblies; // struct assembly_file, likewise.
};

struct thread {
	uint64_t serial;
	uint32_t tid, local_tid, original_tid;
	uint32_t info_version;
	uint64_t exit_ns;
	char *name;
	struct process *process;
	struct thread *next, **link; // Among the threads of its process.
};

struct cgroup {
	uint64_t id, quota_us, period_us;
	uint64_t named_ns; // When a record last told of it.
	uint32_t info_version;
	char *path;
};

// What an address is. Any part may be NULL.
struct frame {
	const struct mapping *mapping;
	const struct symbol *symbol;
	const struct function *function; // Only without a symbol.
};

struct model;

// Supplies names when they are first needed: live from the files on this host, and for a stored
// trace from a first pass over it.
struct namer {
	// Optional. Sets the mapping's build_id and symbol_metadata, where it can.
	void (*describe)(struct namer *namer, const struct process *process,
			 struct mapping *mapping);
	// Calls model_add_symbol for the function around the address, or else model_add_function,
	// where it can. The mapping is NULL if none is known.
	void (*name)(struct namer *namer, struct model *model, struct process *process,
		     const struct mapping *mapping, uint64_t address);
	// Optional. Sets the source of a symbol that has an assembly. False to be asked again.
	bool (*locate)(struct namer *namer, const struct process *process, struct symbol *symbol);
	// Optional. The process is gone, or has run exec.
	void (*forget)(struct namer *namer, const struct process *process);
	// Optional, and called some ten times a second. Replaces the symbols that have gone stale.
	void (*refresh)(struct namer *namer, struct model *model);
};

struct model *model_create(struct namer *namer); // The namer may be NULL.
// A second namer, for what the first does not know. Only its `name` and `locate` are used, and
// it must add no mappings.
void model_add_namer(struct model *model, struct namer *namer);
void model_destroy(struct model *model); // Accepts NULL.

// Learns from a built-in record; others need no call. The dead are forgotten some seconds later.
void model_apply(struct model *model, const struct record *record);
// As an exit record does, for those whose end no record tells.
void model_end_process(struct model *model, struct process *process, uint64_t time_ns);
void model_end_thread(struct model *model, struct thread *thread, uint64_t time_ns);
// Forgets the cgroups of which no record has told since that time.
void model_forget_cgroups(struct model *model, uint64_t before_ns);
// The tid for one of the process's own namespace, or 0 if it is not known.
uint32_t model_translate_tid(struct model *model, uint32_t pid, uint32_t local_tid);

// The first two create what is not known yet.
struct process *model_process(struct model *model, uint32_t pid);
struct thread *model_thread(struct model *model, uint32_t pid, uint32_t tid);
struct process *model_find_process(const struct model *model, uint32_t pid);
struct thread *model_find_thread(const struct model *model, uint32_t tid);
const struct cgroup *model_find_cgroup(const struct model *model, uint64_t id);
const struct map *model_processes(const struct model *model); // By pid.
// The latest RECORD_CONFIG, all zeros before the first, and how many there have been.
const struct config_info *model_config(const struct model *model);
uint32_t model_config_version(const struct model *model);
// Grows whenever a thread goes, or what is known of a thread or a process changes.
uint64_t model_version(const struct model *model);

// How much of a subject is being recorded of a process; all of it, if that is not known.
enum detail_level model_detail(const struct model *model, uint32_t pid,
			       enum detail_subject subject);
// How many events or samples of that subject the record stands for: right on average, and never 0.
uint64_t model_stands_for(const struct model *model, const struct record *record,
			  enum detail_subject subject);
// The CPU time that a sample of the process stands for; 0 if the trace does not state it.
uint64_t model_sample_period_ns(const struct model *model, uint32_t pid);

// A copy of what is known about a process, without its mappings, symbols and threads, for those
// who need it after the model has forgotten it. Deinit accepts all zeros.
void process_copy_init(struct process *copy, const struct process *process);
void process_copy_deinit(struct process *copy);
// As a PROCESS_EXISTING. It borrows the strings.
struct process_info process_describe(const struct process *process);
bool process_has_session(const struct process *process); // A runtime that was found may have none.
// Forgets what is recorded only of targets: the command line, the session and the pod.
void process_make_bystander(struct process *process);

// Kernel addresses are the same for all processes of a host, and belong to a process of their own.
#define KERNEL_START UINT64_C(0xffff800000000000)
struct process *model_kernel_of(struct model *model, const struct process *process);

// These replace whatever they overlap, and keep what is already there if it is the same.
// An empty range gives NULL. A kernel address goes to the process's kernel.
struct mapping *model_add_mapping(struct model *model, struct process *process,
				  const struct mapping_info *info);
// `module` and `tier` are empty for native code.
struct symbol *model_add_symbol(struct model *model, struct process *process, uint64_t start,
				uint64_t size, struct span name, struct span module,
				struct span tier);
// Does nothing unless the function lies in one mapping, apart from all others.
void model_add_function(struct model *model, struct process *process, uint64_t start,
			uint64_t size);
// NULL unless one has just this place and name.
struct symbol *process_find_symbol(const struct process *process, uint64_t start, uint64_t size,
				   struct span name);
// Managed code whose module was loaded before the recording has none until the rundown. False for
// NULL.
bool symbol_lacks_assembly(const struct symbol *symbol);
// These two accept a NULL symbol and an empty last argument, and then do nothing.
void symbol_set_source(struct symbol *symbol, struct span source);
void symbol_set_assembly(struct process *process, struct symbol *symbol, uint32_t token,
			 struct span path, struct span pdb_id);

// All but its build id. It borrows the path.
struct mapping_info mapping_describe(const struct mapping *mapping);

// The result holds until the next call of this or any function that changes the model.
struct frame model_resolve(struct model *model, struct process *process, uint64_t address);
// "Shop" for managed code, else "libc.so.6"; "" if unknown.
const char *frame_module(struct frame frame);
// Appends the symbol's name, or else "module+0xoffset", or else "0xaddress".
void frame_append_name(struct buffer *out, struct frame frame, uint64_t address);
