// Real programs for arm64, as scripts/artifact has them.
#pragma once

#include "collector/base/memory.h"

// The first line that a shell command prints, to be freed with free().
static inline char *line_from(const char *command)
{
	char line[1024] = "";
	FILE *output = popen(command, "r"); // NOLINT(cert-env33-c)
	if (!output || !fgets(line, sizeof(line), output) || pclose(output))
		abort();
	return must_format("%.*s", (int)strcspn(line, "\n"), line);
}

static inline char *arm64_runtime_file(int major, const char *name)
{
	scoped_free char *command = must_format(
		"ls \"$(scripts/artifact arm64-dotnet)\"/dotnet%d/shared/*NETCore*/*/%s", major,
		name);
	return line_from(command);
}

static inline char *arm64_library(const char *name)
{
	scoped_free char *command =
		must_format("ls \"$(scripts/artifact arm64-root)\"/lib/aarch64-linux-gnu/%s", name);
	return line_from(command);
}
