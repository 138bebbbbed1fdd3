#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/agent/config/changes.h"
#include "collector/agent/config/config.h"

#define ALL "targets: {all: true}\n"
#define RULE(when, actions) ALL "rules:\n- name: a\n  when: " when "\n  do: " actions "\n"

static void mistakes_are_refused_with_their_line(void **state)
{
	static const struct {
		const char *text, *complaint;
	} cases[] = {
		{ "", "line 1: the file is empty" },
		{ "rules: []", "line 1: name what to record" },
		{ ALL "\nouptut: {}", "line 3: unknown key 'ouptut'" },
		{ ALL "output:\n  max_size: 2GB!", "line 3: max_size: '2GB!' is not a size" },
		{ ALL "output: {max_size: 32}", "line 2: max_size: '32' is below" },
		{ ALL "output: {compress: maybe}", "line 2: compress: 'maybe' is not one of" },
		{ ALL "output: {recipients: [age1x]}", "line 2: recipients:" },
		{ ALL "flight_recorder: {window: 2 months}",
		  "line 2: window: '2 months' is not a time" },
		{ ALL "flight_recorder: {window: 0s}", "line 2: window: must be above 0" },
		{ ALL "flight_recorder: 5", "line 2: flight_recorder: expected keys" },
		{ ALL "http: {address: example.invalid:80}", "line 2: address:" },
		{ ALL "http: {address: ':'}", "line 2: address:" },
		{ ALL "http: {tls: {key_file: k}}", "line 2: tls: 'certificate_file' is missing" },
		{ ALL "upload: {endpoint: 'https://key:secret@s3'}", "line 2: endpoint: the URL" },
		{ ALL ALL, "line 2: 'targets' is given twice" },
		{ ALL "---\n" ALL, "line 2: the file must hold one document" },
		{ ALL "http:\n\taddress: x", "line 3: indent with spaces" },
		{ ALL "x: \xff", "line 2: invalid leading UTF-8" },
		{ ALL "rules: [[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]", "line 2: nested more than" },
		{ ALL "rules: &a [*a]", "line 2: rules: expected keys" },
		{ "targets: {all: true, cgroup: /x}", "line 1: targets: 'all' goes with neither" },
		{ RULE("{gc_pause: {longer_than: 100}}", "snapshot"),
		  "line 4: longer_than: '100' needs a unit" },
		{ RULE("{gc_pause: {longer_than: 1s, verdict: slow}}", "snapshot"),
		  "line 4: verdict: 'slow'" },
		{ RULE("{gc_paws: {}}", "snapshot"), "line 4: when: 'gc_paws' is not one of" },
		{ RULE("gc_pause", "snapshot"), "line 4: gc_pause: 'longer_than' is missing" },
		{ RULE("{counter: {name: x}}", "snapshot"), "line 4: counter: 'above' or 'below'" },
		{ RULE("{schedule: {every: 1m, for: 2m}}", "trace"),
		  "line 4: schedule: 'for' is longer" },
		{ RULE("{event: {provider: " PROVIDER_CLR ", name: x}}", "snapshot"),
		  "line 4: provider: give the keywords" },
		{ RULE("process_start", "[]"), "line 5: do: name an action" },
		{ "targets:\n  all:\xc2\xa0true\n  cgroup: /a",
		  "line 2: replace the no-break space" },
		{ "targets:\n  all:\xc2\xa0true", "line 2: targets: replace the no-break space" },
		{ ALL "http:\n  address: [::]:80", "line 3: put an IPv6 address in quotes" },
		{ ALL "upload: {endpoint: 'http://a', sts_endpoint: b}", "line 2: sts_endpoint:" },
		{ "```yaml\ntargets: {all: true}", "line 1: remove the ```" },
		{ "targets: {pods: {labels: {app:cart}}}",
		  "line 1: labels: 'app:cart' cannot name" },
		{ RULE("process_start", "trace"), "line 3: rules: the trace of 'a' needs 'for'" },
		{ RULE("process_start", "{enable: {profile: sched, for: 1s}}"),
		  "line 5: enable: only the runtime's" },
		{ RULE("process_start", "{snapshot: {after: 2m}}"),
		  "line 3: the snapshot of 'a' would not hold" },
		{ RULE("process_start", "coredump"), "line 3: the rule 'a' takes a coredump" },
		{ RULE("process_start", "snapshot") "- {name: a, when: process_start, do: gcdump}",
		  "line 6: rules: two rules" },
		{ ALL "rules: [{name: ../x}]", "line 2: name: '../x' must be" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct agent_config *config = NULL;
		struct error *err = config_parse(span_of(cases[i].text), &config);
		if (!err || err->kind != ERROR_USAGE ||
		    strncmp(err->message, cases[i].complaint, strlen(cases[i].complaint)) != 0)
			fail_msg("%s\ngave: %s", cases[i].text, err ? err->message : "no error");
		error_free(err);
	}
}

static void values_have_their_units_and_defaults(void **state)
{
	static const char text[] = "targets: {pods: {namespace: shop, labels: {app: cart}}}\n"
				   "http:\n"
				   "flight_recorder: {window: 1.5m, max_size: 1MiB, frequency: 0}\n"
				   "rules:\n"
				   "- name: a\n"
				   "  when: {schedule: {every: 6h, for: 5m}}\n"
				   "  do: [trace, {snapshot: {after: 2s}}]\n";
	struct agent_config *config = NULL;
	assert_null(config_parse(span_of(text), &config));
	assert_true(config->recording.target.all && config->only_pods && config->use_kubernetes);
	assert_string_equal(config->pods.labels.items[0].value, "cart");
	assert_string_equal(config->http.address, "127.0.0.1:52323");
	assert_int_equal(config->window_ns, 90 * NS_PER_S);
	assert_int_equal(config->ring_size, MIB);
	assert_false(config->recording.cpu_sampling || config->allow_memory_dumps);
	const struct rule *rule = &config->rules.items[0];
	assert_int_equal(rule->actions.items[0].duration_ns, 300 * NS_PER_S);
	assert_true(rule->actions.items[0].events.cpu_sampling);
	assert_int_equal(rule->actions.items[1].duration_ns, 2 * NS_PER_S);
	assert_int_equal(rule->limit.count, 0);
	config_release(config);
}

static void only_keys_that_need_a_restart_are_named_after_a_reload(void **state)
{
	static const struct {
		const char *before, *after, *named;
	} cases[] = {
		{ "", "flight_recorder: {window: 1m, max_size: 1MiB}\nmax_operations: 1", "" },
		{ "upload: {endpoint: 'http://a'}\noutput: {compress: on}", "output:", "" },
		{ "kubernetes:", "kubernetes: {events: no}\nrequests: {}", "" },
		{ "flight_recorder: {frequency: 1}", "flight_recorder: {window: 1m}",
		  "flight_recorder.frequency" },
		{ "output: {directory: a}", "output: {directory: b}\nhttp: {}",
		  "output.directory, http" },
		{ "", "kubernetes: {events: no}", "kubernetes" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct agent_config *configs[2];
		for (size_t k = 0; k < 2; k++) {
			scoped_free char *text = must_format("targets: {all: true}\n%s",
							     k ? cases[i].after : cases[i].before);
			assert_null(config_parse(span_of(text), &configs[k]));
		}
		scoped_buffer struct buffer keys = { 0 };
		config_append_fixed_changes(&keys, configs[0]->as_written, configs[1]->as_written);
		assert_string_equal(buffer_text(&keys), cases[i].named);
		config_release(configs[0]);
		config_release(configs[1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_keys_that_need_a_restart_are_named_after_a_reload),
		cmocka_unit_test(mistakes_are_refused_with_their_line),
		cmocka_unit_test(values_have_their_units_and_defaults),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
