# libnettrace: `make library`, `make install-library`. It is nettrace/ and the lowest layers of the
# collector, whole, up to the one that reads traces; scripts/layers keeps them from looking further.
SONAME := libnettrace.so.0
SHARED_LIBRARY := $(BUILD)/libnettrace.so.$(VERSION)
SHARED_LAYERS := nettrace/ $(addprefix collector/,base/ record/ model/ clr/ store/read/)
SHARED_SOURCES := $(filter $(addsuffix %,$(SHARED_LAYERS)),$(SOURCES))
SHARED_OBJECTS := $(SHARED_SOURCES:%.c=$(BUILD)/pic/%.o)

.PHONY: library install-library
library: $(SHARED_LIBRARY)
ifneq ($(WITH_LIBRARY),no)
all: library # Else `sudo make install` would leave files of root in the build.
install: install-library
endif

$(BUILD)/pic/%.o: %.c | $(BUILD)/prerequisites
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(HARDENING) $(CFLAGS) -fPIC -fno-semantic-interposition \
		-ffunction-sections -MD -MP -c -o $@ $<

$(SHARED_LIBRARY): $(SHARED_OBJECTS) collector/store/read/nettrace.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--gc-sections,-z,defs,-z,relro,-z,now \
		-Wl,--version-script,collector/store/read/nettrace.map -o $@ $(SHARED_OBJECTS) $(LIBS)

# Also without the library, since its page links to the example.
.PHONY: install-example
install: install-example
install-example:
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(DOCDIR)'/docs/examples docs/examples/print_events.c

install-library: $(SHARED_LIBRARY) install-example
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $<
	ln -sf $(<F) '$(DESTDIR)$(LIBDIR)'/$(SONAME)
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)'/libnettrace.so
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(INCLUDEDIR)'/nettrace collector/store/read/nettrace.h
	$(INSTALL) -d '$(DESTDIR)$(LIBDIR)'/pkgconfig
	printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR:$(PREFIX)/%=$${prefix}/%)' \
		'includedir=$(INCLUDEDIR:$(PREFIX)/%=$${prefix}/%)' '' \
		'Name: nettrace' 'Description: Reads NetTrace files, with the names of their stacks' \
		'Version: $(VERSION)' 'Cflags: -I$${includedir}' 'Libs: -L$${libdir} -lnettrace' \
		> '$(DESTDIR)$(LIBDIR)'/pkgconfig/nettrace.pc
	if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then $(LDCONFIG); fi

-include $(wildcard $(SHARED_OBJECTS:.o=.d))
