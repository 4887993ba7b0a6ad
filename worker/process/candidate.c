#include "worker/process/candidate.h"

#include <stdlib.h>

#include "shared/redis/connection.h"
#include "shared/schema_registry/fetch.h"
#include "shared/store/receipt/lifetime.h"
#include "worker/environment/registry.h"
#include "worker/process/launch.h"
#include "worker/process/restart.h"
#include "worker/process/worker_events.h"
#include "worker/redis/journal.h"

static struct policies *new_policies(const struct candidate *self)
{
    return &self->draft.config->generation.policies;
}

static const char *fleet_of(const struct candidate *self)
{
    return settings_text(self->worker->settings, SETTING_FLEET);
}

/* The steps of candidate_prepare(). They use only the new credentials, as the old ones may have
 * stopped working. */

static int check_restart(struct candidate *self, struct error *err)
{
    const struct worker *worker = self->worker;
    if (restart_check_settings(worker->settings, &self->draft.settings, err) == 0 &&
        restart_check_services(worker->services, &self->draft.services, err) == 0)
        return 0;
    error_append(err, "; undo that, or restart the worker");
    return -1;
}

static int check_capacity(struct candidate *self, struct error *err)
{
    return policies_check_reservations(new_policies(self), self->worker->host->engine.slots, err);
}

static int check_schedules(struct candidate *self, struct error *err)
{
    return config_check_schedules(self->draft.config, &self->draft.settings, err);
}

static int compare_grants(struct candidate *self, struct error *err)
{
    const struct worker *worker = self->worker;
    DONE(grants_done) struct grants before = { 0 };
    DONE(grants_done) struct grants after = { 0 };
    if (launch_list_grants(worker->settings, host_policies(worker->host), &before, err) < 0 ||
        launch_list_grants(worker->settings, new_policies(self), &after, err) < 0)
        return -1;
    AUTO_BUFFER struct buffer old = grants_pack(&before);
    AUTO_BUFFER struct buffer new = grants_pack(&after);
    self->changes_grants = !slice_equal(buffer_slice(&old), buffer_slice(&new));
    return 0;
}

static int try_kafka(struct candidate *self, struct error *err)
{
    struct services *running = self->worker->services;
    struct kafka_options *kafka = &self->draft.services.kafka;
    const struct policies *policies = new_policies(self);
    kafka->edition = ++running->kafka_editions;
    kafka->patience = &running->patience;
    AUTO_STRINGS struct strings topics = { 0 };
    for (size_t i = 0; i < policies->count; i++) {
        strings_add(&topics, policies->items[i].topic);
        strings_add(&topics, policies->items[i].results_topic);
    }
    if (self->draft.config->generation.schedules.count > 0)
        strings_add(&topics, topic_name(fleet_of(self), TOPIC_SCHEDULES).text);
    if (kafka_login_try(kafka, &topics, &self->kafka_login, err) < 0)
        return -1;
    return receipt_lifetime(&self->draft.settings, kafka, policies, &self->receipt_lifetime_ms,
                            err);
}

/* An outage of a Redis whose login stays must not keep the operator from withdrawing a grant. */
static int try_login(const struct redis_address *before, const struct redis_address *after,
                     struct error *err)
{
    return redis_address_has_same_login(before, after) ? 0
                                                       : redis_probe(after, REDIS_PATIENCE_MS, err);
}

static int try_redis(struct candidate *self, struct error *err)
{
    const struct services *before = self->worker->services, *after = &self->draft.services;
    if (try_login(&before->redis, &after->redis, err) < 0 ||
        try_login(&before->cache_redis, &after->cache_redis, err) < 0)
        return -1;
    return try_login(&before->blob_redis, &after->blob_redis, err);
}

/* The cached schemas are those of one server, and runs are kept from the address of that one. */
static int try_schema_registry(struct candidate *self, struct error *err)
{
    const struct schema_registry *before = self->worker->host->config->generation.schema_registry;
    const struct schema_registry *after = self->draft.config->generation.schema_registry;
    if (!schema_registry_is_same_server(before, after))
        return error_set(err, ERR_USAGE,
                         "the server of --schema-registry changes only with a restart; undo that, "
                         "or restart the worker");
    return schema_registry_has_same_login(before, after) ? 0 : schema_registry_probe(after, err);
}

/* The whole registry is read again, as the trusted keys or the units that hide its own may differ.
 */
static int read_registry(struct candidate *self, struct error *err)
{
    const struct engine *engine = &self->worker->host->engine;
    const struct services *services = &self->draft.services;
    const struct registry_options options = {
        engine->loop,   engine->pool,          &services->kafka,
        fleet_of(self), &services->publishers, &self->draft.config->generation.catalog,
    };
    return services->publishers.count > 0 ? registry_open(&options, &self->registry, err) : 0;
}

static int survey_servers(struct candidate *self, struct error *err)
{
    const struct server_sources sources = services_sources(&self->draft.services, fleet_of(self));
    return self->servers
               ? server_watch_survey(self->servers, self->worker->host->engine.loop, &sources, err)
               : 0;
}

