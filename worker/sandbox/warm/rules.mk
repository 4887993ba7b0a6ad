# The plugin that a warm parent preloads, which pool.c puts into the worker. It is never sanitized,
# as the interpreter is not, and keeps only the functions that it reaches.

PLUGIN_OUT := $(OUT)/warm-plugin
PLUGIN_SOURCES := $(call sources,worker/sandbox/warm/plugin) worker/sandbox/warm/fork_protocol.c worker/sandbox/guest/step.c \
	worker/sandbox/guest/helper.c worker/sandbox/packet.c worker/sandbox/protocol.c \
	$(addprefix worker/sandbox/isolation/,filter.c oom_score.c rlimit.c setuid.c) \
	$(addprefix shared/base/,buffer.c error.c file.c memory.c path.c strings.c text.c)
PLUGIN_CFLAGS := -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fPIC -fstack-protector-strong \
	-fstack-clash-protection -fvisibility=hidden -ffunction-sections -fdata-sections

$(PLUGIN_OUT)/%.o: %.c worker/sandbox/warm/rules.mk | libraries
	@echo "cc   $< (plugin)" && mkdir -p $(@D)
	@$(CC) $(RF_CPPFLAGS) $(CPPFLAGS) $(RF_WARNINGS) $(PLUGIN_CFLAGS) -MMD -MP -c -o $@ $<

$(PLUGIN_OUT)/warm-plugin.so: $(PLUGIN_SOURCES:%.c=$(PLUGIN_OUT)/%.o)
	@echo "link $@"
	@$(CC) -shared -s -o $@ $^ -Wl,-z,relro,-z,now,-z,noexecstack,-z,defs,--gc-sections \
		-Wl,-init,plugin_start,-u,plugin_start

$(OUT)/worker/sandbox/warm/pool.o: $(PLUGIN_OUT)/warm-plugin.so
$(OUT)/worker/sandbox/warm/pool.o: private RF_CFLAGS += -Wa,-I$(PLUGIN_OUT)
$(addsuffix /worker/sandbox/warm/plugin/script.o,$(OUT) $(PLUGIN_OUT)): worker/sandbox/warm/plugin/prepared.py \
	worker/sandbox/guest/native.py

-include $(PLUGIN_SOURCES:%.c=$(PLUGIN_OUT)/%.d)
