# make [VARIANT=release|sanitize] [WERROR=1] [all|demo|pipeline|check|test|sim|chaos|bench|fuzz|lint|format|clean]
# make [PREFIX=/usr/local] [DESTDIR=] install|uninstall, or make deb

VARIANT ?= release
PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
LIBRARIES := rdkafka hiredis openssl libseccomp yaml-0.1 libpcre2-8 libarchive zlib libcurl \
	libmicrohttpd icu-uc libmd

OUT := build/$(VARIANT)
ifeq ($(VARIANT),release)
BIN := build/bin
VARIANT_FLAGS := -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
else ifeq ($(VARIANT),sanitize)
BIN := $(OUT)/bin
VARIANT_FLAGS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
$(error VARIANT is release or sanitize, not $(VARIANT))
endif

# These expand when a recipe needs them, which is after ops/setup has had its turn.
library = $(shell $(PKG_CONFIG) $(1) $(2) 2>/dev/null)
RF_CPPFLAGS = -std=gnu11 -D_GNU_SOURCE -I. \
	$(patsubst -I%,-isystem %,$(call library,--cflags,$(LIBRARIES)))
RF_WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes $(if $(WERROR),-Werror)
RF_CFLAGS := -g -pthread -fPIE -fstack-protector-strong -fstack-clash-protection \
	-ffunction-sections -fdata-sections $(VARIANT_FLAGS)
RF_LDFLAGS := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections
RF_LDLIBS = $(call library,--libs,$(LIBRARIES)) -lm

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(OUT)/%.o, \
	$(filter-out worker/sandbox/docker/guest/% tests/fuzz/% tests/sim/%,$(call sources,$(1))))
parts = $(filter-out %/main.o,$(call objects,$(1)))
C_SOURCES := $(call sources,shared worker producer tests ops/kafka)

.PHONY: all test-programs libraries install uninstall deb demo pipeline check test chaos bench lint format clean
all: $(BIN)/runfleet $(BIN)/runfleet-worker
test-programs: all $(OUT)/check-suites $(OUT)/memory-broker

$(OUT)/libshared.a: $(call objects,shared)
	@rm -f $@ && $(AR) qcs $@ $^

$(BIN)/runfleet: $(call objects,producer) $(OUT)/libshared.a
$(BIN)/runfleet-worker: $(filter-out $(OUT)/worker/sandbox/launcher/%,$(call objects,worker)) \
	$(OUT)/libshared.a
$(OUT)/memory-broker: $(OUT)/ops/kafka/memory_broker.o
$(OUT)/check-suites: $(call objects,tests) $(call parts,worker producer) $(OUT)/libshared.a
$(OUT)/check-suites: RF_LDLIBS += $(call library,--libs,check)

$(BIN)/runfleet $(BIN)/runfleet-worker $(OUT)/memory-broker $(OUT)/check-suites:
	@echo "link $@" && mkdir -p $(@D)
	@$(CC) $(RF_CFLAGS) $(CFLAGS) $(RF_LDFLAGS) $(LDFLAGS) -o $@ $^ $(RF_LDLIBS) $(LDLIBS)

$(OUT)/%.o: %.c Makefile | libraries
	@echo "cc   $<" && mkdir -p $(@D)
	@$(CC) $(RF_CPPFLAGS) $(CPPFLAGS) $(RF_WARNINGS) $(RF_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# Files that EMBED_TEXT() puts into the program.
$(OUT)/producer/commands/init.o: $(shell find ops/examples -type f)
$(patsubst %.lua,$(OUT)/%.o,$(wildcard shared/store/*.lua)): $(OUT)/%.o: %.lua
$(OUT)/producer/output/report_page.o: producer/output/report_page.css
$(OUT)/producer/client/receipt/receipt_client.o: producer/client/receipt/receipt_client.lua
$(OUT)/shared/store/receipt/bookmark.o: shared/store/receipt/bookmark.lua shared/store/receipt/continuity.lua
$(OUT)/shared/store/receipt/restore.o: shared/store/receipt/restore.lua
$(OUT)/shared/settings/completion.o: shared/settings/completion.bash
$(OUT)/worker/redis/journal.o: worker/redis/journal.lua
$(OUT)/worker/redis/limiter.o: worker/redis/limiter.lua
$(OUT)/worker/plan/python.o: worker/sandbox/guest/native.py
$(OUT)/worker/plan/tools.o: worker/sandbox/guest/interpreter.py
$(OUT)/worker/redis/receipts.o: worker/redis/receipt.lua

# Parts that are also built into a program of their own have their rules beside them.
include $(wildcard worker/sandbox/*/rules.mk tests/*/rules.mk)

libraries:
	@for library in $(LIBRARIES); do $(PKG_CONFIG) --exists $$library || \
		{ echo "The library $$library is missing. Run: ops/setup build" >&2; exit 1; }; done

# Installs what job $(1) lacks, then builds the targets $(2).
prepare = ops/setup $(1) && $(MAKE) --no-print-directory -j$$(nproc) $(2)

install: all
	@ops/package/files install '$(PREFIX)' '$(DESTDIR)' $(BIN)

uninstall:
	@ops/package/files uninstall '$(PREFIX)' '$(DESTDIR)'

deb:
	@$(call prepare,build,all)
	@ops/package/deb $(BIN) build

demo:
	@$(call prepare,demo,all $(OUT)/memory-broker)
	@ops/demo/run

pipeline:
	@$(call prepare,pipeline,all)
	@ops/pipeline/run

check: PARTS ?= suites simulator smoke
check:
	@$(call prepare,check,all $(OUT)/check-suites $(OUT)/simulator)
	@PARTS='$(PARTS)' tests/run $(OUT) $(BIN)

test:
	@$(call prepare,test,test-programs)
	@tests/run $(OUT) $(BIN)

chaos:
	@$(call prepare,test,all)
	@STACK_BIN=$(CURDIR)/$(BIN) tests/chaos/run

bench:
	@$(call prepare,bench,all)
	@tests/bench/run

lint:
	@ops/setup lint
	@.ci/lint $(RF_CPPFLAGS) $(LUA_CPPFLAGS)

format:
	clang-format -i $$(git ls-files -co --exclude-standard '*.c' '*.h')

clean:
	rm -rf build

-include $(patsubst %.c,$(OUT)/%.d,$(C_SOURCES))
