# The programs that tests trace, and the reader that checks their traces; see scripts/artifact.
ARTIFACTS := workload native checker web aot single-file

.PHONY: test lint artifacts $(ARTIFACTS:%=artifact-%)
test:
	scripts/test

lint:
	scripts/lint

artifacts: $(ARTIFACTS:%=artifact-%)
$(ARTIFACTS:%=artifact-%): artifact-%:
	@scripts/artifact $*
