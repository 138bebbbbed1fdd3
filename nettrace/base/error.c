#include "nettrace/base/error.h"

#include <stdarg.h>
#include <string.h>

static struct error no_memory = { .code = ENOMEM, .message = "out of memory" };

static struct error *error_create(enum error_kind kind, int code, const char *cause,
				  const char *format, va_list arguments)
{
	char *context;
	if (vasprintf(&context, format, arguments) < 0)
		return &no_memory;
	size_t size = strlen(context) + (cause ? strlen(cause) + 2 : 0) + 1;
	struct error *err = malloc(sizeof(*err) + size);
	if (err) {
		*err = (struct error){ .kind = kind, .code = code, .message = (char *)(err + 1) };
		snprintf(err->message, size, "%s%s%s", context, cause ? ": " : "", cause ?: "");
	}
	free(context);
	return err ?: &no_memory;
}

#define CREATE_FROM_ARGUMENTS(kind, code, cause)                                            \
	({                                                                                  \
		va_list arguments;                                                          \
		va_start(arguments, format);                                                \
		struct error *created = error_create(kind, code, cause, format, arguments); \
		va_end(arguments);                                                          \
		created;                                                                    \
	})

struct error *error_new(const char *format, ...)
{
	return CREATE_FROM_ARGUMENTS(ERROR_FAILED, 0, NULL);
}

struct error *error_usage(const char *format, ...)
{
	return CREATE_FROM_ARGUMENTS(ERROR_USAGE, 0, NULL);
}

struct error *error_damaged(const char *format, ...)
{
	return CREATE_FROM_ARGUMENTS(ERROR_DAMAGED, 0, NULL);
}

struct error *error_from_errno(int code, const char *format, ...)
{
	char text[128];
	return CREATE_FROM_ARGUMENTS(ERROR_FAILED, code, strerror_r(code, text, sizeof(text)));
}

struct error *error_no_memory(void)
{
	return &no_memory;
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	if (!cause)
		return NULL;
	struct error *err = CREATE_FROM_ARGUMENTS(cause->kind, cause->code, cause->message);
	error_free(cause);
	return err;
}

struct error *error_first(struct error *first, struct error *second)
{
	if (!first)
		return second;
	error_free(second);
	return first;
}

void error_free(struct error *err)
{
	if (err != &no_memory)
		free(err);
}
