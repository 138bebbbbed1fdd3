// One command of the program. Each is a file that defines its `struct command` with COMMAND().
#pragma once

#include <getopt.h>

#include "nettrace/base/error.h"

struct command {
	const char *name;
	const char *summary; // One line, for `braid --help`.
	const char *help; // Usage, options and examples.
	// argv[0] is the command's name. An error is printed and decides the exit code, unless the
	// command has set one.
	struct error *(*run)(int argc, char **argv, int *exit_code);
};

// The linker gathers the commands, and main lists them by name.
#define COMMAND(identifier, ...)                                                                 \
	static const struct command identifier##_command = { .name = #identifier, __VA_ARGS__ }; \
	__attribute__((used, section("braid_commands"))) static const struct command             \
		*const identifier##_entry = &identifier##_command

// Receives each option by its `val` in the table, and each other word as OPTION_OPERAND.
typedef struct error *option_handler(void *context, int option, const char *value);
#define OPTION_OPERAND 1

// Options that belong together. A `val` below 128 is also the short option; others count from
// OPTION_LONG in each group.
struct option_group {
	const struct option *options; // Ends with a zeroed entry.
	option_handler *handle;
	void *context;
};
#define OPTION_LONG 256

// Operands go to the first group. The words after "--" are left in *command, or NULL if there are
// none; with no `command` they are operands. Errors of handlers get the option's name.
struct error *options_parse(int argc, char **argv, const struct option_group *groups,
			    size_t group_count, char ***command);
