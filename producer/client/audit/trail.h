/* Reads the audit trail, from its topic or from an exported file. It joins no consumer group,
 * changes nothing, and blocks. */
#pragma once

#include "producer/client/audit/filter.h"
#include "producer/client/audit/line_file.h"
#include "producer/client/fleet/fleet.h"
#include "shared/audit/entry.h"

struct trail_reading {
    const struct fleet *fleet;
    struct line_source export; /* Without a name, the topic is read. */
    void (*take)(struct slice bytes, struct place place, void *context);
    void *context;
    struct period wanted; /* Records of other times may come too. */
    struct period needed; /* The period that `has_expired` is about. */
    /* If set, the reading goes on past the topic's end until this callback fails. It is called
     * after each record, and ten times a second while none comes. */
    int (*keep_following)(void *context, struct error *err);

    bool has_expired; /* Filled in: the topic has lost records that may have been needed. */
};

int trail_read(struct trail_reading *reading, struct error *err);
