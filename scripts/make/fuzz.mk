# libFuzzer harnesses: tests/fuzz/fuzz_NAME.c. FUZZ=NAME selects some.
#   make fuzz-short              a fixed seed and number of runs, as in CI
#   make fuzz FUZZ_SECONDS=600   each for that long, adding to a corpus that is kept
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 600
FUZZERS := $(FUZZ:%=$(BUILD)/fuzz/fuzz_%)

.PHONY: fuzzers fuzz fuzz-short $(FUZZ:%=fuzz-long-%) $(FUZZ:%=fuzz-short-%)
fuzzers: $(FUZZERS)
fuzz: $(FUZZ:%=fuzz-long-%)
fuzz-short: $(FUZZ:%=fuzz-short-%)

$(FUZZ:%=fuzz-long-%): fuzz-long-%: $(BUILD)/fuzz/fuzz_%
	@tests/fuzz/run $< $<.corpus -max_total_time=$(FUZZ_SECONDS)

$(FUZZ:%=fuzz-short-%): fuzz-short-%: $(BUILD)/fuzz/fuzz_%
	@rm -rf $<.short
	@tests/fuzz/run $< $<.short -seed=1 -runs=20000 -max_total_time=4

$(BUILD)/fuzz/obj/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CLANG) $(C_FLAGS) $(SANITIZERS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

# Only what a harness uses is compiled a third time. A trial link against the unit tests'
# archive tells what that is.
$(BUILD)/fuzz/%.needs: $(BUILD)/fuzz/obj/tests/fuzz/%.o $(BUILD)/asan/braid.a
	$(LD) -r -t -t -o /dev/null $^ | \
		sed -n 's|.*$(BUILD)/asan/\([^()]*\.o\)$$|$(BUILD)/fuzz/$*: $(BUILD)/fuzz/obj/\1|p' > $@

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/fuzz/obj/tests/fuzz/%.o $(BUILD)/fuzz/obj/tests/fuzz/seeds.o
	$(CLANG) $(SANITIZERS) -fsanitize=fuzzer -o $@ $^ $(LIBS) -lcmocka

ifneq ($(filter fuzz%,$(MAKECMDGOALS)),)
-include $(FUZZERS:%=%.needs)
-include $(shell find $(BUILD)/fuzz/obj -name '*.d' 2>/dev/null)
endif
