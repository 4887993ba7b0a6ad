/* Which audit records a command is asked for. No I/O happens here. */
#pragma once

#include "shared/audit/entry.h"
#include "shared/format/json.h"
#include "shared/settings/settings.h"

#define FILTER_SETTINGS                                                                            \
    SETTING_SINCE, SETTING_UNTIL, SETTING_ONLY_RUN, SETTING_ONLY_UNIT, SETTING_ONLY_TENANT,        \
        SETTING_ONLY_STATUS, SETTING_ONLY_EVENT

/* From `since_ms` up to, and without, `until_ms`. */
struct period {
    int64_t since_ms, until_ms;
};

#define ALL_TIME ((struct period){ INT64_MIN, INT64_MAX })

struct filter {
    const struct settings *settings;
    struct period period;
    bool is_set;
};

/* Borrows `settings`. Fails with ERR_USAGE. */
int filter_read(const struct settings *settings, struct filter *filter, struct error *err);
/* One setting that is a time. Leaves *ret_ms alone if it is not given. */
int filter_read_time(const struct settings *settings, enum setting_id id, int64_t *ret_ms,
                     struct error *err);

bool filter_admits(const struct filter *filter, const struct json *record);
/* The two halves of that. */
bool filter_admits_status(const struct filter *filter, const char *status);
bool filter_admits_the_rest(const struct filter *filter, const struct json *record);

const char *record_unit_id(const struct json *record);
