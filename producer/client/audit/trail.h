/* Reading the audit trail, from its topic or from the export that --file names. It joins no
 * consumer group, changes nothing, and blocks. */
#pragma once

#include "producer/client/audit/filter.h"
#include "shared/audit/entry.h"

struct trail_reading {
    const struct settings *settings;
    void (*take)(struct slice bytes, struct place place, void *context);
    void *context;
    struct period wanted; /* Records of other times may come too. */
    struct period needed; /* What `has_expired` is about. */
    bool follows;         /* Never ends. */
    bool prints;          /* So a progress bar would get in the way on a terminal. */

    bool has_expired; /* Filled in: the topic has lost records that may have been of that period. */
};

int trail_read(struct trail_reading *reading, struct error *err);
