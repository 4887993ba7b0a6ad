# The simulator: the worker's own objects, with the models linked before them. wrap.h tells how.
LUA_CPPFLAGS = $(patsubst -I%,-isystem %,$(call library,--cflags,lua5.1))
SIM_OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(call sources,tests/sim))

.PHONY: sim
sim:
	@$(call prepare,sim,$(OUT)/simulator)
	@$(OUT)/simulator $(SIM)

test-programs: $(OUT)/simulator

$(SIM_OBJECTS): private RF_CPPFLAGS += $(LUA_CPPFLAGS)

$(OUT)/simulator: $(SIM_OBJECTS) $(call parts,worker) $(OUT)/libshared.a
	@echo "link $@"
	@$(CC) $(RF_CFLAGS) $(CFLAGS) $(RF_LDFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--allow-multiple-definition \
		$$(nm --defined-only $(SIM_OBJECTS) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p') \
		$(RF_LDLIBS) $(call library,--libs,lua5.1) $(LDLIBS)
