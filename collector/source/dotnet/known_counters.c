#include "collector/source/dotnet/known_counters.h"

#include <ctype.h>
#include <xxhash.h>

#include "collector/record/fields.h"

#define MAX_KNOWN_COUNTERS 4096

static uint64_t key_of_counter(const char *provider, const char *name)
{
	scoped_free char *text = must_format("%s\\%s", provider, name);
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return XXH3_64bits(text, strlen(text));
}

void known_counters_add(struct runtime *runtime, const struct record *record)
{
	const struct nettrace_type *type = &record->schema->type;
	scoped_buffer struct buffer name = { 0 };
	fields_find_text(type, record->payload, "Name", &name);
	uint64_t key = key_of_counter(type->provider, buffer_text(&name));
	SCOPED_LOCK(&runtime->source->lock);
	if (runtime->known_counters.count < MAX_KNOWN_COUNTERS)
		must_put(&runtime->known_counters, key, runtime);
}

bool known_counters_has(void *context, const char *provider, const char *name)
{
	struct runtime *runtime = context;
	SCOPED_LOCK(&runtime->source->lock);
	return map_get(&runtime->known_counters, key_of_counter(provider, name));
}
