# Seeded chaos around the agent; docs/testing.md says what it checks. CI runs one minute of it.
SOAK_SECONDS ?= 1200
SOAK_SEEDS ?= 1 2 3

.PHONY: soak
soak: all artifact-workload
	for seed in $(SOAK_SEEDS); do \
		BRAID=$(abspath $(BUILD)/braid) BRAID_SOAK_SEED=$$seed BRAID_SOAK_SECONDS=$(SOAK_SECONDS) \
			/usr/bin/python3 -m pytest --quiet --capture=no tests/soak || exit; \
	done
