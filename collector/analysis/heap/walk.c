#include "collector/analysis/heap/walk.h"

#include <inttypes.h>

#include "collector/clr/events.h"
#include "nettrace/base/utf.h"

enum {
	ROOT_ON_STACK,
	ROOT_IN_FINALIZER_QUEUE,
	ROOT_IN_HANDLE
};
enum {
	ROOT_PINS = 1,
	ROOT_IS_WEAK = 2,
	ROOT_IS_COUNTED = 8
};

#define STATIC_PER_THREAD 1
#define TYPE_IS_ARRAY 8
#define MAX_COLLECTIONS 10000

// The items of a series are too many to read by name; clr/layouts.c has their fields.
typedef struct error *item_reader(struct heap_walk *walk, struct cursor *c);

static void *create(const struct analysis_context *context)
{
	return must_make(struct heap_walk, .trace = context->trace);
}

static void destroy(void *state)
{
	struct heap_walk *walk = state;
	heap_graph_deinit(&walk->graph);
	heap_types_deinit(&walk->types);
	for (size_t kind = 0; kind < HEAP_ROOT_KINDS; kind++)
		array_deinit(&walk->roots[kind]);
	array_for_each(root, &walk->statics)
		free_all(root->field, root->owner);
	array_deinit(&walk->statics);
	array_deinit(&walk->dependents);
	array_deinit(&walk->collections);
	free(walk);
}

static uint64_t take_pointer(const struct heap_walk *walk, struct cursor *c)
{
	return walk->trace->pointer_size == 4 ? cursor_le32(c) : cursor_le64(c);
}

static struct span take_text(struct heap_walk *walk, struct field_reader *event, const char *name)
{
	const size_t upkeep = 64;
	struct span text = field_read(event, name).bytes;
	walk->text_bytes += text.size + upkeep;
	return text;
}

static void read_type(struct heap_walk *walk, struct field_reader *type)
{
	uint64_t id = field_read(type, "TypeID").integer;
	uint64_t module_id = field_read(type, "ModuleID").integer;
	uint32_t token = field_read(type, "TypeNameID").integer;
	bool is_array = field_read(type, "Flags").integer & TYPE_IS_ARRAY;
	struct heap_type *named =
		heap_types_set_name(&walk->types, id, module_id, take_text(walk, type, "Name"));
	named->token = token;
	if (field_read(type, "TypeParameterCount").integer && is_array) {
		struct cursor parameters = type->c;
		named->element_id = cursor_le64(&parameters);
	}
}

static enum heap_root_kind root_kind(uint8_t place, uint32_t flags)
{
	if (place == ROOT_ON_STACK)
		return HEAP_ROOT_LOCAL;
	if (flags & ROOT_IS_COUNTED)
		return HEAP_ROOT_COUNTED_HANDLE;
	if (place == ROOT_IN_HANDLE)
		return flags & ROOT_PINS ? HEAP_ROOT_PINNING_HANDLE : HEAP_ROOT_STRONG_HANDLE;
	return place == ROOT_IN_FINALIZER_QUEUE ? HEAP_ROOT_FINALIZER : HEAP_ROOT_OTHER;
}

static void add_root(struct heap_walk *walk, enum heap_root_kind kind, uint64_t object)
{
	*array_add(&walk->roots[kind]) = object;
	walk->root_count++;
}

static struct error *read_root(struct heap_walk *walk, struct cursor *c)
{
	uint64_t object = take_pointer(walk, c);
	uint8_t place = cursor_u8(c);
	uint32_t flags = cursor_le32(c);
	take_pointer(walk, c);
	if (object && !(flags & ROOT_IS_WEAK))
		add_root(walk, root_kind(place, flags), object);
	return NULL;
}

static struct error *read_dependent(struct heap_walk *walk, struct cursor *c)
{
	uint64_t key = take_pointer(walk, c), value = take_pointer(walk, c);
	take_pointer(walk, c);
	if (key && value) {
		*array_add(&walk->dependents) = (struct heap_dependent){ key, value };
		add_root(walk, HEAP_ROOT_DEPENDENT_HANDLE, value);
	}
	return NULL;
}

