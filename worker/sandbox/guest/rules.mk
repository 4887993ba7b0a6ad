# The two things that run inside sandboxes: the guest, which is our program in every container, and
# the plugin that a warm Python preloads. Neither is ever sanitized: the guest is static, so that it
# needs nothing of the image, and the interpreter is not sanitized itself. The linker drops all that
# they do not call, and with that the libraries that the rest of these files would need.
GUEST_OUT := $(OUT)/guest
GUEST_CFLAGS := -O2 -pthread -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections \
	-fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
GUEST_LDFLAGS := -s -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack
guest_objects = $(patsubst %.c,$(GUEST_OUT)/%.o,$(call sources,$(1) shared/base shared/files \
	$(addprefix worker/sandbox/,guest packet.c protocol.c filesystem/local.c) \
	$(addprefix worker/sandbox/isolation/,child.c filter.c oom_score.c rlimit.c setuid.c)))

$(GUEST_OUT)/%.o: %.c worker/sandbox/guest/rules.mk | libraries
	@echo "cc   $< (guest)" && mkdir -p $(@D)
	@$(CC) $(RF_CPPFLAGS) $(CPPFLAGS) $(RF_WARNINGS) $(GUEST_CFLAGS) -MMD -MP -c -o $@ $<

$(GUEST_OUT)/runfleet-guest: $(call guest_objects,$(addprefix worker/sandbox/docker/,guest frame.c))
	@echo "link $@"
	@$(CC) $(GUEST_CFLAGS) $(GUEST_LDFLAGS) -static-pie -o $@ $^

$(GUEST_OUT)/warm-plugin.so: $(call guest_objects,$(addprefix worker/sandbox/warm/,plugin fork_protocol.c))
	@echo "link $@"
	@$(CC) $(GUEST_LDFLAGS) -shared -Wl,-z,defs,-init,plugin_start,-u,plugin_start -o $@ $^

$(OUT)/worker/sandbox/docker/volume.o: $(GUEST_OUT)/runfleet-guest
$(OUT)/worker/sandbox/warm/pool.o: $(GUEST_OUT)/warm-plugin.so
$(addprefix $(OUT)/worker/sandbox/,docker/volume.o warm/pool.o): private RF_CFLAGS += -Wa,-I$(GUEST_OUT)
$(addsuffix /worker/sandbox/warm/plugin/script.o,$(OUT) $(GUEST_OUT)): \
	worker/sandbox/warm/plugin/prepared.py worker/sandbox/guest/native.py
$(OUT)/worker/plan/python.o: worker/sandbox/guest/resident.py

-include $(patsubst %.o,%.d,$(call guest_objects,worker/sandbox))
