#include "nettrace/labels.h"

#include "nettrace/blocks.h"

static void read_value(struct cursor *list, struct nettrace_label *label)
{
	switch (label->kind) {
	case NETTRACE_LABEL_ACTIVITY_ID:
	case NETTRACE_LABEL_RELATED_ACTIVITY_ID:
	case NETTRACE_LABEL_TRACE_ID:
		label->bytes = cursor_span(list, NETTRACE_GUID_SIZE);
		break;
	case NETTRACE_LABEL_SPAN_ID:
	case NETTRACE_LABEL_KEYWORDS:
		label->number = cursor_le64(list);
		break;
	case NETTRACE_LABEL_STRING:
		label->key = cursor_string(list);
		label->bytes = cursor_string(list);
		break;
	case NETTRACE_LABEL_INTEGER:
		label->key = cursor_string(list);
		label->number = cursor_varuint(list);
		label->number = label->number >> 1 ^ -(label->number & 1);
		break;
	case NETTRACE_LABEL_OPCODE:
	case NETTRACE_LABEL_LEVEL:
	case NETTRACE_LABEL_VERSION:
		label->number = cursor_u8(list);
		break;
	default:
		list->failed = true;
	}
}

bool nettrace_label_next(struct cursor *list, struct nettrace_label *label)
{
	if (!cursor_left(list))
		return false;
	uint8_t kind = cursor_u8(list);
	*label = (struct nettrace_label){ .kind = kind & ~NETTRACE_LABEL_LAST,
					  .last = kind & NETTRACE_LABEL_LAST };
	read_value(list, label);
	return !list->failed;
}

struct span nettrace_activity_labels(uint8_t storage[NETTRACE_ACTIVITY_LABELS_SIZE],
				     const uint8_t *activity, const uint8_t *related)
{
	static const uint8_t zeros[NETTRACE_GUID_SIZE];
	const uint8_t *ids[] = { activity, related };
	size_t size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		if (!ids[i] || memcmp(ids[i], zeros, sizeof(zeros)) == 0)
			continue;
		storage[size] = NETTRACE_LABEL_ACTIVITY_ID + i;
		memcpy(storage + size + 1, ids[i], NETTRACE_GUID_SIZE);
		size += 1 + NETTRACE_GUID_SIZE;
	}
	if (size)
		storage[size - 1 - NETTRACE_GUID_SIZE] |= NETTRACE_LABEL_LAST;
	return (struct span){ storage, size };
}

void nettrace_labels_override(struct span labels, struct nettrace_type *type)
{
	struct cursor list = cursor_of(labels.data, labels.size);
	for (struct nettrace_label label; nettrace_label_next(&list, &label);) {
		if (label.kind == NETTRACE_LABEL_OPCODE)
			type->opcode = (uint8_t)label.number;
		else if (label.kind == NETTRACE_LABEL_KEYWORDS)
			type->keywords = label.number;
		else if (label.kind == NETTRACE_LABEL_LEVEL)
			type->level = (uint8_t)label.number;
		else if (label.kind == NETTRACE_LABEL_VERSION)
			type->version = (uint8_t)label.number;
	}
}