static void read_static(struct heap_walk *walk, struct field_reader *root)
{
	uint64_t object = field_read(root, "ObjectID").integer;
	bool per_thread = field_read(root, "Flags").integer & STATIC_PER_THREAD;
	scoped_buffer struct buffer field = { 0 };
	utf16_to_utf8(&field, take_text(walk, root, "FieldName"));
	if (object)
		*array_add(&walk->statics) = (struct heap_static){ must_strdup(buffer_text(&field)),
								   NULL, object, per_thread };
}

static struct error *read_object(struct heap_walk *walk, struct cursor *c)
{
	uint64_t address = take_pointer(walk, c);
	struct heap_object object = { .size = cursor_le64(c) };
	object.type = heap_types_index(&walk->types, cursor_le64(c));
	object.reference_count = cursor_le64(c);
	if (c->failed)
		return NULL;
	if (object.reference_count > HEAP_MAX_REFERENCES ||
	    !heap_graph_add_object(&walk->graph, address, &object))
		return error_new("the runtime described an impossible object at %#" PRIx64,
				 address);
	struct heap_type *type = &walk->types.list.items[object.type];
	type->count++;
	type->bytes += object.size;
	walk->bytes += object.size;
	walk->promised_references += object.reference_count;
	return NULL;
}

static struct error *read_reference(struct heap_walk *walk, struct cursor *c)
{
	heap_graph_add_reference(&walk->graph, take_pointer(walk, c));
	cursor_le32(c);
	return NULL;
}

static inline struct error *read_series(struct heap_walk *walk, struct field_reader *event,
					enum heap_series series, item_reader *read_item)
{
	static const char *const names[] = { "roots", "dependent handles", "objects",
					     "references" };
	uint64_t index = field_read(event, "Index").integer;
	uint32_t expected = walk->next_index[series]++;
	if (index > expected)
		return error_from_errno(ENOBUFS, "block %u of the heap's %s is missing", expected,
					names[series]);
	if (index < expected)
		return error_new("another tool started a second walk of the heap; try again");
	field_enter_array(event, "Values");
	for (uint32_t left = event->elements_left; left && !event->c.failed; left--)
		TRY(read_item(walk, &event->c));
	return NULL;
}

// Its start and its end may come from two threads, and so in either order.
static struct heap_collection *collection_numbered(struct heap_walk *walk, uint32_t number)
{
	array_for_each(collection, &walk->collections)
		if (collection->number == number)
			return collection;
	struct heap_collection *added = array_add(&walk->collections);
	added->number = number;
	return added;
}

static void read_collection(struct heap_walk *walk, struct field_reader *event, uint64_t time_ns,
			    bool ends)
{
	const uint32_t oldest_generation = 2;
	uint32_t number = (uint32_t)field_read(event, "Count").integer;
	uint64_t generation = field_read(event, "Depth").integer;
	if (generation < oldest_generation || walk->collections.count >= MAX_COLLECTIONS)
		return;
	struct heap_collection *collection = collection_numbered(walk, number);
	*(ends ? &collection->end_ns : &collection->start_ns) = time_ns;
}

static struct error *read_event(struct heap_walk *walk, const struct record *record,
				struct field_reader *event)
{
	uint32_t id = record->schema->type.id;
	switch (id) {
	case CLR_GC_START:
	case CLR_GC_END:
		read_collection(walk, event, record->time_ns, id == CLR_GC_END);
		return NULL;
	case CLR_HEAP_TYPES:
	case CLR_HEAP_STATICS:
		for (field_enter_array(event, "Values"); field_next_element(event);)
			(id == CLR_HEAP_TYPES ? read_type : read_static)(walk, event);
		return NULL;
	case CLR_HEAP_ROOTS:
		return read_series(walk, event, HEAP_SERIES_ROOTS, read_root);
	case CLR_HEAP_DEPENDENTS:
		return read_series(walk, event, HEAP_SERIES_DEPENDENTS, read_dependent);
	case CLR_HEAP_OBJECTS:
		walk->walked_at_ns = record->time_ns;
		return read_series(walk, event, HEAP_SERIES_OBJECTS, read_object);
	case CLR_HEAP_REFERENCES:
		return read_series(walk, event, HEAP_SERIES_REFERENCES, read_reference);
	default:
		return NULL;
	}
}