static int settle_origins(struct candidate *self, struct error *err)
{
    struct services *services = &self->draft.services;
    return origins_settle(new_policies(self), &services->kafka, &services->redis, fleet_of(self),
                          &services->origins, err);
}

/* All that reads the config's files. */
static int read_draft(struct candidate *self, const struct snapshot *snapshot, struct error *err)
{
    const struct host *host = self->worker->host;
    const struct draft_base base = { self->worker->settings, host->config, &host->store };
    if (draft_replay(snapshot, &base, &self->draft, err) < 0 || check_restart(self, err) < 0)
        return -1;
    bool needs_watch = !host->servers && launch_grants_network(new_policies(self));
    return needs_watch ? server_watch_open(&self->draft.settings, &self->servers, err) : 0;
}

static int read_config(struct candidate *self, struct error *err)
{
    const struct host *host = self->worker->host;
    AUTO_CLOSE int fd = -1;
    DONE(snapshot_done) struct snapshot snapshot = { 0 };
    if (reader_ask(&host->reader, self->worker->settings, &fd, err) < 0)
        return -1;
    self->has_offered_grants = !host->backend.is_sidecar;
    if (snapshot_open(fd, &snapshot, err) < 0)
        return -1;
    snapshot_replay_files(&snapshot);
    int status = read_draft(self, &snapshot, err);
    file_use_proxy(NULL);
    return status;
}

int candidate_prepare(struct candidate *self, struct error *err)
{
    /* Origins come last: one is written for good, so a config that is refused must write none. */
    static int (*const steps[])(struct candidate * self, struct error * err) = {
        read_config, check_schedules,     check_capacity, compare_grants, try_kafka,
        try_redis,   try_schema_registry, read_registry,  survey_servers, settle_origins,
    };
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
        if (*self->is_interrupted)
            return error_set(err, ERR_SYSTEM, "the worker is stopping");
        if (steps[i](self, err) < 0)
            return -1;
    }
    return 0;
}

/* The switch. */

static int adopt_trees(struct candidate *self, struct error *err)
{
    struct tree_cache *cache = &self->worker->host->environments.tree_cache;
    struct draft *draft = &self->draft;
    while (draft->new_trees.first) {
        AUTO_FREE struct new_tree *new = LIST_POP(&draft->new_trees, struct new_tree, link);
        struct cached_tree *tree = NULL;
        if (tree_cache_adopt(cache, &new->digest, &new->unpacked, &tree, err) < 0)
            return -1;
        tree_cache_release(tree); /* No tree is evicted before this turn of the loop ends. */
    }
    config_hold_trees(draft->config, cache);
    return 0;
}

static void adopt_credentials(struct candidate *self)
{
    struct services *running = self->worker->services, *new = &self->draft.services;
    kafka_rotate(self->kafka_login);
    redis_address_swap_login(&running->redis, &new->redis);
    redis_address_swap_login(&running->cache_redis, &new->cache_redis);
    redis_address_swap_login(&running->blob_redis, &new->blob_redis);
}

static void settle_grants(struct candidate *self, bool is_adopted)
{
    if (self->has_offered_grants)
        sandboxes_settle_grants(self->worker->host->engine.sandboxes,
                                is_adopted && self->changes_grants);
}

static void follow_servers(struct candidate *self)
{
    struct host *host = self->worker->host;
    const struct server_sources sources = services_sources(self->worker->services, fleet_of(self));
    host->servers = TAKE(self->servers);
    server_watch_follow(host->servers, host->engine.sandboxes, &sources);
}

int candidate_adopt(struct candidate *self, struct error *err)
{
    const struct worker *worker = self->worker;
    struct host *host = worker->host;
    struct engine *engine = &host->engine;
    if (adopt_trees(self, err) < 0)
        return -1;
    adopt_credentials(self);
    settle_grants(self, true);
    if (self->servers)
        follow_servers(self);
    origins_adopt(&worker->services->origins, &self->draft.services.origins, new_policies(self));
    engine->receipts->lifetime_ms = self->receipt_lifetime_ms;
    journal_forget_contracts(engine->journal);
    struct registry *replaced = engine->registry;
    engine->registry = self->registry;
    self->registry = replaced;

    struct config *old = host->config;
    host->config = TAKE(self->draft.config);
    /* The trail has the new policies before any record that names one of their digests. */
    AUTO_JSON struct json *event = worker_event_new("config_reloaded", host, worker->services);
    worker_event_add_policies(event, host);
    sink_audit(engine->sink, event, NULL);
    bool has_new_builders =
        fleet_cache_trust(host->environments.fleet_cache, &self->draft.services.builders);
    environments_reload(&host->environments, &host->config->generation, has_new_builders);
    engine_reload(engine, &host->config->generation);
    group_follow_policies(worker->group);
    generation_release(&old->generation);
    return 0;
}

void candidate_refuse(struct candidate *self)
{
    settle_grants(self, false);
}

void candidate_done(struct candidate *self)
{
    server_watch_free(self->servers);
    registry_free(self->registry);
    kafka_login_free(self->kafka_login);
    draft_done(&self->draft);
}
