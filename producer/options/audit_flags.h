/* The flags that choose audit records, and those that say how to verify the trail. What they give
 * borrows from the settings. Every error is ERR_USAGE. */
#pragma once

#include "producer/client/audit/verification.h"
#include "producer/client/runs/selection.h"
#include "shared/settings/settings.h"

#define FILTER_SETTINGS                                                                            \
    SETTING_SINCE, SETTING_UNTIL, SETTING_ONLY_RUN, SETTING_ONLY_UNIT, SETTING_ONLY_TENANT,        \
        SETTING_ONLY_STATUS, SETTING_ONLY_EVENT
#define VERIFICATION_SETTINGS SETTING_PUBLIC_KEY, SETTING_CHECKPOINT

/* Reads one setting that is a time, or a duration ago. Leaves *ret_ms alone if it is not given. */
int time_from_flag(const struct settings *settings, enum setting_id id, int64_t *ret_ms,
                   struct error *err);
int filter_from_flags(const struct settings *settings, struct filter *filter, struct error *err);
/* Leaves the topic and the statuses to the caller. */
int selection_from_flags(const struct settings *settings, const struct strings *run_ids,
                         struct selection *selection, struct error *err);
bool filter_is_given(const struct settings *settings);
struct line_source export_from_flag(const struct settings *settings);
struct verification_options verification_from_flags(const struct settings *settings);
