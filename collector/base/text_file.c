#include "collector/base/text_file.h"

#include "collector/base/memory.h"
#include "collector/base/text.h"
#include "nettrace/base/utf.h"

struct error *text_file_read(const char *what, const char *path, size_t max_size,
			     struct buffer *text)
{
	scoped_file FILE *file = fopen(path, "re");
	if (!file)
		return error_from_errno(errno, "opening %s%s", what, path);
	scoped_free uint8_t *bytes = must(calloc(max_size + 3, 1));
	size_t size = fread(bytes, 1, max_size + 1, file);
	if (ferror(file))
		return error_from_errno(errno, "reading %s%s", what, path);
	if (size > max_size)
		return error_new("%s%s is larger than %s", what, path, text_size(max_size).text);
	size_t mark = memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	if (memcmp(bytes, "\xff\xfe", 2) == 0)
		utf16_to_utf8(text, (struct span){ bytes + 2, size - 2 });
	else
		buffer_append(text, bytes + mark, size - mark);
	return text->failed ? error_no_memory() : NULL;
}
