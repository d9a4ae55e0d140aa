# Builds the libraries with cargo. The C library's Makefile and the PipeWire plug-in's include this.

ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))..)
PROFILE ?= release
CARGO ?= cargo
CARGO_TARGET_DIR ?= $(ROOT)/target
BUILT := $(CARGO_TARGET_DIR)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))

ifeq ($(shell uname),Darwin)
SHARED := dylib
SYSTEM_LIBS := -lm
else
SHARED := so
SYSTEM_LIBS := -lm -lpthread -ldl
endif

.PHONY: libraries
libraries:
	CARGO_TARGET_DIR='$(CARGO_TARGET_DIR)' $(CARGO) build --manifest-path '$(ROOT)/c/Cargo.toml' --profile $(PROFILE)
