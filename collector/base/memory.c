#include "collector/base/memory.h"

#include <stdarg.h>

_Thread_local jmp_buf *out_of_memory_escape;

void out_of_memory(void)
{
	if (out_of_memory_escape)
		longjmp(*out_of_memory_escape, 1);
	static const char message[] = "braid: out of memory; what was written so far is readable\n";
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(1);
}

char *must_strdup(const char *text)
{
	return must(strdup(text));
}

char *must_span_dup(struct span text)
{
	return must(strndup(text.data ? (const char *)text.data : "", text.size));
}

char *must_format(const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return must(length < 0 ? NULL : text);
}

void *array_grow(void *items, size_t *capacity, size_t item_size)
{
	*capacity = *capacity ? *capacity * 2 : 4;
	return must(reallocarray(items, *capacity, item_size));
}

void free_pointers(void *const *pointers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(pointers[i]);
}
