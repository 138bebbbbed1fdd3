#include "userevents/dotnet_record.h"

#define FORMAT_VERSION 1
#define COMMON_FIELDS_SIZE 8
#define GUID_SIZE 16

enum extension_label {
	LABEL_METADATA = 1,
	LABEL_ACTIVITY_ID,
	LABEL_RELATED_ACTIVITY_ID
};

// A __rel_loc word: an offset from its own end, and a length.
static struct cursor take_located(struct cursor *fields)
{
	size_t offset = cursor_le16(fields), size = cursor_le16(fields);
	struct cursor rest = *fields;
	cursor_take(&rest, offset);
	return cursor_sub(&rest, size);
}

static bool parse_extension(struct cursor extension, struct dotnet_record *record)
{
	while (cursor_left(&extension)) {
		switch (cursor_u8(&extension)) {
		case LABEL_METADATA:
			record->metadata = cursor_span(&extension, cursor_le32(&extension));
			break;
		case LABEL_ACTIVITY_ID:
			record->activity_id = cursor_take(&extension, GUID_SIZE);
			break;
		case LABEL_RELATED_ACTIVITY_ID:
			record->related_activity_id = cursor_take(&extension, GUID_SIZE);
			break;
		default:
			return true; // A later runtime's, whose size cannot be known.
		}
	}
	return !extension.failed;
}

bool dotnet_record_parse(struct span raw, struct dotnet_record *record)
{
	struct cursor fields = cursor_of(raw.data, raw.size);
	*record = (struct dotnet_record){ .tracepoint_id = cursor_le16(&fields) };
	cursor_seek(&fields, COMMON_FIELDS_SIZE);
	unsigned version = cursor_u8(&fields);
	record->event_id = cursor_le16(&fields);
	struct cursor extension = take_located(&fields);
	struct cursor payload = take_located(&fields);
	record->payload = (struct span){ payload.data, payload.size };
	return version == FORMAT_VERSION && !payload.failed && parse_extension(extension, record);
}
