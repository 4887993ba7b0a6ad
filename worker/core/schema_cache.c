#include "worker/core/schema_cache.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/engine.h"

#define FIRST_PAUSE_MS 100
#define LONGEST_PAUSE_MS 5000
#define WARNING_INTERVAL_MS 60000

struct entry {
    struct engine *engine;
    struct link link;
    struct registered_schema *schema; /* NULL before the first answer. */
    int64_t asked_ms, answered_ms;    /* When the last fetch that got an answer began and ended. */
    int64_t tried_ms;                 /* When the last fetch ended, with or without one. */
    int64_t pause_ms;                 /* From then to the next. 0 unless it has failed. */
    bool is_outdated, is_lost;

    struct schema_request request;
    struct generation *generation; /* Holds the login while a fetch is under way. */
    int64_t began_ms;
    struct task fetched;
    struct list waiters;
};

static bool is_usable(const struct registered_schema *schema)
{
    return schema && schema->type != SCHEMA_UNUSABLE;
}

static void entry_free(void *value)
{
    struct entry *entry = value;
    link_remove(&entry->link);
    task_cancel(&entry->fetched);
    generation_release(entry->generation);
    registered_schema_release(entry->request.schema);
    registered_schema_release(entry->schema);
    free(entry);
}

static void evict_first(struct schema_cache *cache, struct list *list)
{
    struct entry *entry = LIST_POP(list, struct entry, link);
    cache->bytes -= entry->schema ? entry->schema->bytes : 0;
    entry_free(map_remove(&cache->entries, slice_of(entry->request.id.text)));
}

static void put_last(struct schema_cache *cache, struct entry *entry)
{
    list_append(is_usable(entry->schema) ? &cache->usable : &cache->unusable, &entry->link);
}

static void trim(struct schema_cache *cache)
{
    while (cache->usable.count > SCHEMAS_KEPT_MAX ||
           (cache->usable.count > 1 && cache->bytes > SCHEMAS_KEPT_BYTES_MAX))
        evict_first(cache, &cache->usable);
    while (cache->unusable.count > SCHEMAS_KEPT_MAX)
        evict_first(cache, &cache->unusable);
}

static void note_failure(struct entry *entry)
{
    struct engine *engine = entry->engine;
    struct schema_cache *cache = &engine->schemas;
    int64_t longer_ms = entry->pause_ms > 0 ? 2 * entry->pause_ms : FIRST_PAUSE_MS;
    entry->pause_ms = longer_ms < LONGEST_PAUSE_MS ? longer_ms : LONGEST_PAUSE_MS;
    engine->meter.schema_failures++;
    cache->failure = entry->request.failure;
    cache->away_until_ms = entry->tried_ms + SCHEMA_REFRESH_MS;
    if (cache->on_outage) {
        engine_post(engine, cache->on_outage);
    } else if (entry->tried_ms >= cache->quiet_until_ms) {
        engine_log(engine, WARNING, "%s. Records that need a new schema wait",
                   cache->failure.message);
        cache->quiet_until_ms = entry->tried_ms + WARNING_INTERVAL_MS;
        cache->has_warned = true;
    }
}

static void take_answer(struct entry *entry)
{
    struct engine *engine = entry->engine;
    struct schema_cache *cache = &engine->schemas;
    struct registered_schema *old = entry->schema, *new = TAKE(entry->request.schema);
    const char *id = entry->request.id.text;
    if (cache->has_warned && entry->pause_ms > 0) {
        engine_log(engine, INFO, "the schema registry answers again");
        cache->has_warned = false;
    }
    cache->away_until_ms = 0;
    entry->asked_ms = entry->began_ms;
    entry->answered_ms = entry->tried_ms;
    entry->pause_ms = 0;

    bool is_lost = is_usable(old) && new->is_missing;
    if (is_lost && !entry->is_lost)
        engine_log(engine, WARNING,
                   "the schema registry no longer has the schema %s; this worker goes on with its "
                   "copy, but one that starts later rejects the records of that schema",
                   id);
    else if (!is_lost && is_usable(old) && !text_equal(old->digest.text, new->digest.text))
        engine_log(engine, WARNING,
                   "the schema registry now has another schema under the id %s, as after a "
                   "restore; records are read with the new one",
                   id);
    entry->is_lost = is_lost;
    if (!is_lost) {
        cache->bytes += new->bytes - (old ? old->bytes : 0);
        entry->schema = new;
    }
    registered_schema_release(is_lost ? new : old);
}

