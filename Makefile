# `make` builds build/braid and libnettrace. Further targets are in scripts/make/*.mk.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
CLANG ?= clang
ARCH ?= $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)

PACKAGES := libbpf libelf libdw libtracefs libtraceevent liburing libzstd zlib libcrypto jansson \
	libxxhash libprotobuf-c yaml-0.1 libmicrohttpd libcurl
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LIBS := -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -liberty -lm -pthread
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wno-unused-parameter
# Of each folder named arch, only the part for this architecture is built and searched.
ARCH_FOLDERS := $(sort $(shell find bpf collector -path '*/arch/$(ARCH)'))
$(if $(ARCH_FOLDERS),,$(error braid has no code for the architecture $(ARCH)))
INCLUDES := -I. $(ARCH_FOLDERS:%=-iquote %)
C_FLAGS := -std=gnu11 -D_GNU_SOURCE -DBRAID_VERSION=\"$(VERSION)\" $(INCLUDES) \
	-isystem $(BUILD)/gen $(PACKAGE_FLAGS) $(WARNINGS) -pthread
HARDENING := -fstack-protector-strong -D_FORTIFY_SOURCE=2
SANITIZERS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

SOURCES := $(sort $(shell find nettrace userevents collector -name '*.c' ! -path '*/arch/*') \
	$(wildcard $(ARCH_FOLDERS:%=%/*.c))) $(BUILD)/gen/pprof.pb-c.c
LIBRARY_SOURCES := $(filter-out collector/cli/main.c,$(SOURCES))
UNIT_SOURCES := $(sort $(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/unit/%)
GENERATED_HEADERS := $(patsubst bpf/%.bpf.c,$(BUILD)/gen/%.skel.h,$(wildcard bpf/*.bpf.c)) \
	$(BUILD)/gen/pprof.pb-c.h

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all unit clean
all: $(BUILD)/braid

$(BUILD)/braid: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now,--gc-sections -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(HARDENING) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) -target bpf -mcpu=v3 -D__TARGET_ARCH_$(ARCH:x86_64=x86) -O2 -g -Wall -Werror \
		$(INCLUDES) -idirafter /usr/include/$(shell $(CC) -print-multiarch) -MMD -MP -c -o $@ $<
	llvm-strip -g $@

$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< > $@

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: collector/output/export/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/asan/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<

$(BUILD)/asan/braid.a: $(patsubst %.c,$(BUILD)/asan/%.o,$(LIBRARY_SOURCES) $(UNIT_SUPPORT))
	rm -f $@ && $(AR) rcsT $@ $^

# Not from the archive, which would leave out the commands: nothing refers to them.
$(BUILD)/asan/braid: $(SOURCES:%.c=$(BUILD)/asan/%.o)
	$(CC) $(SANITIZERS) -o $@ $^ $(LIBS)

$(BUILD)/unit/%: $(BUILD)/asan/tests/unit/%.o $(BUILD)/asan/braid.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) -o $@ $^ $(LIBS) -lcmocka

unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do $$test || failed=1; done; exit $$failed

clean:
	rm -rf $(BUILD)

include $(wildcard scripts/make/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/asan $(BUILD)/bpf -name '*.d' 2>/dev/null)
