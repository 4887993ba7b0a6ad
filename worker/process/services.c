#include "worker/process/services.h"

#include <inttypes.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/kafka/admin.h"
#include "worker/intake/origin.h"

#define MS_PER_HOUR (3600 * MS_PER_SECOND)
#define MS_PER_DAY (24 * MS_PER_HOUR)

#define RECEIPT_DAYS_LEAST 30

static int read_keys(const struct settings *settings, struct services *services, struct error *err)
{
    if (key_load_private(settings_text(settings, SETTING_AUDIT_KEY), &services->key, err) < 0 ||
        keyring_load(&services->publishers, settings_list(settings, SETTING_TRUST), err) < 0 ||
        keyring_load(&services->builders, settings_list(settings, SETTING_TRUST_BUILDS), err) < 0)
        return -1;
    if (services->builders.count > 0)
        keyring_add(&services->builders, services->key);
    return 0;
}

int services_read(const struct settings *settings, struct services *services, struct error *err)
{
    if (settings_require(settings, SETTING_AUDIT_KEY, err) < 0) {
        error_append(err, "; `runfleet keygen FILE` makes one");
        return -1;
    }
    if (kafka_options_read(settings, &services->kafka, err) < 0 ||
        redis_address_read(settings, SETTING_REDIS_URL, &services->redis, err) < 0 ||
        redis_address_read(settings, SETTING_CACHE_REDIS_URL, &services->cache_redis, err) < 0)
        return -1;
    return read_keys(settings, services, err);
}

/* A receipt must last as long as its request could be delivered again. */
static int choose_receipt_days(const struct settings *settings, const struct services *services,
                               const struct policies *policies, int64_t *ret_days,
                               struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    for (size_t i = 0; i < policies->count; i++)
        strings_add(&topics, policies->items[i].topic);
    int64_t retention_ms = 0;
    if (kafka_longest_retention(&services->kafka, &topics, &retention_ms, err) < 0) {
        if (err->code != ERR_NOT_SUPPORTED)
            return -1;
        log_warning("%s. Make sure that --receipt-days is longer", err->message);
    }

    int64_t most = setting_table[SETTING_RECEIPT_DAYS].most;
    int64_t needed = retention_ms / MS_PER_DAY < most ? retention_ms / MS_PER_DAY + 1 : most;
    *ret_days = needed > RECEIPT_DAYS_LEAST ? needed : RECEIPT_DAYS_LEAST;
    if (settings->given[SETTING_RECEIPT_DAYS])
        *ret_days = settings_integer(settings, SETTING_RECEIPT_DAYS);
    if (*ret_days < needed)
        log_warning("requests may stay in Kafka for %" PRId64 " days, so one that is read again "
                    "may outlive its receipt; raise --receipt-days",
                    needed);
    return 0;
}

static int connect_redis(const struct settings *settings, struct services *services,
                         struct host *host, struct error *err)
{
    struct engine *engine = &host->engine;
    const char *fleet = settings_text(settings, SETTING_FLEET);
    const struct line_options line = { engine->loop, engine->pool, .address = &services->redis };
    int64_t days;
    if (journal_open(&line, fleet, &engine->journal, err) < 0 ||
        choose_receipt_days(settings, services, &host->policies, &days, err) < 0)
        return -1;

    const struct receipts_options receipts = {
        .trust = { &services->redis, &services->kafka, fleet,
                   settings_switch(settings, SETTING_ALLOW_EVICTION) },
        .replicas = settings_integer(settings, SETTING_REDIS_REPLICAS),
        .lease_ms = settings_integer(settings, SETTING_LEASE_SECONDS) * MS_PER_SECOND,
        .lifetime_ms = days * MS_PER_DAY,
    };
    const struct remote_options remote = {
        .blobs = &services->redis,
        .cache = &services->cache_redis,
        .fleet = fleet,
        .lease_ms = receipts.lease_ms,
        .lifetime_ms = settings_integer(settings, SETTING_CACHE_HOURS) * MS_PER_HOUR,
        .budget = (size_t)settings_integer(settings, SETTING_CACHE_MB) * MIB,
        .key = services->key,
        .builders = &services->builders,
    };
    if (receipts_open_redis(engine->loop, engine->pool, &receipts, &engine->receipts, err) < 0)
        return -1;
    return remote_open(&remote, &host->depot.remote, err);
}

static int open_sink(const char *fleet, const struct services *services, struct host *host,
                     struct error *err)
{
    struct topic_name audit_topic = topic_name(fleet, TOPIC_AUDIT);
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, audit_topic.text);
    strings_add(&topics, host->engine.dead_topic.text);
    for (size_t i = 0; i < host->policies.count; i++)
        if (!strings_contain(&topics, host->policies.items[i].results_topic))
            strings_add(&topics, host->policies.items[i].results_topic);

    const struct kafka_sink_options options = { &services->kafka, &topics, audit_topic.text,
                                                services->key };
    struct sink *sink = NULL;
    if (sink_open_kafka(host->engine.loop, &options, &sink, err) < 0)
        return -1;
    host_set_sink(host, sink);
    return 0;
}

int services_connect(const struct settings *settings, struct services *services, struct host *host,
                     struct group **ret_group, struct error *err)
{
    struct engine *engine = &host->engine;
    const char *fleet = settings_text(settings, SETTING_FLEET);
    const struct registry_options registry = {
        engine->loop, engine->pool, &services->kafka, fleet, &services->publishers, &host->catalog,
    };
    if (connect_redis(settings, services, host, err) < 0 ||
        open_sink(fleet, services, host, err) < 0 ||
        (services->publishers.count > 0 && registry_open(&registry, &engine->registry, err) < 0) ||
        listener_open(engine, &services->kafka, fleet, &services->listener, err) < 0 ||
        origins_settle(&host->policies, &services->kafka, &services->redis, fleet,
                       &services->origins, err) < 0)
        return -1;
    return group_join(engine, &services->kafka, fleet, services->origins, ret_group, err);
}

void services_done(struct services *services)
{
    json_free(services->origins);
    keyring_done(&services->publishers);
    keyring_done(&services->builders);
    key_free(services->key);
    redis_address_done(&services->redis);
    redis_address_done(&services->cache_redis);
    kafka_options_done(&services->kafka);
}
