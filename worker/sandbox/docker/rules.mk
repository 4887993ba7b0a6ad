# The program that runs in every container. It is static, so that it needs nothing of the image, and
# for that reason never sanitized. The linker drops all that it does not call, and with that the
# libraries that the rest of these files would need.
GUEST_OUT := $(OUT)/guest
GUEST := $(GUEST_OUT)/runfleet-guest
GUEST_SOURCES := $(call sources,worker/sandbox/docker/guest worker/sandbox/guest shared/base shared/files) \
	worker/sandbox/docker/frame.c worker/sandbox/packet.c worker/sandbox/protocol.c \
	worker/sandbox/filesystem/local.c \
	$(addprefix worker/sandbox/isolation/,filter.c oom_score.c rlimit.c setuid.c)
GUEST_CFLAGS := -Os -pthread -fPIE -ffunction-sections -fdata-sections -fstack-protector-strong \
	-fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3

$(GUEST): $(GUEST_SOURCES:%.c=$(GUEST_OUT)/%.o)
	@echo "link $@"
	@$(CC) $(GUEST_CFLAGS) -static-pie -s -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack -o $@ $^

$(GUEST_OUT)/%.o: %.c worker/sandbox/docker/rules.mk | libraries
	@echo "cc   $< (guest)" && mkdir -p $(@D)
	@$(CC) $(RF_CPPFLAGS) $(CPPFLAGS) $(RF_WARNINGS) $(GUEST_CFLAGS) -MMD -MP -c -o $@ $<

$(OUT)/worker/sandbox/docker/volume.o: $(GUEST)
$(OUT)/worker/sandbox/docker/volume.o: private RF_CFLAGS += -Wa,-I$(GUEST_OUT)

-include $(GUEST_SOURCES:%.c=$(GUEST_OUT)/%.d)
