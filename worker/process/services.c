#include "worker/process/services.h"

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/admin.h"
#include "shared/store/receipt/lifetime.h"
#include "worker/environment/registry.h"
#include "worker/kafka/schedule_log.h"
#include "worker/kafka/sink.h"
#include "worker/live/broadcast.h"
#include "worker/redis/journal.h"
#include "worker/redis/limiter.h"
#include "worker/redis/receipts.h"

static int read_keys(const struct settings *settings, struct services *services, struct error *err)
{
    if (key_load_private(settings_text(settings, SETTING_AUDIT_KEY), &services->key, err) < 0 ||
        keyring_load(&services->publishers, settings_list(settings, SETTING_TRUST), err) < 0)
        return -1;
    return keyring_load(&services->builders, settings_list(settings, SETTING_TRUST_BUILDS), err);
}

int services_read(const struct settings *settings, struct services *services, struct error *err)
{
    if (settings_require(settings, SETTING_AUDIT_KEY, err) < 0) {
        error_append(err, "; `runfleet keygen FILE` makes one");
        return -1;
    }
    if (kafka_options_read(settings, &services->kafka, err) < 0 ||
        redis_address_read(settings, SETTING_REDIS_URL, &services->redis, err) < 0 ||
        redis_address_read(settings, SETTING_CACHE_REDIS_URL, &services->cache_redis, err) < 0 ||
        redis_address_read(settings, SETTING_BLOB_REDIS_URL, &services->blob_redis, err) < 0)
        return -1;
    return read_keys(settings, services, err);
}

static int connect_redis(const struct settings *settings, struct services *services,
                         struct host *host, struct error *err)
{
    struct engine *engine = &host->engine;
    const char *fleet = settings_text(settings, SETTING_FLEET);
    int64_t lifetime_ms;
    if (journal_open(engine->loop, &services->redis, fleet, &engine->journal, err) < 0 ||
        receipt_lifetime(settings, &services->kafka, host_policies(host), &lifetime_ms, err) < 0)
        return -1;

    const struct receipts_options receipts = {
        .trust = {
            .address = &services->redis,
            .kafka = &services->kafka,
            .fleet = fleet,
            .allows_eviction = settings_switch(settings, SETTING_ALLOW_EVICTION),
            .key = services->key,
            .worker_name = host->worker_name,
        },
        .sink = engine->sink,
        .generation = &engine->generation,
        .replicas = settings_integer(settings, SETTING_REDIS_REPLICAS),
        .lease_ms = settings_integer(settings, SETTING_LEASE_SECONDS) * MS_PER_SECOND,
        .lifetime_ms = lifetime_ms,
    };
    const struct fleet_cache_options fleet_cache = {
        .receipts = &services->redis,
        .cache = &services->cache_redis,
        .fleet = fleet,
        .lease_ms = receipts.lease_ms,
        .lifetime_ms = settings_integer(settings, SETTING_CACHE_HOURS) * MS_PER_HOUR,
        .budget = (size_t)settings_integer(settings, SETTING_CACHE_MB) * MIB,
        .key = services->key,
        .builders = &services->builders,
    };
    const struct limiter_options limiter = { engine->loop, &services->redis, fleet,
                                             receipts.lease_ms };
    if (receipts_open_redis(engine->loop, &receipts, &engine->receipts, err) < 0 ||
        limiter_open_redis(&limiter, &engine->limiter, err) < 0)
        return -1;
    return fleet_cache_open(&fleet_cache, &host->environments.fleet_cache, err);
}

static int connect_blobs(const struct settings *settings, const struct services *services,
                         struct host *host, struct error *err)
{
    struct engine *engine = &host->engine;
    struct transfers *transfers = &host->transfers;
    transfers->blobs = &services->blob_redis;
    transfers->heads = &services->redis;
    transfers->fleet = settings_text(settings, SETTING_FLEET);
    transfers->keep_ms = settings_integer(settings, SETTING_BLOB_HOURS) * MS_PER_HOUR;
    int64_t budget = settings_integer(settings, SETTING_BLOB_MB) * (int64_t)MIB;
    if (transfers_connect(transfers, budget, engine->receipts->lease_ms, err) < 0)
        return -1;
    return broadcaster_open(engine->loop, transfers->blobs, transfers->fleet, &engine->broadcaster,
                            err);
}

