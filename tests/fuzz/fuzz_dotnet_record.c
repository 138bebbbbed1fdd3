// A .NET runtime's user_events record, with the metadata inside it.
#include "nettrace/base/utf.h"
#include "nettrace/labels.h"
#include "nettrace/metadata.h"
#include "tests/fuzz/seeds.h"
#include "userevents/dotnet_record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct dotnet_record record;
	if (!dotnet_record_parse((struct span){ data, size }, &record))
		return 0;
	scoped_buffer struct buffer copy = { 0 };
	buffer_append(&copy, record.payload.data, record.payload.size);
	uint8_t labels[NETTRACE_ACTIVITY_LABELS_SIZE];
	nettrace_activity_labels(labels, record.activity_id, record.related_activity_id);
	scoped_free struct nettrace_type *type = NULL;
	error_free(nettrace_parse_v5_metadata(record.metadata, &type));
	return 0;
}

void fuzz_make_seeds(void)
{
	static const uint8_t zeros[32];
	scoped_buffer struct buffer metadata = { 0 };
	utf8_to_utf16(&metadata, span_of("Shop"));
	buffer_append(&metadata, zeros, 28);

	scoped_buffer struct buffer raw = { 0 };
	uint16_t extension_size = (uint16_t)(5 + metadata.size + 17);
	buffer_append(&raw, zeros, 8);
	buffer_u8(&raw, 1);
	buffer_le16(&raw, 7);
	buffer_le32(&raw, 4 | (uint32_t)extension_size << 16);
	buffer_le32(&raw, extension_size | 8u << 16);
	buffer_u8(&raw, 1);
	buffer_le32(&raw, (uint32_t)metadata.size);
	buffer_append(&raw, metadata.data, metadata.size);
	buffer_u8(&raw, 2);
	buffer_append(&raw, zeros, 16 + 8);
	fuzz_seed(raw.data, raw.size);
}
