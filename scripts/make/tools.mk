# Small programs through which tests reach a part of the collector: tests/tools/NAME.c.
$(BUILD)/tools/%: $(BUILD)/asan/tests/tools/%.o $(BUILD)/asan/braid.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(LIBS)
