# So that a trace gives the same report on both architectures, and what is fuzzed is what runs.
ifeq ($(ARCH),aarch64)
C_FLAGS += -fsigned-char -ffp-contract=off
endif

# `make arm64` cross-builds build/aarch64/braid against Debian's arm64 libraries, and
# `make build/aarch64/PATH` any other file of that build.
ifneq ($(notdir $(BUILD)),aarch64)
ARM64_BUILD := $(BUILD)/aarch64

.PHONY: arm64 arm64-always
arm64: $(ARM64_BUILD)/braid
$(ARM64_BUILD)/%: arm64-always
	+@scripts/arm64/cross $(MAKE) BUILD=$(ARM64_BUILD) $@
endif