static int open_sink(const char *fleet, const struct services *services, struct host *host,
                     struct error *err)
{
    struct topic_name audit_topic = topic_name(fleet, TOPIC_AUDIT);
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, host->engine.dead_topic.text);
    for (size_t i = 0; i < host_policies(host)->count; i++)
        if (!strings_contain(&topics, host_policies(host)->items[i].results_topic))
            strings_add(&topics, host_policies(host)->items[i].results_topic);

    const struct kafka_sink_options options = { &services->kafka, &topics, audit_topic.text,
                                                services->key, host->engine.delayed_topic.text };
    struct sink *sink = NULL;
    if (sink_open_kafka(host->engine.loop, &options, &sink, err) < 0)
        return -1;
    host_set_sink(host, sink);
    return 0;
}

static int start_schedules(const char *fleet, const struct services *services,
                           struct engine *engine, struct error *err)
{
    const struct schedules *schedules = &engine->generation->schedules;
    if (schedules->count > 0 && schedule_log_check(&services->kafka, fleet, err) < 0)
        return -1;
    engine->schedule_log = schedule_log_new(engine, &services->kafka, fleet);
    engine_set_schedules(engine, schedules);
    return 0;
}

/* worker/kafka/delayed.c checks the delayed topic, which may be made while the worker runs. */
static int check_compaction(const char *fleet, const struct kafka_options *kafka, struct error *err)
{
    struct topic_name pauses = topic_name(fleet, TOPIC_PAUSES);
    AUTO_STRINGS struct strings topics = { 0 };
    AUTO_STRINGS struct strings deleting = { 0 };
    strings_add(&topics, pauses.text);
    strings_add(&topics, topic_name(fleet, TOPIC_SCHEDULES).text);
    if (kafka_find_deleting(kafka, &topics, &deleting, err) < 0) {
        if (err->code != ERR_NOT_SUPPORTED)
            return -1;
        log_warning("%s; `runfleet-worker doctor` checks that", err->message);
    }
    for (size_t i = 0; i < deleting.count; i++)
        log_warning("%s deletes old records, so %s; set its cleanup.policy to compact",
                    deleting.items[i],
                    text_equal(deleting.items[i], pauses.text)
                        ? "a worker that starts later will serve a topic that is paused"
                        : "a schedule that fires seldom will lose its state, and may miss a tick");
    return 0;
}

int services_connect(const struct settings *settings, struct services *services, struct host *host,
                     struct group **ret_group, struct error *err)
{
    struct engine *engine = &host->engine;
    const char *fleet = settings_text(settings, SETTING_FLEET);
    const struct registry_options registry = {
        engine->loop, engine->pool,          &services->kafka,
        fleet,        &services->publishers, host_catalog(host),
    };
    if (open_sink(fleet, services, host, err) < 0 ||
        origins_settle(host_policies(host), &services->kafka, &services->redis, fleet,
                       &services->origins, err) < 0 ||
        connect_redis(settings, services, host, err) < 0 ||
        connect_blobs(settings, services, host, err) < 0 ||
        (services->publishers.count > 0 && registry_open(&registry, &engine->registry, err) < 0) ||
        listener_open(engine, &services->kafka, fleet, &services->listener, err) < 0 ||
        check_compaction(fleet, &services->kafka, err) < 0 ||
        start_schedules(fleet, services, engine, err) < 0)
        return -1;
    return group_join(engine, &services->kafka, fleet, &services->origins, ret_group, err);
}

struct server_sources services_sources(const struct services *services, const char *fleet)
{
    return (struct server_sources){
        &services->kafka,
        fleet,
        { &services->redis, &services->blob_redis, &services->cache_redis },
    };
}

void services_done(struct services *services)
{
    origins_done(&services->origins);
    keyring_done(&services->publishers);
    keyring_done(&services->builders);
    key_free(services->key);
    redis_address_done(&services->redis);
    redis_address_done(&services->cache_redis);
    redis_address_done(&services->blob_redis);
    kafka_options_done(&services->kafka);
}
