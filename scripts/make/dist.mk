# `make dist`: one archive whose braid is linked statically, from the objects of the ordinary build.
DIST_NAME := braid-$(VERSION)-$(ARCH)
DIST_TREE := $(BUILD)/dist/$(DIST_NAME)
DIST_OUTPUT ?= $(BUILD)
STATIC_BRAID := $(BUILD)/static/braid
STATIC_SOURCES := $(SOURCES:collector/http/libraries.c=collector/http/static/libraries.c)
STATIC_LIBRARIES ?= $(or $(shell scripts/artifact static-$(ARCH)),$(error no static libraries))

.PHONY: dist dist-arm64 test-dist-arm64
dist: $(STATIC_BRAID)
	rm -rf $(DIST_TREE)
	$(MAKE) install PROGRAM=$< WITH_LIBRARY=no DESTDIR=$(abspath $(DIST_TREE)).root PREFIX=/usr/local
	mv $(DIST_TREE).root/usr/local $(DIST_TREE) && rm -r $(DIST_TREE).root
	$(STRIP) --strip-debug $(DIST_TREE)/bin/braid
	scripts/dist/pack $(STATIC_LIBRARIES) $(DIST_TREE) $(DIST_OUTPUT)

dist-arm64:
	+scripts/arm64/cross $(MAKE) BUILD=$(BUILD)/aarch64 DIST_OUTPUT=$(BUILD) dist

test-dist-arm64: all dist-arm64
	BRAID_ARM64=$(BUILD)/aarch64/dist/braid-$(VERSION)-aarch64/bin/braid \
		/usr/bin/python3 -m pytest --quiet tests/arm64/test_short.py

# Linked every time, since the libraries lie outside the build.
.PHONY: $(STATIC_BRAID)
$(STATIC_BRAID): $(STATIC_SOURCES:%.c=$(BUILD)/obj/%.o)
	@mkdir -p $(@D)
	scripts/dist/link $(STATIC_LIBRARIES) '$(CC)' $(CFLAGS) $(LDFLAGS) \
		-Wl,-z,relro,-z,now,--gc-sections,-Map,$@.map -o $@ $^
