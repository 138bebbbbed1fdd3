# `make install` and `make deb`. Other parts of the build add their files with `install: TARGET`.
PROGRAM := $(BUILD)/braid

.PHONY: install install-program uninstall deb
install: install-program

install-program: $(PROGRAM)
	$(INSTALL) -D -m 755 $< '$(DESTDIR)$(BINDIR)'/braid
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)' $(wildcard README.md) LICENSE
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)'/docs $(wildcard docs/*.md docs/*.yaml)
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)'/docs/guides $(wildcard docs/guides/*.md)
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)'/docs/images $(wildcard docs/images/*)

# Removes what an installation into an empty directory gives, and the folders that are ours alone.
uninstall:
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	$(MAKE) --silent install DESTDIR="$$stage"; cd "$$stage"; \
	find . ! -type d -printf '$(DESTDIR)/%P\0' | xargs -0 rm -f; \
	find . -depth -type d -regex '.*/\(braid\|nettrace\)\(/.*\)?' -printf '$(DESTDIR)/%P\0' | \
		xargs -0 rmdir 2>/dev/null || :
	if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG); fi

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(abspath $(BUILD))/deb/debian/braid PREFIX=/usr
	scripts/package-deb $(BUILD)/deb $(VERSION)

# Builds a copy of the tree with Debian 13's compilers and libraries. Needs root, for chroot.
.PHONY: test-debian-13
test-debian-13:
	/usr/bin/python3 -m pytest --quiet tests/live/long_debian_13.py
