#include "collector/source/kernel/types.h"

#include <bpf/btf.h>
#include <stdint.h>
#include <string.h>

static int64_t member_offset(const struct btf *types, uint32_t type_id, const char *name)
{
	const struct btf_type *type = btf__type_by_id(types, btf__resolve_type(types, type_id));
	for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		int64_t inner = member->name_off ? -1 : member_offset(types, member->type, name);
		if (inner >= 0 || strcmp(btf__name_by_offset(types, member->name_off), name) == 0)
			return btf_member_bit_offset(type, i) / 8 + (inner > 0 ? inner : 0);
	}
	return -1;
}

// From Linux 6.2 to 6.14 the count lay in `pcpu_hot`.
struct preempt_count_place kernel_find_preempt_count(const struct btf *types)
{
	struct preempt_count_place found = { 0 };
	int id = btf__find_by_name_kind(types, ".data..percpu", BTF_KIND_DATASEC);
	const struct btf_type *section = id > 0 ? btf__type_by_id(types, (uint32_t)id) : NULL;
	int64_t queue = -1, count = -1;
	for (uint32_t i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *place = &btf_var_secinfos(section)[i];
		const struct btf_type *variable = btf__type_by_id(types, place->type);
		const char *name = btf__name_by_offset(types, variable->name_off);
		int64_t inner = strcmp(name, "pcpu_hot") == 0
					? member_offset(types, variable->type, "preempt_count")
					: -1;
		if (strcmp(name, "runqueues") == 0) {
			queue = place->offset;
		} else if (strcmp(name, "__preempt_count") == 0) {
			count = place->offset;
			found.wide = place->size == sizeof(uint64_t);
		} else if (inner >= 0) {
			count = place->offset + inner;
		}
	}
	found.offset = queue < 0 || count < 0 ? 0 : count - queue;
	return found;
}
