#include "worker/environment/registry.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/store/registry_topic.h"

/* A revocation must also reach requests that have waited in the window since before it. */
#define STALE_AFTER_US 1000000
#define RETRY_DELAY_MS 500

/* A valid record, on its way from the pool to the catalog. */
struct update {
    struct link link;
    struct publication publication;
    struct unit *unit;
    struct error why_broken;
};

struct registry {
    struct registry_options options;
    struct list waiters;
    size_t record_count;
    int64_t current_at_us, answered_at_us;
    bool is_reading, is_in_pool;
    struct keyring trusted;
    struct task *on_retired; /* NULL until it is retired. */
    struct task begin, end;

    struct chore read; /* Owns the fields below while it is under way. */
    struct kafka_reader *reader;
    int64_t began_us;
    struct map seen; /* Each version that has a record, and each that has a revocation. */
    struct list updates;
    struct error failure;
};

static void update_free(struct update *update)
{
    publication_done(&update->publication);
    unit_free(update->unit);
    free(update);
}

static bool is_first(struct registry *registry, const struct publication *publication,
                     const char *kind)
{
    AUTO_FREE char *key =
        string_format("%s %" PRId64 " %s", kind, publication->version, publication->unit_id);
    return !map_put(&registry->seen, slice_of(key), registry);
}

/* Whoever may write to the topic can repeat a signed record, so repeats take no room. */
static void take(struct publication *publication, void *context)
{
    struct registry *registry = context;
    bool is_new_version = is_first(registry, publication, "any");
    if (publication->is_revocation ? !is_first(registry, publication, "revoke") : !is_new_version) {
        publication_done(publication);
        return;
    }
    struct update *update = NEW(struct update);
    update->publication = *publication;
    if (!publication->is_revocation)
        publication_load(publication, &update->unit, &update->why_broken);
    list_append(&registry->updates, &update->link);
}

static void read_updates(struct chore *chore)
{
    struct registry *registry = CONTAINER_OF(chore, struct registry, read);
    const struct registry_topic_source source = { registry->options.fleet, &registry->trusted };
    registry->began_us = clock_monotonic_us();
    struct error err;
    registry->failure.code = ERR_NONE;
    if (registry_topic_follow(registry->reader, &source, take, registry, &err) < 0)
        registry->failure = err;
}

static void enter(struct registry *registry, struct update *update)
{
    struct catalog *catalog = registry->options.catalog;
    const char *id = update->publication.unit_id;
    int64_t version = update->publication.version;
    if (update->publication.is_revocation) {
        catalog_revoke(catalog, id, version);
    } else if (catalog_has(catalog, id, version)) {
        log_warning("the registry's %s@%" PRId64 " is ignored, as --units has that version", id,
                    version);
    } else if (registry->record_count >= REGISTRY_RECORDS_MAX) {
        log_error("%s@%" PRId64 " is ignored: the registry has passed its limit of %d records", id,
                  version, REGISTRY_RECORDS_MAX);
    } else if (update->unit) {
        catalog_add(catalog, TAKE(update->unit));
    } else {
        log_warning("%s@%" PRId64 " does not load: %s", id, version, update->why_broken.message);
        catalog_add_broken(catalog, id, version, update->why_broken.message);
    }
    registry->record_count++;
}

static void end_reading(struct task *task)
{
    struct registry *registry = CONTAINER_OF(task, struct registry, end);
    registry->is_in_pool = false;
    if (registry->on_retired) {
        loop_post(registry->options.loop, registry->on_retired);
        return;
    }
    for (struct update *update; (update = LIST_POP(&registry->updates, struct update, link));
         update_free(update))
        enter(registry, update);
    if (registry->failure.code != ERR_NONE) {
        log_warning("%s. Units wait until the registry can be read", registry->failure.message);
        loop_post_after(registry->options.loop, &registry->begin, RETRY_DELAY_MS);
        return;
    }
    registry->is_reading = false;
    registry->current_at_us = registry->began_us;
    registry->answered_at_us = clock_monotonic_us();
    loop_post_all(registry->options.loop, &registry->waiters);
}

static void begin_reading(struct task *task)
{
    struct registry *registry = CONTAINER_OF(task, struct registry, begin);
    registry->is_in_pool = true;
    pool_submit(registry->options.pool, &registry->read);
}

DEFINE_AUTO(struct registry *, registry_free)

int registry_open(const struct registry_options *options, struct registry **ret_registry,
                  struct error *err)
{
    AUTO(registry_free) struct registry *registry = NEW(struct registry);
    *registry = (struct registry){
        .options = *options,
        .begin.run = begin_reading,
        .end.run = end_reading,
        .read = { read_updates, &registry->end },
    };
    for (size_t i = 0; i < options->trusted->count; i++)
        keyring_add(&registry->trusted, options->trusted->keys[i]);
    if (registry_topic_open(options->kafka, options->fleet, &registry->reader, err) < 0)
        return -1;
    read_updates(&registry->read);
    *err = registry->failure;
    if (err->code != ERR_NONE)
        return -1;
    end_reading(&registry->end);
    *ret_registry = TAKE(registry);
    return 0;
}

void registry_retire(struct registry *registry, struct task *done)
{
    registry->on_retired = done;
    task_cancel(&registry->begin);
    loop_post_all(registry->options.loop, &registry->waiters);
    if (!registry->is_in_pool)
        loop_post(registry->options.loop, done);
}

void registry_free(struct registry *registry)
{
    if (!registry)
        return;
    task_cancel(&registry->begin);
    task_cancel(&registry->end);
    while (registry->updates.first)
        update_free(LIST_POP(&registry->updates, struct update, link));
    map_done(&registry->seen);
    keyring_done(&registry->trusted);
    kafka_reader_free(registry->reader);
    free(registry);
}

bool registry_is_current(struct registry *registry, int64_t moment_us, struct task *task)
{
    if (registry->current_at_us > moment_us &&
        clock_monotonic_us() - registry->answered_at_us < STALE_AFTER_US)
        return true;
    list_append(&registry->waiters, &task->link);
    if (!registry->is_reading)
        loop_post(registry->options.loop, &registry->begin);
    registry->is_reading = true;
    return false;
}
