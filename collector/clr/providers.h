// Provider strings, keyword names and profiles, as users of dotnet-trace know them.
// Whatever is added to a list is joined with what it has. Failures are ERROR_USAGE.
#pragma once

#include "collector/record/config.h"
#include "nettrace/base/error.h"

#define CLR_COMMON_KEYWORDS UINT64_C(0x100003801d) // Those of the profile dotnet-common.
#define PROVIDER_DEFAULT_LEVEL 4

// "Name[:keywords[:level[:k=v;k=v]]][,...]"
struct error *providers_parse(struct provider_list *list, const char *text);
// "gc+jit", at a level such as "4" or "Verbose"; NULL is the default level.
struct error *providers_add_clr_events(struct provider_list *list, const char *names,
				       const char *level);
// "PROVIDER=1,2" for a provider that is in the list. With both kinds of list, what is allowed and
// not denied remains.
struct error *providers_filter_ids(struct provider_list *list, const char *text, bool allow);
// "dotnet-common,sched": adds providers, and turns on the kernel's parts.
struct error *presets_apply(struct recording_config *config, const char *names);
struct preset_words {
	const char *name, *summary;
};
struct preset_words preset_at(size_t index); // All NULL beyond the last.

// `arguments` may be NULL. The result holds until the list next changes.
struct provider *providers_add(struct provider_list *list, const char *name, uint64_t keywords,
			       uint32_t level, const char *arguments);
// Adds all of a provider. One that is for requests yields its arguments and ids to one that is not.
void providers_join(struct provider_list *list, const struct provider *provider);
void providers_remove(struct provider_list *list, const char *name);
struct provider *providers_find(const struct provider_list *list, const char *name); // Any case.
void providers_copy(struct provider_list *to, const struct provider_list *from); // To an empty one.
void providers_deinit(struct provider_list *list);
bool provider_allows_id(const struct provider *provider, uint32_t id);
