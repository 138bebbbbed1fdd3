.PHONY: install install-gc-schema
install: install-gc-schema
install-gc-schema:
	$(INSTALL) -D -m 644 scripts/datas.gcschema '$(DESTDIR)$(DATADIR)'/braid/datas.gcschema
