# make -C pipewire install

include ../c/library.mk

SPA_DIR ?= $(shell pkg-config --variable=plugindir libspa-0.2)
PLUGIN := $(BUILT)/libspa-aec-adaline.so
CFLAGS ?= -O2 -Wall -Werror=implicit-function-declaration
.DEFAULT_GOAL := plugin

.PHONY: plugin install uninstall
plugin: libraries
	@pkg-config --exists libspa-0.2 || { echo "PipeWire's headers are missing: install libspa-0.2-dev" >&2; exit 1; }
	$(CC) $(CFLAGS) -shared -fPIC -I../c $$(pkg-config --cflags libspa-0.2) plugin.c '$(BUILT)/libadaline_c.a' \
		-Wl,--exclude-libs,ALL -Wl,--gc-sections $(SYSTEM_LIBS) -o '$(PLUGIN)'

install: plugin
	install -D -m 755 '$(PLUGIN)' '$(DESTDIR)$(SPA_DIR)/aec/libspa-aec-adaline.so'

uninstall:
	rm -f '$(DESTDIR)$(SPA_DIR)/aec/libspa-aec-adaline.so'
