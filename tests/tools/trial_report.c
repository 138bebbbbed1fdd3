// trial_report TRACE: the JSON of `braid report`, with the trial of requests as its only analysis.
#include "collector/base/log.h"
#include "collector/output/report.h"
#include "collector/store/replay.h"
#include "tests/unit/request_trial.h"

const struct analysis *const analysis_table[] = { &trial_analysis, NULL };

int main(int argc, char **argv)
{
	struct replay *replay = NULL;
	struct error *err = replay_open(argv[argc - 1], &(struct replay_options){ 0 }, &replay);
	if (!err) {
		struct report_options options = { .title = "", .top = 100 };
		struct report *report = report_create(replay_trace(replay), &options);
		err = replay_run(replay, &report->sink);
		report_print_json(report, stdout);
		sink_destroy(&report->sink);
	}
	replay_close(replay);
	if (err)
		log_error(err);
	return err != NULL;
}
