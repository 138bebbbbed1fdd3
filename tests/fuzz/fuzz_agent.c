// What the agent reads from its operator, its clients and the cluster.
#include "collector/agent/api/parameters.h"
#include "collector/agent/config/changes.h"
#include "collector/agent/config/config.h"
#include "collector/http/json_tree.h"
#include "tests/fuzz/seeds.h"

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"targets: {pods: {namespace: shop, labels: {app: cart}}}\n"
		"http: {address: '[::1]:80', tls: {certificate_file: a, key_file: b}, timeout: "
		"1s}\n"
		"flight_recorder: {window: 2m, max_size: 32MiB, providers: 'A:1:4', session: "
		"stream}\n"
		"upload: {endpoint: 'https://s3', bucket: b}\n"
		"allow_memory_dumps: true\n"
		"rules:\n"
		"- {name: a, when: {gc_pause: {longer_than: 1ms, verdict: [blocked]}}, do: &d "
		"[gcdump]}\n"
		"- {name: b, when: {counter: {name: c, above: 1}}, do: *d, limit: {count: 1, per: "
		"1h}}\n"
		"- {name: c, when: {schedule: {every: 1h, for: 1m}}, do: [trace, {coredump: {type: "
		"mini}}]}\n"
		"- {name: d, when: {event: {provider: A, name: B}}, do: {disable: {profile: "
		"database}}}\n",
		"targets: {all: true}\nrules:\n"
		"- {name: a, when: {memory: {above: 90%, for: 1s}}, do: snapshot}\n"
		"- {name: b, when: {process_exit: {oom_killed: true, signal: [SEGV, 6]}}, do: "
		"snapshot}\n",
		"{\"providers\": [{\"name\": \"A\", \"keywords\": \"0xF\", \"eventLevel\": "
		"\"Error\", "
		"\"arguments\": {\"k\": \"v\"}, \"providerName\": \"A\", \"counterNames\": "
		"[\"c\"]}], "
		"\"bufferSizeInMB\": 4}",
		"{\"metadata\": {\"uid\": \"u\", \"name\": \"n\", \"labels\": {\"a\": \"b\"}}, "
		"\"status\": "
		"{\"containerStatuses\": [{\"name\": \"c\", \"containerID\": \"x://1\"}]}}",
		"/kubepods-pod00112233445566778899aabbccddeeff.slice/crio-0011.scope",
	};
	fuzz_seed_texts(seeds, ARRAY_SIZE(seeds));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = { data, size };
	struct agent_config *config = NULL;
	error_free(config_parse(bytes, &config));
	if (config) {
		scoped_buffer struct buffer keys = { 0 };
		config_append_fixed_changes(&keys, config->as_written, config->as_written);
		if (keys.size)
			abort();
	}
	config_release(config);

	struct action action = action_with_defaults(ACTION_TRACE);
	error_free(api_trace_body(bytes, &action));
	error_free(api_counters_body(bytes, &action));
	action_deinit(&action);

	scoped_free char *text = must_span_dup(bytes);
	scoped_json json_t *object = json_loads(text, JSON_ALLOW_NUL, NULL);
	scoped_pod struct pod *pod = NULL;
	struct pods *pods = pods_create();
	pods_put(pods, object);
	pods_find(pods, text, &pod);
	pods_remove(pods, object);
	pods_destroy(pods);
	return 0;
}