static void read_module(struct heap_walk *walk, struct field_reader *event)
{
	uint64_t id = field_read(event, "ModuleID").integer;
	struct span path = take_text(walk, event, "ModuleILPath");
	struct field_reader newer = *event; // An old version of the event ends here.
	heap_types_set_module(&walk->types, id, path,
			      field_read(&newer, "ManagedPdbSignature").bytes);
}

static const char *exceeded_limit(const struct heap_walk *walk)
{
	if (walk->graph.object_count + walk->root_count > HEAP_MAX_OBJECTS ||
	    walk->graph.runs.count > HEAP_MAX_PAGES)
		return "objects";
	if (walk->graph.reference_count > HEAP_MAX_REFERENCES)
		return "references";
	if (walk->types.list.count > HEAP_MAX_TYPES || walk->text_bytes > HEAP_MAX_TEXT_BYTES)
		return "types";
	return NULL;
}

static struct error *write_record(void *state, const struct record *record)
{
	struct heap_walk *walk = state;
	struct field_reader event = event_fields(record, walk->trace->pointer_size);
	uint32_t id = record->schema->type.id;
	if (record_kind(record) == RECORD_CLR)
		TRY(read_event(walk, record, &event));
	else if (record_kind(record) == RECORD_CLR_RUNDOWN && id == RUNDOWN_MODULE_AT_END)
		read_module(walk, &event);
	if (event.c.failed)
		return error_new("the runtime's event %u is cut short at byte %zu", id,
				 event.c.offset);
	const char *limit = exceeded_limit(walk);
	return limit ? error_new("the heap has more %s than a .gcdump file holds", limit) : NULL;
}

const struct analysis heap_analysis = {
	.name = "heap",
	.kinds = BIT(RECORD_CLR) | BIT(RECORD_CLR_RUNDOWN),
	.create = create,
	.write = write_record,
	.destroy = destroy,
};

static const struct heap_collection *walking_collection(const struct heap_walk *walk)
{
	const struct heap_collection *found = NULL;
	// A background collection may enclose it, and has the lower number.
	array_for_each(collection, &walk->collections)
		if (collection->start_ns && collection->start_ns <= walk->walked_at_ns &&
		    walk->walked_at_ns <= collection->end_ns &&
		    (!found || collection->number > found->number))
			found = collection;
	return found;
}

static struct error *check_names(const struct heap_types *types)
{
	size_t unnamed = 0;
	array_for_each(type, &types->list)
		unnamed += type->count && !type->name;
	if (!unnamed)
		return NULL;
	return error_new(
		"the runtime withheld the names of %zu types, which it has already sent to "
		"a session that has the Type keyword (0x80000); stop that session first",
		unnamed);
}

struct error *heap_walk_check(const struct heap_walk *walk, uint64_t *pause_ns)
{
	if (!walk->graph.object_count)
		return error_new("the runtime did not walk its heap; it may be starting or ending");
	const struct heap_collection *collection = walking_collection(walk);
	if (!collection)
		return error_new("the collection that walked the heap was not seen to end");
	if (walk->promised_references != walk->graph.reference_count)
		return error_new("the objects have %" PRIu64 " references, but %" PRIu64 " came",
				 walk->promised_references, walk->graph.reference_count);
	*pause_ns = collection->end_ns - collection->start_ns;
	return check_names(&walk->types);
}
