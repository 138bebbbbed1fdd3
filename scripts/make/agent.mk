# The node agent's unit and image, and the tests that take too long for CI.
IMAGE ?= localhost/braid:$(VERSION)
KERNELS ?= 5.10 6.1 6.12 6.1-lockdep

.PHONY: install install-agent image test-kernels test-kubelet test-systemd
install: install-agent
install-agent:
	$(INSTALL) -d '$(DESTDIR)$(UNITDIR)'
	sed 's|@BINDIR@|$(BINDIR)|' scripts/systemd/braid-agent.service \
		>'$(DESTDIR)$(UNITDIR)'/braid-agent.service
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)'/examples \
		scripts/systemd/agent.yaml scripts/kubernetes/braid.yaml
	$(INSTALL) -m 644 scripts/kubernetes/Containerfile.archive '$(DESTDIR)$(DOCDIR)'/examples
	cp -R --no-preserve=mode,ownership scripts/kubernetes/chart \
		'$(DESTDIR)$(DOCDIR)'/examples

# The same contents as from scripts/kubernetes/Containerfile, without a container engine.
image: $(BUILD)/braid-image.tar
$(BUILD)/braid-image.tar: $(BUILD)/braid $(wildcard scripts/kubernetes/image-*)
	rm -rf $(BUILD)/image
	scripts/kubernetes/image-root $< $(BUILD)/image
	scripts/kubernetes/image-archive $(BUILD)/image $(IMAGE) $@ /usr/bin/braid

test-kernels: $(BUILD)/braid
	@failed=; for kernel in $(KERNELS); do \
		echo "== Linux $$kernel"; \
		scripts/artifact kernel-$$kernel >/dev/null && BRAID=$(abspath $<) BRAID_KERNEL=$$kernel \
			/usr/bin/python3 -m pytest --quiet tests/kernels || failed="$$failed $$kernel"; \
	done; [ -z "$$failed" ] || { echo "failed on:$$failed"; exit 1; }

test-kubelet: image
	BRAID_IMAGE=$(abspath $(BUILD)/braid-image.tar) /usr/bin/python3 tests/kubelet/run.py

test-systemd: all
	rm -rf $(BUILD)/systemd
	$(MAKE) -s install DESTDIR=$(abspath $(BUILD))/systemd PREFIX=/usr/local
	scripts/guest --systemd /usr/bin/python3 tests/systemd/run.py $(abspath $(BUILD))/systemd
