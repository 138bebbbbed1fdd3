// Puts a page together from files that are built into the program.
#pragma once

#include "collector/output/stream.h"

// Names are from this folder. scripts/make/html.mk makes the users depend on the files.
#define INCLUDE(name) ".incbin \"collector/output/html/" name "\"\n"
#define EMBED(symbol, files)                                                          \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
	extern const char symbol[] __attribute__((visibility("hidden")))

// The markup has the placeholders "/* style */", "/* data */" and "/* script */". The caller puts
// the data between these two calls, and passes on what the first returns.
const char *html_begin(struct output_stream *page, const char *markup, const char *style);
struct error *html_finish(struct output_stream *page, const char *rest, const char *script);
