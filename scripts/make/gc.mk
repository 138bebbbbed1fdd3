PREFIX ?= /usr/local

.PHONY: install install-gc-schema
install: install-gc-schema
install-gc-schema:
	install -D -m 644 scripts/datas.gcschema $(DESTDIR)$(PREFIX)/share/braid/datas.gcschema
