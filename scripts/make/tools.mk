# Small programs through which tests reach a part of the collector: tests/tools/NAME.c.
# `make sanitized` builds them, and all else that is built with ASan and UBSan but the fuzzers.
.PHONY: sanitized
sanitized: $(UNIT_TESTS) $(BUILD)/asan/braid \
	$(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/tools/*.c))

$(BUILD)/tools/%: $(BUILD)/asan/tests/tools/%.o $(BUILD)/asan/braid.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS)
