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

# All of tests/arm64 on Debian's 6.12, and then a short set on each KERNEL:PROCESSOR. Cortex-A72
# has no atomic instructions, and only QEMU's own processor has pages of 16 KiB. Debian has no
# kernel with pages of 64 KiB, so that one is built from its source.
ARM64_MACHINES ?= 5.10:cortex-a72 6.1:neoverse-n1 16k: 64k:neoverse-n1
# Signing return addresses takes the emulator long, so only these have a processor that does.
ARM64_SIGNED_TESTS := tests/arm64/test_every_instruction.py tests/arm64/test_callers_and_names.py

artifact-arm64-%: arm64-always
	@scripts/artifact arm64-$*

.PHONY: test-arm64
test-arm64: all artifact-workload artifact-checker \
		$(addprefix artifact-arm64-,dotnet native store aot musl)
	scripts/arm64/cross $(MAKE) BUILD=$(ARM64_BUILD) \
		$(addprefix $(ARM64_BUILD)/,braid step_unwind name_offsets braid-image.tar)
	/usr/bin/python3 -m pytest --quiet $(ARM64_SIGNED_TESTS)
	BRAID_ARM64_CPU=neoverse-n1 /usr/bin/python3 -m pytest --quiet tests/arm64 \
		$(ARM64_SIGNED_TESTS:%=--ignore %)
	@failed=; for machine in $(ARM64_MACHINES); do \
		echo "== $$machine"; \
		export BRAID_ARM64_KERNEL=$${machine%:*} BRAID_ARM64_CPU=$${machine#*:}; \
		scripts/artifact arm64-kernel-$$BRAID_ARM64_KERNEL >/dev/null && \
			/usr/bin/python3 -m pytest --quiet tests/kernels/test_short_set.py \
			tests/kernels/test_memory.py || failed="$$failed $$machine"; \
	done; [ -z "$$failed" ] || { echo "failed on:$$failed"; exit 1; }
endif
