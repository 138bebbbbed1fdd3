# The programs that tests trace, and the reader that checks their traces; see scripts/artifact.
ARTIFACTS := workload native checker web aot single-file composite

.PHONY: test lint artifacts $(ARTIFACTS:%=artifact-%)
test:
	scripts/test

lint:
	scripts/lint

artifacts: $(ARTIFACTS:%=artifact-%)
$(ARTIFACTS:%=artifact-%): artifact-%:
	@scripts/artifact $*

.PHONY: lint-flags bench
lint-flags: $(GENERATED_HEADERS)
	@echo $(C_FLAGS)

# `make bench BENCH=NAME` runs only tests/bench/bench_NAME.py, or only the function bench_NAME.
bench: all
	BRAID=$(abspath $(BUILD)/braid) /usr/bin/python3 tests/bench/run.py $(BENCH)
