# make -C c install PREFIX=/usr/local

include library.mk

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
# Programs find a library outside the loader's own directories by the path that they were linked with.
RPATH := $(if $(filter /usr,$(PREFIX)),,-Wl,-rpath,$${libdir})

.PHONY: install uninstall
install: libraries
	install -d '$(DESTDIR)$(PREFIX)/include' '$(DESTDIR)$(LIBDIR)/pkgconfig'
	install -m 644 adaline.h '$(DESTDIR)$(PREFIX)/include/'
	install -m 644 '$(BUILT)/libadaline_c.a' '$(DESTDIR)$(LIBDIR)/libadaline.a'
	install -m 755 '$(BUILT)/libadaline_c.$(SHARED)' '$(DESTDIR)$(LIBDIR)/libadaline.$(SHARED).0'
	ln -sf libadaline.$(SHARED).0 '$(DESTDIR)$(LIBDIR)/libadaline.$(SHARED)'
	printf '%s\n' 'prefix=$(PREFIX)' 'libdir=$(LIBDIR)' 'includedir=$${prefix}/include' '' \
		'Name: adaline' 'Description: Real-time echo cancellation' 'Version: $(VERSION)' \
		'Cflags: -I$${includedir}' 'Libs: -L$${libdir} $(RPATH) -ladaline' 'Libs.private: $(SYSTEM_LIBS)' \
		> '$(DESTDIR)$(LIBDIR)/pkgconfig/adaline.pc'

uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/include/adaline.h' '$(DESTDIR)$(LIBDIR)/pkgconfig/adaline.pc' '$(DESTDIR)$(LIBDIR)'/libadaline.*
