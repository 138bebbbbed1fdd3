# `make test-tsan` runs the live tests against a braid that is built with ThreadSanitizer, and fails
# on any report. TSAN_TESTS gives pytest other arguments.
TSAN_TESTS ?= tests/live
THREAD_SANITIZER := -O2 -g -fno-omit-frame-pointer -fsanitize=thread

.PHONY: test-tsan
test-tsan: $(BUILD)/tsan/braid
	BRAID=$(abspath $<) PYTHONPATH=tests /usr/bin/python3 -m pytest -p thread_sanitizer \
		$(TSAN_TESTS)

# The tests of stacks with three threads that unwind, as on a large node: as built, and sanitized.
UNWINDER_TESTS := $(wildcard $(addprefix tests/live/test_,stacks_*.py thread_stacks.py \
	tracepoints.py hung_mounts.py memory_growth.py))

.PHONY: test-unwinders
test-unwinders: all
	BRAID_UNWINDERS=3 /usr/bin/python3 -m pytest --quiet $(UNWINDER_TESTS)
	BRAID_UNWINDERS=3 $(MAKE) test-tsan TSAN_TESTS="--quiet $(UNWINDER_TESTS)"

$(BUILD)/tsan/braid: $(SOURCES:%.c=$(BUILD)/tsan/%.o)
	$(CC) $(THREAD_SANITIZER) -o $@ $^ $(LIBS)

$(BUILD)/tsan/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(THREAD_SANITIZER) -MD -MP -c -o $@ $<

-include $(shell find $(BUILD)/tsan -name '*.d' 2>/dev/null)
