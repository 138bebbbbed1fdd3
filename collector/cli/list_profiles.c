// braid list-profiles: what --profile takes.
#include <inttypes.h>

#include "collector/base/text.h"
#include "collector/cli/command.h"
#include "collector/clr/providers.h"

static bool is_listed(const char *list, const char *name)
{
	return strstr(text_format(",%s,", list).text, text_format(",%s,", name).text);
}

static struct error *print_preset(struct preset_words preset)
{
	struct recording_config config;
	recording_config_init(&config);
	TRY(presets_apply(&config, preset.name));
	printf("%s%s\n    %s\n", preset.name,
	       is_listed(DEFAULT_PRESETS, preset.name)	? " (default)"
	       : is_listed(REPORT_PRESETS, preset.name) ? " (default of `braid report`)"
							: "",
	       preset.summary);
	array_for_each(provider, &config.providers)
		printf("    %s:0x%" PRIX64 ":%u\n", provider->name, provider->keywords,
		       provider->level);
	providers_deinit(&config.providers);
	return NULL;
}

static struct error *run(int argc, char **argv, int *exit_code)
{
	if (argc > 1)
		return error_usage("unexpected word '%s'; list-profiles takes none", argv[1]);
	for (size_t i = 0; preset_at(i).name; i++)
		TRY(print_preset(preset_at(i)));
	return NULL;
}

// clang-format off
COMMAND_NAMED(list_profiles, "list-profiles", run, "List what --profile can record",
	"Usage: braid list-profiles\n"
	"\n"
	"Lists the profiles, with the providers that each turns on. `--profile A,B` takes the\n"
	"place of a command's default ones, and `--profile +A` adds to them.\n");
// clang-format on