static void on_fetched(struct task *task)
{
    struct entry *entry = CONTAINER_OF(task, struct entry, fetched);
    struct engine *engine = entry->engine;
    generation_release(TAKE(entry->generation));
    entry->tried_ms = engine_now_ms(engine);
    entry->is_outdated = false;
    if (entry->request.schema)
        take_answer(entry);
    else
        note_failure(entry);
    for (struct task *waiter; (waiter = LIST_POP(&entry->waiters, struct task, link));)
        engine_post(engine, waiter);
    put_last(&engine->schemas, entry);
    trim(&engine->schemas);
}

static void fetch(struct entry *entry)
{
    struct engine *engine = entry->engine;
    entry->generation = generation_hold(engine->generation);
    entry->began_ms = engine_now_ms(engine);
    entry->request.registry = entry->generation->schema_registry;
    list_append(&engine->schemas.fetching, &entry->link);
    engine->ports->fetch_schema(engine->schema_fetcher, &entry->request);
}

static bool is_being_fetched(const struct entry *entry)
{
    return entry->generation != NULL;
}

struct registered_schema *schema_cache_find(struct engine *engine, const struct schema_id *id,
                                            enum schema_need need, int64_t arrived_ms)
{
    struct schema_cache *cache = &engine->schemas;
    struct entry *entry = map_get(&cache->entries, slice_of(id->text));
    if (!entry || !entry->schema)
        return NULL;
    int64_t now_ms = engine_now_ms(engine), age_ms = now_ms - entry->tried_ms;
    if (!is_being_fetched(entry))
        put_last(cache, entry);
    if (need == SCHEMA_NEED_CONFIRMED || !is_usable(entry->schema)) {
        bool is_fresh = now_ms - entry->answered_ms < SCHEMA_FRESH_MS;
        return is_fresh || entry->asked_ms > arrived_ms ? registered_schema_hold(entry->schema)
                                                        : NULL;
    }
    if (need == SCHEMA_NEED_RECENT && now_ms >= cache->away_until_ms &&
        (entry->is_outdated || age_ms >= 2 * SCHEMA_REFRESH_MS))
        return NULL;
    /* A registry that comes back may have been made anew, so it is asked sooner. */
    int64_t interval_ms = entry->pause_ms > 0 ? LONGEST_PAUSE_MS : SCHEMA_REFRESH_MS;
    if ((entry->is_outdated || age_ms >= interval_ms) && !is_being_fetched(entry) &&
        cache->fetching.count < SCHEMA_FETCHES_MAX)
        fetch(entry);
    return registered_schema_hold(entry->schema);
}

void schema_cache_ask(struct engine *engine, const struct schema_id *id, struct task *task)
{
    struct schema_cache *cache = &engine->schemas;
    struct entry *entry = map_get(&cache->entries, slice_of(id->text));
    if (entry && is_being_fetched(entry)) {
        list_append(&entry->waiters, &task->link);
        return;
    }
    int64_t pause_ms = entry && !entry->is_outdated
                           ? entry->tried_ms + entry->pause_ms - engine_now_ms(engine)
                           : 0;
    if (pause_ms > 0 || cache->fetching.count >= SCHEMA_FETCHES_MAX) {
        engine_post_after(engine, task, pause_ms > 0 ? pause_ms : FIRST_PAUSE_MS);
        return;
    }
    if (!entry) {
        entry = NEW(struct entry);
        *entry = (struct entry){ engine, .request = { *id, .done = &entry->fetched },
                                 .fetched.run = on_fetched };
        map_put(&cache->entries, slice_of(id->text), entry);
    }
    list_append(&entry->waiters, &task->link);
    fetch(entry);
}

void schema_cache_outdate(struct schema_cache *cache)
{
    cache->away_until_ms = 0;
    MAP_FOR_EACH(entry, &cache->entries, struct entry)
        entry->is_outdated = true;
}

void schema_cache_done(struct schema_cache *cache)
{
    map_clear(&cache->entries, entry_free);
}
