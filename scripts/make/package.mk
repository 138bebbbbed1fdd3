# `make install` and `make deb`. Other parts of the build add their files with `install: TARGET`.
PREFIX ?= /usr/local

.PHONY: install install-program deb
install: install-program

install-program: $(BUILD)/braid
	install -D -m 755 $< $(DESTDIR)$(PREFIX)/bin/braid
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/braid $(wildcard README.md) LICENSE
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/braid/docs $(wildcard docs/*.md docs/*.yaml)
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/braid/docs/images $(wildcard docs/images/*)

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(abspath $(BUILD))/deb/debian/braid PREFIX=/usr
	scripts/package-deb $(BUILD)/deb $(VERSION)
