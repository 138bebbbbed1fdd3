#include "nettrace/header.h"

#include <time.h>

#include "nettrace/blocks.h"

#define MAX_PAIRS 1024
#define KEY_PID "ProcessId"
#define KEY_CPU_COUNT "HardwareThreadCount"
#define KEY_SAMPLE_PERIOD "ExpectedCPUSamplingRate"

const char *nettrace_header_value(const struct nettrace_header *header, const char *key)
{
	return nettrace_pairs_find(header->pairs, header->pair_count, key);
}

static uint64_t read_system_time(struct cursor *c)
{
	struct tm time = { .tm_year = cursor_le16(c) - 1900 };
	time.tm_mon = cursor_le16(c) - 1;
	time.tm_wday = cursor_le16(c);
	time.tm_mday = cursor_le16(c);
	time.tm_hour = cursor_le16(c);
	time.tm_min = cursor_le16(c);
	time.tm_sec = cursor_le16(c);
	uint64_t milliseconds = cursor_le16(c);
	time_t seconds = timegm(&time);
	return seconds < 0 ? 0 : (uint64_t)seconds * NS_PER_S + milliseconds * NS_PER_MS;
}

static void append_system_time(struct buffer *out, uint64_t unix_ns)
{
	struct tm time;
	gmtime_r(&(time_t){ (time_t)(unix_ns / NS_PER_S) }, &time);
	int parts[] = { time.tm_year + 1900, time.tm_mon + 1, time.tm_wday, time.tm_mday,
			time.tm_hour,	     time.tm_min,     time.tm_sec };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		buffer_le16(out, (uint16_t)parts[i]);
	buffer_le16(out, (uint16_t)(unix_ns % NS_PER_S / NS_PER_MS));
}

static uint32_t number_at(const struct nettrace_header *header, const char *key)
{
	const char *value = nettrace_header_value(header, key);
	return value ? (uint32_t)strtoul(value, NULL, 10) : 0;
}

static void read_pairs(struct cursor *c, struct pool *pool, struct nettrace_header *header)
{
	uint32_t count = cursor_le32(c);
	struct nettrace_pair *pairs =
		count <= MAX_PAIRS ? pool_array(pool, count, sizeof(*pairs)) : NULL;
	if (!pairs) {
		c->failed = true;
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		pairs[i].key = pool_text(pool, cursor_string(c));
		pairs[i].value = pool_text(pool, cursor_string(c));
	}
	header->pairs = pairs;
	header->pair_count = count;
	header->pid = number_at(header, KEY_PID);
	header->cpu_count = number_at(header, KEY_CPU_COUNT);
	header->sample_period_ns = number_at(header, KEY_SAMPLE_PERIOD);
}

struct error *trace_block_parse(struct span bytes, struct pool *pool,
				struct nettrace_header *header)
{
	struct cursor c = cursor_of(bytes.data, bytes.size);
	header->sync_unix_ns = read_system_time(&c);
	header->sync_ticks = cursor_le64(&c);
	header->ticks_per_second = cursor_le64(&c);
	header->pointer_size = cursor_le32(&c);
	if (header->version >= 6) {
		read_pairs(&c, pool, header);
	} else {
		header->pid = cursor_le32(&c);
		header->cpu_count = cursor_le32(&c);
		header->sample_period_ns = cursor_le32(&c);
	}
	if (pool->failed)
		return error_no_memory();
	if (c.failed)
		return error_damaged("the trace's header is malformed");
	if (!header->ticks_per_second || (header->pointer_size != 4 && header->pointer_size != 8))
		return error_damaged("the trace's header has no usable tick rate or pointer size");
	return NULL;
}

static uint32_t append_number(struct buffer *pairs, const char *key, uint32_t number)
{
	if (!number)
		return 0;
	char text[16];
	snprintf(text, sizeof(text), "%u", number);
	buffer_string(pairs, key);
	buffer_string(pairs, text);
	return 1;
}

void trace_block_append(struct buffer *out, const struct nettrace_header *header)
{
	scoped_buffer struct buffer pairs = { 0 };
	buffer_string(&pairs, LAYOUT_KEY);
	buffer_string(&pairs, LAYOUT_VERSION);
	uint32_t count = 1 + header->pair_count;
	count += append_number(&pairs, KEY_PID, header->pid);
	count += append_number(&pairs, KEY_CPU_COUNT, header->cpu_count);
	count += append_number(&pairs, KEY_SAMPLE_PERIOD, header->sample_period_ns);
	for (size_t i = 0; i < header->pair_count; i++) {
		buffer_string(&pairs, header->pairs[i].key);
		buffer_string(&pairs, header->pairs[i].value);
	}
	append_system_time(out, header->sync_unix_ns);
	buffer_le64(out, header->sync_ticks);
	buffer_le64(out, header->ticks_per_second);
	buffer_le32(out, header->pointer_size);
	buffer_le32(out, count);
	buffer_append(out, pairs.data, pairs.size);
	out->failed |= pairs.failed;
}
