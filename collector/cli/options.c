#include "collector/cli/command.h"

#include <assert.h>
#include <getopt.h>
#include <strings.h>

#include "collector/base/memory.h"
#include "collector/base/text.h"

#define FOUND_OPERAND 1
// getopt_long wants one table, so an option's `val` there is its index plus this.
#define FIRST_INDEX 1000

struct row {
	const struct command_option *option, *last; // The last row of its table.
};

struct option_table {
	ARRAY(struct option) options;
	ARRAY(struct row) rows;
	const struct command_option *operands;
	struct buffer letters;
};

static struct error *store_number(const struct command_option *option, const char *value)
{
	uint64_t number;
	TRY(parse_number(value, option->min, option->max, &number));
	if (option->u64)
		*option->u64 = number;
	else
		*(option->u32 ?: array_add((struct id_list *)option->ids)) = (uint32_t)number;
	return NULL;
}

static struct error *store_duration(const struct command_option *option, const char *value)
{
	TRY(parse_duration(value, option->ns));
	if (*option->ns < option->min)
		return error_usage("must be at least %s", text_duration(option->min).text);
	return !*option->ns && option->if_empty ? error_usage("%s", option->if_empty) : NULL;
}

static struct error *store_choice(const struct command_option *option, const char *value)
{
	scoped_buffer struct buffer known = { 0 };
	for (unsigned i = 0; option->names[i]; i++) {
		if (strcasecmp(value, option->names[i]) != 0) {
			buffer_printf(&known, "%s%s", i ? ", " : "", option->names[i]);
			continue;
		}
		if (option->choice)
			*option->choice = i;
		else
			*option->toggle = i % 2;
		return NULL;
	}
	return error_usage("'%s' is not one of %s", value, buffer_text(&known));
}

struct error *option_store(const struct command_option *option, const char *value)
{
	if (option->read)
		return option->read(option->context, value);
	if (option->u64 || option->u32 || option->ids)
		return store_number(option, value);
	if (option->bytes)
		return parse_size(value, option->bytes);
	if (option->ns)
		return store_duration(option, value);
	if (option->names)
		return store_choice(option, value);
	if (option->flag) {
		*option->flag = true;
		return NULL;
	}
	if (option->texts) {
		*array_add((ARRAY(const char *) *)option->texts) = value;
		return NULL;
	}
	if (option->once && *option->once)
		return error_usage("may be given only once");
	*(option->once ?: option->text) = value;
	const char *if_empty = option->once ? "the value is empty" : option->if_empty;
	return !*value && if_empty ? error_usage("%s", if_empty) : NULL;
}

static void table_deinit(struct option_table *table)
{
	array_deinit(&table->options);
	array_deinit(&table->rows);
	buffer_deinit(&table->letters);
}

static void table_add(struct option_table *table, const struct command_option *options)
{
	const struct command_option *last = options;
	while (last->name)
		last++;
	for (const struct command_option *option = options; option < last; option++) {
		if (strcmp(option->name, OPERANDS) == 0) {
			table->operands = option;
			continue;
		}
		*array_add(&table->options) =
			(struct option){ option->name,
					 option->flag ? no_argument : required_argument, NULL,
					 FIRST_INDEX + (int)table->rows.count };
		*array_add(&table->rows) = (struct row){ option, last };
		if (option->letter)
			buffer_printf(&table->letters, "%c%s", option->letter,
				      option->flag ? "" : ":");
	}
	if (last->more)
		table_add(table, last->more);
}

static const struct row *find_row(const struct option_table *table, int found)
{
	if (found >= FIRST_INDEX)
		return &table->rows.items[found - FIRST_INDEX];
	return array_find(row, &table->rows, row->option->letter == found);
}

// getopt_long accepts any unambiguous prefix, which a later option could make ambiguous.
static bool is_abbreviated(const char *word, const char *name)
{
	return strncmp(word, "--", 2) == 0 && strcspn(word + 2, "=") != strlen(name);
}

static struct error *handle_option(const struct option_table *table, int found, const char *word,
				   const char *command_name)
{
	if (found == ':')
		return error_usage("%s needs a value", word);
	const struct row *row = find_row(table, found);
	if (!row || is_abbreviated(word, row->option->name))
		return error_usage("unknown option '%s'; see `braid %s --help`", word,
				   command_name);
	const struct command_option *option = row->option;
	if (option->given && !*option->given)
		*option->given = option->name;
	if (row->last->given && !*row->last->given)
		*row->last->given = option->name;
	return error_wrap(option_store(option, optarg), "--%s", option->name);
}

struct error *options_parse(int argc, char **argv, const struct command_option *options,
			    char ***command)
{
	scoped(table_deinit) struct option_table table = { 0 };
	buffer_puts(&table.letters, "-:");
	table_add(&table, options);
	assert(table.operands);
	array_add(&table.options);

	optind = 0;
	opterr = 0;
	for (;;) {
		const char *word = argv[optind ?: 1];
		int found = getopt_long(argc, argv, buffer_text(&table.letters),
					table.options.items, NULL);
		if (found == -1)
			break;
		if (found == FOUND_OPERAND)
			TRY(option_store(table.operands, optarg));
		else
			TRY(handle_option(&table, found, word, argv[0]));
	}
	if (command) {
		*command = optind < argc ? argv + optind : NULL;
		return NULL;
	}
	for (int i = optind; i < argc; i++)
		TRY(option_store(table.operands, argv[i]));
	return NULL;
}
