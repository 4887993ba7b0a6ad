/* Says what workers would do with the last records of a topic, or with those of a file. It joins no
 * group, writes nothing and runs nothing. Everything here blocks. */
#pragma once

#include "producer/client/audit/line_file.h"
#include "producer/client/fleet/fleet.h"
#include "producer/client/preview/forecast.h"

struct preview_options {
    struct forecaster forecaster;
    size_t count;            /* Of the topic's records. A file is read whole. */
    struct line_source file; /* Read instead of Kafka, unless its name is NULL. */
    row_handler *on_row;     /* Takes the row of each forecast, oldest first. */
    void *context;
};

/* Zeroed, it is empty. */
struct preview_counts {
    size_t total, records[FORECAST_OUTCOME_COUNT];
    size_t runs[FORECAST_OUTCOME_COUNT];
    size_t unchecked; /* Runs whose unit is not known. */
};

/* Fails with ERR_USAGE unless the topic has a policy. */
int preview_find_policy(const struct policies *policies, const char *topic,
                        const struct policy **ret_policy, struct error *err);
/* Also fails if there is no record. */
int preview_run(const struct fleet *fleet, const struct preview_options *options,
                struct preview_counts *counts, struct error *err);
