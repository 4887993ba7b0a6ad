# The launcher's program, which launcher_program.c puts into the worker. The linker keeps only what
# the program calls, so a call into any library but libc and the two named here fails the build.
# libmd gives MD5. It is static, as packaging tools see only the libraries of the worker itself.
LAUNCHER := $(OUT)/launcher/runfleet-launcher
LAUNCHER_LINK_release = -Xlinker --strip-debug $(call library,--libs,libseccomp) \
	-Wl,-Bstatic $(call library,--libs,libmd) -Wl,-Bdynamic
# The sanitizers keep every global variable, and so all the code that any of them points to.
LAUNCHER_LINK_sanitize = $(RF_LDLIBS)

$(LAUNCHER): $(filter-out %/launcher_program.o $(OUT)/worker/sandbox/docker/% \
	$(OUT)/worker/sandbox/warm/plugin/%,$(call objects,worker/sandbox)) $(OUT)/libshared.a
	@echo "link $@" && mkdir -p $(@D)
	@$(CC) $(RF_CFLAGS) $(CFLAGS) $(RF_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LAUNCHER_LINK_$(VARIANT))

$(OUT)/worker/sandbox/launcher_program.o: $(LAUNCHER)
$(OUT)/worker/sandbox/launcher_program.o: private RF_CFLAGS += -Wa,-I$(dir $(LAUNCHER))
