/* The runs that operators have cancelled. A zeroed set is empty. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/format/json.h"
#include "shared/record/control.h"

struct cancels {
    struct map by_run;
    struct list by_age;
    size_t bytes;
    size_t edition;   /* Grows with each that is added. */
    uint32_t *hashes; /* Sorted. They are made when they are needed. */
};

/* Gives whether the bytes are a control record that cancels a run. */
bool cancels_add(struct cancels *cancels, struct slice record);
/* Gives the newest record that cancels the run, for the caller to free, or NULL. `topic` is the one
 * that the request was first sent to. */
struct json *cancels_find(const struct cancels *cancels, const char *tenant, const char *topic,
                          const char *run_id);
/* What a ledger's entry keeps of its run id. It is never 0. */
uint32_t cancels_hash(const char *run_id);
/* False only if no run with an id of that hash is cancelled. */
bool cancels_may_have(struct cancels *cancels, uint32_t hash);
void cancels_done(struct cancels *cancels);
