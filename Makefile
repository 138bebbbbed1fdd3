# `make` builds build/braid and libnettrace. Further targets are in scripts/make/*.mk, and
# docs/install.md lists the variables.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

ifdef CROSS_COMPILE
$(if $(filter default,$(origin CC)),$(eval CC := $(CROSS_COMPILE)gcc))
$(if $(filter default,$(origin AR)),$(eval AR := $(CROSS_COMPILE)ar))
endif
PKG_CONFIG ?= $(CROSS_COMPILE)pkg-config
STRIP ?= $(CROSS_COMPILE)strip
CLANG ?= clang
LLVM_STRIP ?= llvm-strip
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PROTOC_C ?= protoc-c
INSTALL ?= install
LDCONFIG ?= /sbin/ldconfig
# Not from the environment, where build systems keep their own spellings, such as amd64.
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
KERNEL_ARCH := $(patsubst aarch64,arm64,$(ARCH:x86_64=x86))

prefix ?= /usr/local
PREFIX ?= $(prefix)
BINDIR ?= $(or $(bindir),$(PREFIX)/bin)
LIBDIR ?= $(or $(libdir),$(PREFIX)/lib)
INCLUDEDIR ?= $(or $(includedir),$(PREFIX)/include)
DATADIR ?= $(or $(datadir),$(PREFIX)/share)
DOCDIR ?= $(or $(docdir),$(DATADIR)/doc/braid)
MANDIR ?= $(or $(mandir),$(DATADIR)/man)
UNITDIR ?= $(PREFIX)/lib/systemd/system

# pkg-config's names, each with the oldest version that has all that braid calls.
LIBRARIES := libbpf:1.0 libelf:0.175 libdw:0.175 libtracefs:1.3 libtraceevent:1.5 liburing:2.0 \
	libzstd:1.4.0 zlib:1.2.11 libcrypto:3.0 jansson:2.13 libxxhash:0.8.0 libprotobuf-c:1.3.0 \
	yaml-0.1:0.2.1 libmicrohttpd:0.9.75 libcurl:7.85.0
PACKAGES := $(foreach library,$(LIBRARIES),$(firstword $(subst :, ,$(library))))
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES) 2>/dev/null))
LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -liberty -lm -pthread \
	$(LDLIBS)
# A newer compiler's warnings must not stop a user's build. scripts/test sets WERROR=-Werror.
WARNINGS = -Wall -Wextra $(WERROR) -Wshadow -Wstrict-prototypes -Wno-unused-parameter
# Of each folder named arch, only the part for this architecture is built and searched.
ARCH_FOLDERS := $(sort $(shell find bpf collector -path '*/arch/$(ARCH)'))
$(if $(ARCH),,$(error the C compiler $(CC) does not run))
$(if $(ARCH_FOLDERS),,$(error braid has no code for the architecture $(ARCH)))
INCLUDES := -I. $(ARCH_FOLDERS:%=-iquote %)
C_FLAGS = -std=gnu11 -D_GNU_SOURCE -DBRAID_VERSION=\"$(VERSION)\" $(INCLUDES) \
	-isystem $(BUILD)/gen $(PACKAGE_FLAGS) $(WARNINGS) -pthread $(CPPFLAGS)
# BPF programs take the kernel's and libbpf's headers from where the C compiler finds them.
BPF_INCLUDES = $(INCLUDES) $(PACKAGE_FLAGS) -nostdlibinc $(shell $(CC) $(CPPFLAGS) $(CFLAGS) -E -v \
	-xc /dev/null 2>&1 | sed -n '/<\.\.\.>/,/^End/s/^ \(\/[^ ]*\)$$/-idirafter \1/p')
HARDENING := -fstack-protector-strong \
	$(if $(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),,-D_FORTIFY_SOURCE=2)
SANITIZERS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

SOURCES := $(sort $(shell find nettrace userevents collector -name '*.c' ! -path '*/arch/*' \
	! -path '*/static/*') $(wildcard $(ARCH_FOLDERS:%=%/*.c))) $(BUILD)/gen/pprof.pb-c.c
LIBRARY_SOURCES := $(filter-out collector/cli/main.c,$(SOURCES))
UNIT_SOURCES := $(sort $(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard tests/unit/*.c))
UNIT_TESTS := $(UNIT_SOURCES:tests/unit/%.c=$(BUILD)/unit/%)
ifneq ($(ARCH),x86_64)
UNIT_TESTS := $(filter-out %/test_unwind %/test_unwind_decode,$(UNIT_TESTS))
endif
GENERATED_HEADERS := $(patsubst bpf/%.bpf.c,$(BUILD)/gen/%.skel.h,$(wildcard bpf/*.bpf.c)) \
	$(BUILD)/gen/pprof.pb-c.h

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all unit check clean
all: $(BUILD)/braid

$(BUILD)/braid: $(SOURCES:%.c=$(BUILD)/obj/%.o)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,relro,-z,now,--gc-sections -o $@ $^ $(LIBS)

$(BUILD)/prerequisites: Makefile
	@CC='$(CC) $(CPPFLAGS) $(CFLAGS)' PKG_CONFIG='$(PKG_CONFIG)' CLANG='$(CLANG)' \
		LLVM_STRIP='$(LLVM_STRIP)' BPFTOOL='$(BPFTOOL)' PROTOC_C='$(PROTOC_C)' \
		LLVM_OBJCOPY='$(LLVM_OBJCOPY)' PYTHON='$(PYTHON)' scripts/make/prerequisites $(LIBRARIES)
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(HARDENING) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | $(BUILD)/prerequisites
	@mkdir -p $(@D)
	$(CLANG) -target bpf -mcpu=v3 -D__TARGET_ARCH_$(KERNEL_ARCH) -O2 -g -Wall $(WERROR) \
		$(BPF_INCLUDES) -MMD -MP -c -o $@ $<
	$(LLVM_STRIP) -g $@

$(BUILD)/gen/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< > $@

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: collector/output/export/%.proto | $(BUILD)/prerequisites
	@mkdir -p $(@D)
	$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

# Only developers build these, so a warning that `make` let pass still stops the tests.
$(BUILD)/asan/%.o: WERROR = -Werror
$(BUILD)/asan/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<

$(BUILD)/asan/braid.a: $(patsubst %.c,$(BUILD)/asan/%.o,$(LIBRARY_SOURCES) $(UNIT_SUPPORT))
	rm -f $@ && $(AR) rcsT $@ $^

# Not from the archive, which would leave out the commands: nothing refers to them.
$(BUILD)/asan/braid: $(SOURCES:%.c=$(BUILD)/asan/%.o)
	$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/unit/%: $(BUILD)/asan/tests/unit/%.o $(BUILD)/asan/braid.a
	@mkdir -p $(@D)
	$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# For packagers: the unit tests on the very objects that go into the package.
$(BUILD)/check/braid.a: $(patsubst %.c,$(BUILD)/obj/%.o,$(LIBRARY_SOURCES) $(UNIT_SUPPORT))
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/check/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/check/braid.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

unit: $(UNIT_TESTS)
# Those for arm64 need programs that scripts/setup fetches.
check: $(filter-out %_aarch64,$(UNIT_TESTS:$(BUILD)/unit/%=$(BUILD)/check/%))
unit check:
	@failed=; for test in $^; do $$test || failed="$$failed $$test"; done; \
		[ -z "$$failed" ] || { echo "failed:$$failed" >&2; exit 1; }

clean:
	rm -rf $(BUILD)

include $(wildcard scripts/make/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/asan $(BUILD)/bpf -name '*.d' 2>/dev/null)
