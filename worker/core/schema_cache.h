/* What a worker knows of the schema registry's schemas, and the fetches that are under way.
 *
 * An id means one schema only until the registry is restored or made anew. So a schema in use is
 * fetched again now and then, and an answer that rejects a record must be newer than that record.
 * While the registry is away, or once it has lost a schema, the cached one goes on serving.
 *
 * Only the loop's thread uses the cache. Other threads decode with the schemas that a run holds. */
#pragma once

#include "shared/base/map.h"
#include "shared/decode/registered_schema.h"
#include "worker/loop/task.h"

#define SCHEMA_FETCHES_MAX 256
/* A schema that is used is fetched again after this time. After twice that, records wait for it. */
#define SCHEMA_REFRESH_MS 60000
/* An answer this young counts as newer than any record. So however many bad records name one id,
 * that is asked for only once in this time. */
#define SCHEMA_FRESH_MS 1000

struct engine;

/* Zeroed, it is empty. */
struct schema_cache {
    struct map entries; /* By id. */
    /* Each entry is in one of these, and the least recently used is first. Ids without a schema
     * have a list of their own, so that no flood of them pushes a schema out. */
    struct list usable, unusable, fetching;
    size_t bytes;

    struct error failure;   /* Of the last fetch that got no answer. */
    struct task *on_outage; /* If set, it is posted after such a fetch, in place of a warning. */
    int64_t away_until_ms;  /* Till then, or an answer, no record waits for a mere refresh. */
    int64_t quiet_until_ms; /* No warning is repeated before. */
    bool has_warned;
};

enum schema_need {
    SCHEMA_NEED_ANY,
    SCHEMA_NEED_RECENT,    /* Unless the registry is away. */
    SCHEMA_NEED_CONFIRMED, /* By the registry, since the record has come. */
};

/* Gives the schema for the caller to hold, or NULL if the cache has none that will do. An unusable
 * schema is given only when it is confirmed. `arrived_ms` is on the monotonic clock. */
struct registered_schema *schema_cache_find(struct engine *engine, const struct schema_id *id,
                                            enum schema_need need, int64_t arrived_ms);
/* Fetches the schema, unless that is under way or has just failed. Posts `task` when
 * schema_cache_find() is worth another try. */
void schema_cache_ask(struct engine *engine, const struct schema_id *id, struct task *task);
/* After a reload, no schema is recent, and a fetch that has failed may be tried at once. */
void schema_cache_outdate(struct schema_cache *cache);
/* The fetcher has stopped, and no run is left. */
void schema_cache_done(struct schema_cache *cache);
