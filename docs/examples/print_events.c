// Prints the events of a trace, with the names of their stacks.
//	cc print_events.c $(pkg-config --cflags --libs nettrace) -o print_events
//	./print_events app.nettrace [key.txt]
#include <inttypes.h>
#include <nettrace/nettrace.h>
#include <stdio.h>

static const char *or_unknown(const char *text)
{
	return text ? text : "?";
}

static void print_record(struct nettrace_trace *trace, const struct nettrace_record *record)
{
	printf("%.6f %s %" PRIu32 "/%" PRIu32 " %s/%s %s\n", (double)record->offset_ns / 1e9,
	       or_unknown(nettrace_process_name(trace)), record->pid, record->tid, record->provider,
	       record->name, or_unknown(nettrace_fields_json(trace)));
	for (size_t i = 0; i < record->frame_count; i++)
		printf("\t%" PRIx64 " %s!%s\n", record->frames[i],
		       or_unknown(nettrace_frame_module(trace, i)),
		       or_unknown(nettrace_frame_name(trace, i)));
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: print_events TRACE [IDENTITY]\n", stderr);
		return 2;
	}
	struct nettrace_trace *trace;
	enum nettrace_status status = nettrace_open(argv[1], argc > 2 ? argv[2] : NULL, &trace);
	while (status == NETTRACE_OK) {
		const struct nettrace_record *record;
		status = nettrace_next(trace, &record);
		if (status == NETTRACE_OK && !record->declaration)
			print_record(trace, record);
	}
	if (status != NETTRACE_DONE)
		fprintf(stderr, "%s: %s\n", argv[1], nettrace_message(trace));
	nettrace_close(trace);
	return status != NETTRACE_DONE;
}
