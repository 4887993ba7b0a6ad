# A libFuzzer program for each target. They take clang, and so have objects of their own.
FUZZ_CC ?= clang
FUZZ_OUT := build/fuzz
FUZZ_TARGETS := $(filter-out fuzz,$(basename $(notdir $(wildcard tests/fuzz/*.c))))
FUZZ_SOURCES := $(call sources,shared producer/repository/config worker/plan) \
	worker/sandbox/packet.c worker/sandbox/protocol.c
FUZZ_CFLAGS := -O1 -gline-tables-only -fno-omit-frame-pointer -fno-sanitize-recover=all \
	-fsanitize=fuzzer,address,undefined

.PHONY: fuzz fuzz-programs
fuzz:
	@$(call prepare,fuzz,fuzz-programs)
	@tests/fuzz/run $(FUZZ)

fuzz-programs: $(FUZZ_TARGETS:%=$(FUZZ_OUT)/bin/%)

$(FUZZ_TARGETS:%=$(FUZZ_OUT)/bin/%): $(FUZZ_OUT)/bin/%: $(FUZZ_OUT)/tests/fuzz/%.o \
		$(FUZZ_OUT)/tests/fuzz/fuzz.o $(FUZZ_OUT)/libparsers.a
	@echo "link $@" && mkdir -p $(@D)
	@$(FUZZ_CC) $(FUZZ_CFLAGS) -Wl,--as-needed -o $@ $^ $(RF_LDLIBS)

$(FUZZ_OUT)/libparsers.a: $(FUZZ_SOURCES:%.c=$(FUZZ_OUT)/%.o)
	@rm -f $@ && $(AR) qcs $@ $^

$(FUZZ_OUT)/%.o: %.c tests/fuzz/rules.mk | libraries
	@echo "cc   $< (fuzz)" && mkdir -p $(@D)
	@$(FUZZ_CC) $(RF_CPPFLAGS) $(CPPFLAGS) $(FUZZ_CFLAGS) -MMD -MP -c -o $@ $<

-include $(patsubst %.c,$(FUZZ_OUT)/%.d,$(FUZZ_SOURCES) $(wildcard tests/fuzz/*.c))
