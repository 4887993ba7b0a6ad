/* The values of the settings. Each comes whole from one place: flags, else its RUNFLEET_* variable,
 * else the --config file, else its default. Every error here is ERR_USAGE. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"
#include "shared/settings/table.h"

/* Zeroed, it holds nothing. */
struct settings {
    struct strings values[SETTING_COUNT];
    bool accepted[SETTING_COUNT]; /* The settings that this command takes. */
    bool given[SETTING_COUNT];    /* Otherwise the value is the default. */
    bool by_flag[SETTING_COUNT];  /* Given, and neither by a variable nor by the file. */
    bool by_file[SETTING_COUNT];
};

/* Checks and adds a value. `origin` names where it came from, for the message. */
int settings_add(struct settings *settings, enum setting_id id, const char *value,
                 const char *origin, struct error *err);

/* Fills in the accepted settings that no flag gave. */
int settings_complete(struct settings *settings, struct error *err);
/* Fills in the empty `settings` with the flags and variables of `before`, and with what the file
 * says now. */
int settings_read_again(const struct settings *before, struct settings *settings,
                        struct error *err);
void settings_done(struct settings *settings);

/* NULL, 0, false and the empty list stand for one that has no value. */
const char *settings_text(const struct settings *settings, enum setting_id id);
int64_t settings_integer(const struct settings *settings, enum setting_id id);
bool settings_switch(const struct settings *settings, enum setting_id id);
const struct strings *settings_list(const struct settings *settings, enum setting_id id);

/* Adds a flag for each of its values to another program's command line. */
void settings_add_flags(const struct settings *settings, enum setting_id id, struct strings *argv);

/* Fails, saying how to give it, if the setting has no value. */
int settings_require(const struct settings *settings, enum setting_id id, struct error *err);
