# `make install` and `make deb`. Other parts of the build add their files with `install: TARGET`.
.PHONY: install install-program deb
install: install-program

install-program: $(BUILD)/braid
	$(INSTALL) -D -m 755 $< $(DESTDIR)$(BINDIR)/braid
	$(INSTALL) -D -m 644 -t $(DESTDIR)$(DOCDIR) $(wildcard README.md) LICENSE
	$(INSTALL) -D -m 644 -t $(DESTDIR)$(DOCDIR)/docs $(wildcard docs/*.md docs/*.yaml)
	$(INSTALL) -D -m 644 -t $(DESTDIR)$(DOCDIR)/docs/images $(wildcard docs/images/*)

deb: all
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(abspath $(BUILD))/deb/debian/braid PREFIX=/usr
	scripts/package-deb $(BUILD)/deb $(VERSION)
