# The programs that tests trace, and the reader that checks their traces; see scripts/artifact.
ARTIFACTS := workload native checker client web shop store aot single-file composite musl \
	static-$(ARCH) debian-11

.PHONY: test lint artifacts $(ARTIFACTS:%=artifact-%)
test:
	scripts/test

lint:
	scripts/lint

artifacts: $(ARTIFACTS:%=artifact-%)
$(ARTIFACTS:%=artifact-%): artifact-%:
	@scripts/artifact $*

layers: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	@scripts/layers $^

.PHONY: layers lint-flags bench
lint-flags: WERROR = -Werror
lint-flags: $(GENERATED_HEADERS) $(BUILD)/gen/nettrace/nettrace.h
	@echo $(C_FLAGS)

# The examples include the library's header by its installed name.
$(BUILD)/gen/nettrace/nettrace.h: collector/store/read/nettrace.h
	@install -D -m 644 $< $@

# `make bench BENCH=NAME` runs only tests/bench/bench_NAME.py, or only the function bench_NAME.
# PROGRAM=PATH measures another braid, such as the archive's.
bench: all
	BRAID=$(abspath $(PROGRAM)) /usr/bin/python3 tests/bench/run.py $(BENCH)

bench: $(BUILD)/bench/merge_sources
$(BUILD)/bench/merge_sources: $(patsubst %.c,$(BUILD)/obj/%.o,tests/bench/merge_sources.c \
		$(wildcard $(addsuffix /*.c,nettrace/base collector/base collector/record collector/merge)) \
		nettrace/type.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

bench: $(BUILD)/bench/replay_node
$(BUILD)/bench/replay_node: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/bench/node/*.c) \
		$(LIBRARY_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) \
		-Wl,--wrap=stack_output_take,--wrap=sched_records_push,--wrap=merger_next,--wrap=procfs_open

.PHONY: test-budget test-findings test-lateness test-requests
test-budget: all
	BRAID_EVERY_CASE=1 /usr/bin/python3 -m pytest --quiet tests/live/test_budget_*.py

test-lateness: all
	BRAID_EVERY_CASE=1 /usr/bin/python3 -m pytest --quiet tests/live/test_lateness.py

test-requests: all
	BRAID_EVERY_CASE=1 /usr/bin/python3 -m pytest --quiet tests/live/test_requests*.py
	/usr/bin/python3 -m pytest --quiet tests/guest/long_requests.py

test-findings: all
	BRAID_EVERY_CASE=1 /usr/bin/python3 -m pytest --quiet tests/live/test_findings*.py tests/live/test_memory_growth.py
