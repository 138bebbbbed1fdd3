#include "collector/platform/process_name.h"

#include <ctype.h>

#include "collector/base/memory.h"
#include "collector/model/command_line.h"
#include "collector/platform/files/procfs_target.h"

static struct span next_file_name(struct cursor *arguments)
{
	struct span name = { 0 };
	for (uint8_t byte; cursor_left(arguments) && (byte = cursor_u8(arguments));) {
		if (byte == '/' || !name.data)
			name = (struct span){ arguments->data + arguments->offset - (byte != '/'),
					      0 };
		name.size += byte != '/';
	}
	return name;
}

bool process_name_matches(const char *wanted, const char *kernel_name, struct span arguments)
{
	struct cursor c = cursor_of(arguments.data, arguments.size);
	struct span program = next_file_name(&c);
	if (strcmp(wanted, kernel_name) == 0 || (program.size && span_equals(program, wanted)))
		return true;
	while (span_equals(program, "dotnet") && cursor_left(&c)) {
		struct span file = next_file_name(&c);
		struct span stem = { file.data, sub_or_zero(file.size, strlen(ASSEMBLY_ENDING)) };
		if (stem.size && span_ends_with(file, ASSEMBLY_ENDING))
			return span_equals(file, wanted) || span_equals(stem, wanted);
	}
	return false;
}

static void to_lower(uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)tolower(bytes[i]);
}

static bool has_name(uint32_t pid, const char *wanted, bool lowered)
{
	scoped_buffer struct buffer name = { 0 };
	scoped_buffer struct buffer arguments = { 0 };
	if (!procfs_read(&name, "/proc/%u/comm", pid) || !name.size ||
	    !procfs_arguments(pid, &arguments))
		return false;
	name.size--; // The newline.
	if (lowered) {
		to_lower(name.data, name.size);
		to_lower(arguments.data, arguments.size);
	}
	return process_name_matches(wanted, buffer_text(&name), buffer_span(&arguments));
}

bool process_has_name(uint32_t pid, const char *wanted)
{
	return has_name(pid, wanted, false);
}

bool process_has_name_in_any_case(uint32_t pid, const char *wanted)
{
	scoped_free char *lowered = must_strdup(wanted);
	to_lower((uint8_t *)lowered, strlen(lowered));
	return has_name(pid, lowered, true);
}
