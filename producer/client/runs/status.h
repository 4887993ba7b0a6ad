/* Finding out what became of a run: from the workers' lists in Redis, and from the topics, which
 * are read from their ends and only as far back as it takes. It blocks, and changes nothing. */
#pragma once

#include "producer/options/route_flags.h"
#include "shared/format/json.h"
#include "shared/settings/command.h"

#define STATUS_SEARCH_SETTINGS                                                                     \
    SETTING_ONLY_TENANT, SETTING_SINCE, ROUTE_SETTINGS, SETTING_RESULTS_TOPIC, SETTING_REDIS_URL,  \
        KAFKA_SETTINGS, SETTING_JSON

/* Gives what evidence_conclude() does, and "records_read". */
int inquire(const struct settings *settings, const char *run_id, struct json **ret_answer,
            struct error *err);
