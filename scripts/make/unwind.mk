# Unit tests and fuzzers named *_aarch64.c run arm64's unwinder and readers of symbols on any
# machine. All that depends on the architecture there is compiled again, and linked first.
A64_SOURCES := $(wildcard collector/unwind/*.c collector/unwind/arch/aarch64/*.c \
	collector/symbols/arch/aarch64/*.c) collector/symbols/elf/elf_stubs.c \
	collector/symbols/managed/r2r.c
A64_INCLUDES := -iquote collector/unwind/arch/aarch64 -iquote collector/symbols/arch/aarch64
A64_FLAGS = $(A64_INCLUDES) $(C_FLAGS)

$(BUILD)/asan/a64/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(A64_FLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<

# The targets are named, or make would take the general rules wherever those need fewer steps.
$(filter %_aarch64,$(UNIT_TESTS)): $(BUILD)/unit/%_aarch64: $(BUILD)/asan/a64/tests/unit/%_aarch64.o \
		$(A64_SOURCES:%.c=$(BUILD)/asan/a64/%.o) $(BUILD)/asan/braid.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(BUILD)/fuzz/obj/a64/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CLANG) $(A64_FLAGS) $(SANITIZERS) -fsanitize=fuzzer-no-link -MD -MP -c -o $@ $<

# As in fuzz.mk, with those objects before the archive.
$(BUILD)/fuzz/obj/tests/fuzz/%_aarch64.o: private INCLUDES := $(A64_INCLUDES) $(INCLUDES)
$(BUILD)/fuzz/fuzz_unwind_aarch64.needs: $(BUILD)/fuzz/obj/tests/fuzz/fuzz_unwind_aarch64.o \
		$(A64_SOURCES:%.c=$(BUILD)/asan/a64/%.o) $(BUILD)/asan/braid.a
	$(LD) -r -t -t -o /dev/null $^ | sed -n \
		's|.*$(BUILD)/asan/\([^()]*\.o\)$$|$(@:.needs=): $(BUILD)/fuzz/obj/\1|p' > $@

$(addprefix $(BUILD)/,unit/test_unwind_aarch64 unit/test_symbols_aarch64 fuzz/fuzz_unwind_aarch64): \
	| $(BUILD)/unit/shapes_aarch64.so
$(BUILD)/unit/shapes_aarch64.so: tests/unit/shapes_aarch64.s
	@mkdir -p $(@D)
	aarch64-linux-gnu-gcc -shared -nostdlib -Wl,-z,pac-plt,-z,max-page-size=4096 -o $@ $<

# For tests/arm64, in the guest: without sanitizers, which are too slow there.
$(BUILD)/step_unwind: $(BUILD)/obj/tests/arm64/step_unwind.o
$(BUILD)/name_offsets: $(BUILD)/obj/tests/tools/name_offsets.o
$(BUILD)/step_unwind $(BUILD)/name_offsets: $(LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--gc-sections -o $@ $^ $(LIBS)
