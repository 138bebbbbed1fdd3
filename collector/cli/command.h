// One command of the program. Each is a file that defines its `struct command` with COMMAND().
#pragma once

#include "nettrace/base/error.h"

struct command {
	const char *name;
	const char *summary; // One line, for `braid --help`.
	const char *help; // Usage, options and examples.
	// argv[0] is the command's name. An error is printed and decides the exit code, unless the
	// command has set one.
	struct error *(*run)(int argc, char **argv, int *exit_code);
};

// A name, a summary and a help, with a NUL after each. The man pages and completions are made from
// this section of the linked program, so a cross build need not run it. scripts/manual/help_text.py
// says how a help must be laid out.
#define HELP_ENTRY(identifier, name, summary, help)                                   \
	__attribute__((used, section("braid_help"))) static const char identifier[] = \
		name "\0" summary "\0" help

// The linker gathers the commands, and main lists them by name.
#define COMMAND(identifier, ...) COMMAND_NAMED(identifier, #identifier, __VA_ARGS__)
#define COMMAND_NAMED(identifier, word, function, line, text)                        \
	HELP_ENTRY(identifier##_help, word, line, text);                             \
	static const struct command identifier##_command = {                         \
		.name = identifier##_help,                                           \
		.summary = identifier##_help + sizeof(word),                         \
		.help = identifier##_help + sizeof(word) + sizeof(line),             \
		.run = (function),                                                   \
	};                                                                           \
	__attribute__((used, section("braid_commands"))) static const struct command \
		*const identifier##_entry = &identifier##_command

// A row of a table of options. It sets one of the members from `flag` to `read`, which says what
// the value is and where it goes.
struct command_option {
	const char *name; // Without the dashes, or OPERANDS. NULL in the last row.
	char letter; // Of the short form, or 0.

	bool *flag; // Takes no value.
	const char **text; // The last one counts.
	const char **once; // Text that is not empty, and may not be repeated.
	void *texts; // An ARRAY(const char *) to add to.
	void *ids; // An ARRAY(uint32_t) to add a number to.
	uint64_t *u64, *bytes, *ns;
	uint32_t *u32;
	unsigned *choice; // The index in `names`.
	bool *toggle; // Its `names` alternate between false and true.
	struct error *(*read)(void *context, const char *value);

	void *context;
	uint64_t min, max; // Of a number; `min` also of a duration.
	const char *const *names; // Ends with NULL. Case is ignored.
	const char *if_empty; // The error for an empty `text` or a duration of 0, if it is one.
	// Gets the name if it has none yet. In the last row, that of any option of the table.
	const char **given;
	const struct command_option *more; // In the last row: a further table.
};

// The row for words that are no option. One table must have it; a later one's takes its place.
#define OPERANDS ""

// The words after "--" are left in *command, or NULL if there are none; with no `command` they are
// operands. Errors in a value get the option's name.
struct error *options_parse(int argc, char **argv, const struct command_option *options,
			    char ***command);
struct error *option_store(const struct command_option *option, const char *value);
