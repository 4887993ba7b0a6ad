# The simulator: the worker's own objects, with the models linked before them. wrap.h tells how.
LUA_CPPFLAGS = $(patsubst -I%,-isystem %,$(call library,--cflags,lua5.1))
SIM_OBJECTS := $(patsubst %.c,$(OUT)/%.o,$(call sources,tests/sim))

.PHONY: sim
sim:
	@$(call prepare,sim,$(OUT)/simulator)
	@$(OUT)/simulator $(SIM)

test-programs: $(OUT)/simulator

$(SIM_OBJECTS): private RF_CPPFLAGS += $(LUA_CPPFLAGS)

# Only these may define a name that the worker has too. Elsewhere that would be an accident.
SIM_MODELS := $(addprefix %/,kafka_group.o kafka_fetching.o kafka_picker.o kafka_reader.o kafka_writer.o \
	redis_sockets.o sandbox.o host.o fleet.o)
defined_names = nm --defined-only --extern-only $(1) | awk '$$2 ~ /[BDRT]/ { print $$3 }' | sort -u

$(OUT)/simulator: $(SIM_OBJECTS) $(call parts,worker) $(OUT)/libshared.a
	@echo "link $@"
	@! { $(call defined_names,$(filter-out $(SIM_MODELS),$(SIM_OBJECTS))); \
		$(call defined_names,$(filter-out $(SIM_OBJECTS),$^)); } | sort | uniq -d | \
		sed 's/$$/ is a name of both the worker and tests\/sim; rename one/' | grep .
	@$(CC) $(RF_CFLAGS) $(CFLAGS) $(RF_LDFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--allow-multiple-definition \
		$$(nm --defined-only $(SIM_OBJECTS) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p') \
		$(RF_LDLIBS) $(call library,--libs,lua5.1) $(LDLIBS)
