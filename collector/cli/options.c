#include "collector/cli/command.h"

#include "collector/base/memory.h"

// getopt_long wants one table, so an option's `val` there is its index plus this.
#define FIRST_INDEX 1000

struct option_table {
	ARRAY(struct option) options;
	ARRAY(struct owner {
		const struct option_group *group;
		const struct option *option;
	})
	owners;
	struct buffer letters;
};

static void table_deinit(struct option_table *table)
{
	array_deinit(&table->options);
	array_deinit(&table->owners);
	buffer_deinit(&table->letters);
}

static void table_add(struct option_table *table, const struct option_group *group)
{
	for (const struct option *option = group->options; option->name; option++) {
		struct option *entry = array_add(&table->options);
		*entry = *option;
		entry->val = FIRST_INDEX + (int)table->owners.count;
		*array_add(&table->owners) = (struct owner){ group, option };
		if (option->val < 128)
			buffer_printf(&table->letters, "%c%s", option->val,
				      option->has_arg ? ":" : "");
	}
}

static const struct owner *find_owner(const struct option_table *table, int found)
{
	if (found >= FIRST_INDEX)
		return &table->owners.items[found - FIRST_INDEX];
	array_for_each(owner, &table->owners)
		if (owner->option->val == found)
			return owner;
	return NULL;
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
	const struct owner *owner = find_owner(table, found);
	if (!owner || is_abbreviated(word, owner->option->name))
		return error_usage("unknown option '%s'; see `braid %s --help`", word,
				   command_name);
	return error_wrap(owner->group->handle(owner->group->context, owner->option->val, optarg),
			  "--%s", owner->option->name);
}

struct error *options_parse(int argc, char **argv, const struct option_group *groups,
			    size_t group_count, char ***command)
{
	scoped(table_deinit) struct option_table table = { 0 };
	buffer_puts(&table.letters, "-:");
	for (size_t i = 0; i < group_count; i++)
		table_add(&table, &groups[i]);
	array_add(&table.options);

	optind = 0;
	opterr = 0;
	for (;;) {
		const char *word = argv[optind ?: 1];
		int found = getopt_long(argc, argv, buffer_text(&table.letters),
					table.options.items, NULL);
		if (found == -1)
			break;
		if (found == OPTION_OPERAND)
			TRY(groups->handle(groups->context, OPTION_OPERAND, optarg));
		else
			TRY(handle_option(&table, found, word, argv[0]));
	}
	if (command) {
		*command = optind < argc ? argv + optind : NULL;
		return NULL;
	}
	for (int i = optind; i < argc; i++)
		TRY(groups->handle(groups->context, OPTION_OPERAND, argv[i]));
	return NULL;
}
