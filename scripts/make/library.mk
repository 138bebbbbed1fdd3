# libnettrace: `make library`, `make install-library`. It is the format, with the parts of the
# collector that give names to stacks and fields.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SONAME := libnettrace.so.0
SHARED_LIBRARY := $(BUILD)/libnettrace.so.$(VERSION)
SHARED_SOURCES := $(wildcard nettrace/*.c collector/library/*.c collector/record/*.c \
	collector/model/*.c collector/source/file*.c collector/dotnet/clr_*.c) \
	collector/dotnet/method_events.c $(addprefix collector/platform/,clock.c log.c)
SHARED_OBJECTS := $(SHARED_SOURCES:%.c=$(BUILD)/pic/%.o)

.PHONY: library install-library
library: $(SHARED_LIBRARY)
all: library # Else `sudo make install` would leave files of root in the build.
install: install-library

$(BUILD)/pic/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(HARDENING) $(CFLAGS) -fPIC -fno-semantic-interposition \
		-ffunction-sections -MD -MP -c -o $@ $<

$(SHARED_LIBRARY): $(SHARED_OBJECTS) collector/library/nettrace.map
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--gc-sections,-z,defs,-z,relro,-z,now \
		-Wl,--version-script,collector/library/nettrace.map -o $@ $(SHARED_OBJECTS) $(LIBS)

install-library: $(SHARED_LIBRARY)
	install -D -m 644 -t $(DESTDIR)$(LIBDIR) $<
	ln -sf $(<F) $(DESTDIR)$(LIBDIR)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(LIBDIR)/libnettrace.so
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include/nettrace collector/library/nettrace.h
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/braid/docs/examples docs/examples/print_events.c
	install -d $(DESTDIR)$(LIBDIR)/pkgconfig
	printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR:$(PREFIX)/%=$${prefix}/%)' '' \
		'Name: nettrace' 'Description: Reads NetTrace files, with the names of their stacks' \
		'Version: $(VERSION)' 'Cflags: -I$${prefix}/include' 'Libs: -L$${libdir} -lnettrace' \
		> $(DESTDIR)$(LIBDIR)/pkgconfig/nettrace.pc
	if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then /sbin/ldconfig; fi

-include $(wildcard $(SHARED_OBJECTS:.o=.d))
