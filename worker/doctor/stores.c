/* Each Redis that the worker would use, and the epoch. */
#include <inttypes.h>

#include "shared/base/text.h"
#include "worker/doctor/visit.h"
#include "worker/redis/server_checks.h"
#include "worker/redis/trust.h"

#define CHECK_URL "check that URL, and the rights of its user"
#define FULL_PERCENT 90

static bool read_address(struct visit *visit, enum setting_id id, struct redis_address *address)
{
    struct error err;
    if (!settings_text(visit->settings, id))
        return false;
    if (redis_address_read(visit->settings, id, address, &err) == 0)
        return true;
    findings_fail(&visit->findings, &err, CHECK_URL);
    return false;
}

void read_redis_addresses(struct visit *visit)
{
    struct services *services = &visit->services;
    visit->findings.check = "redis";
    if (!settings_text(visit->settings, SETTING_REDIS_URL))
        findings_add(&visit->findings, GRADE_SKIPPED,
                     "no Redis is given, and a worker needs one to serve; give --redis-url");
    visit->has_redis = read_address(visit, SETTING_REDIS_URL, &services->redis);
    visit->has_blob_redis = read_address(visit, SETTING_BLOB_REDIS_URL, &services->blob_redis);
    visit->has_cache_redis = read_address(visit, SETTING_CACHE_REDIS_URL, &services->cache_redis);
}

/* Gives -1 where the server does not tell. */
static int64_t number_in(const struct redis_reply *info, const char *field)
{
    AUTO_FREE char *text = redis_info_field(info, field);
    int64_t number;
    return text && text_to_integer(text, &number) ? number : -1;
}

static void examine_state(struct findings *findings, struct redis *redis, const char *label,
                          int64_t replicas)
{
    DONE(redis_reply_done) struct redis_reply info = { 0 };
    redis_call(redis, REDIS_WORDS("INFO"), &info, &(struct error){ 0 });
    AUTO_FREE char *role = redis_info_field(&info, "role");
    int64_t most = number_in(&info, "maxmemory");
    int64_t connected = number_in(&info, "connected_slaves");
    if (text_equal(role, "slave"))
        findings_add(findings, GRADE_FAILED, "Redis at %s is a replica; name its primary", label);
    if (number_in(&info, "cluster_enabled") > 0)
        findings_add(findings, GRADE_FAILED,
                     "Redis at %s is part of a cluster; name a server that stands alone", label);
    if (most > 0 && number_in(&info, "used_memory") > most / 100 * FULL_PERCENT)
        findings_add(findings, GRADE_WARNING,
                     "Redis at %s has used over %d%% of its memory; raise maxmemory", label,
                     FULL_PERCENT);
    if (connected >= 0 && connected < replicas)
        findings_add(findings, GRADE_FAILED,
                     "Redis at %s has %" PRId64 " replicas, so no guarded run would start; connect "
                     "%" PRId64 ", or lower --redis-replicas",
                     label, connected, replicas);
}

static void examine_receipts(struct visit *visit, struct redis *redis, const char *label)
{
    struct findings *findings = &visit->findings;
    struct error err;
    examine_state(findings, redis, label,
                  settings_integer(visit->settings, SETTING_REDIS_REPLICAS));
    if (server_check_eviction(redis, label, &err) == 0)
        findings_add(findings, GRADE_OK, "Redis at %s evicts no receipt", label);
    else if (err.code == ERR_MALFORMED && settings_switch(visit->settings, SETTING_ALLOW_EVICTION))
        findings_add(findings, GRADE_WARNING,
                     "Redis at %s may evict a receipt, which --allow-eviction accepts; set "
                     "maxmemory-policy to noeviction",
                     label);
    else
        findings_fail(findings, &err, CHECK_URL);

    int durability = server_check_durability(redis, label, &err);
    if (durability < 0)
        findings_add(findings, GRADE_WARNING, "%s", err.message);
    else if (durability == 0)
        findings_add(findings, GRADE_SKIPPED,
                     "Redis at %s does not tell whether it survives a crash; see that it has "
                     "appendonly yes and appendfsync always",
                     label);
    else
        findings_add(findings, GRADE_OK, "Redis at %s syncs each receipt to its disk", label);
}

static int compare_epochs(struct visit *visit, const struct epoch_homes *homes, const char *label,
                          struct error *err)
{
    DONE(epoch_log_done) struct epoch_log log = { 0 };
    struct bookmark_terms terms = { 0 };
    struct bookmark_state bookmark;
    struct evictions evictions;
    if (epoch_read_log(homes, &log, err) < 0 || epoch_in_redis(homes, &terms.epoch, err) < 0 ||
        bookmark_look(homes, &terms, &bookmark, err) < 0 ||
        epoch_count_evictions(homes, &evictions, err) < 0)
        return -1;
    if (!*log.current.text) {
        findings_add(&visit->findings, GRADE_OK,
                     "the fleet is new: its first worker sets the epoch");
        return 0;
    }
    enum trust_level level = trust_judge(&log, &terms.epoch, &bookmark, label, err);
    if (level == TRUST_UNFIT || (level != TRUST_SOUND && bookmark.trouble.code))
        return -1;
    if (level != TRUST_SOUND)
        findings_add(&visit->findings, GRADE_WARNING,
                     "%s; check that it is the fleet's Redis, and start a worker", err->message);
    else if (evictions.count > 0 && evictions.count != evictions.forgiven &&
             !settings_switch(visit->settings, SETTING_ALLOW_EVICTION))
        findings_add(&visit->findings, GRADE_WARNING,
                     "Redis at %s has evicted keys, so workers will mend its receipts; see that it "
                     "evicts no more",
                     label);
    else
        findings_add(&visit->findings, GRADE_OK, "Kafka and Redis both have the epoch %s",
                     log.current.text);
    return 0;
}

static void examine_main(struct visit *visit, struct redis *redis, const char *label)
{
    const struct epoch_homes homes = { &visit->services.kafka, redis,
                                       settings_text(visit->settings, SETTING_FLEET) };
    struct error err;
    examine_receipts(visit, redis, label);
    visit->findings.check = "epoch";
    if (!visit->has_epoch_topic)
        findings_add(&visit->findings, GRADE_SKIPPED,
                     "the epoch in Kafka cannot be read; mend that first");
    else if (compare_epochs(visit, &homes, label, &err) < 0)
        findings_fail(&visit->findings, &err, "check the rights of Kafka's and Redis's users");
}

static void examine_blobs(struct visit *visit, struct redis *redis, const char *label)
{
    struct findings *findings = &visit->findings;
    size_t faults = findings_faults(findings);
    struct error err;
    examine_state(findings, redis, label, 0);
    if (server_check_eviction(redis, label, &err) < 0)
        findings_add(findings, GRADE_WARNING,
                     "Redis at %s may evict the files of workspaces; set maxmemory-policy to "
                     "noeviction",
                     label);
    if (server_check_durability(redis, label, &err) < 0)
        findings_add(findings, GRADE_WARNING,
                     "Redis at %s may lose the newest files of workspaces in a crash; set "
                     "appendonly yes and appendfsync always",
                     label);
    if (findings_faults(findings) == faults)
        findings_add(findings, GRADE_OK, "Redis at %s is fit for the blob store", label);
}

static void examine_cache(struct visit *visit, struct redis *redis, const char *label)
{
    size_t faults = findings_faults(&visit->findings);
    examine_state(&visit->findings, redis, label, 0);
    if (findings_faults(&visit->findings) == faults)
        findings_add(&visit->findings, GRADE_OK,
                     "Redis at %s is fit for the cache, which may evict and need not persist",
                     label);
}

static void call_on(struct visit *visit, const struct redis_address *address,
                    void (*examine)(struct visit *visit, struct redis *redis, const char *label))
{
    AUTO(redis_free) struct redis *redis = NULL;
    struct error err;
    visit->findings.check = "redis";
    if (redis_connect(address, &redis, &err) < 0 ||
        redis_call(redis, REDIS_WORDS("PING"), NULL, &err) < 0)
        findings_fail(&visit->findings, &err, CHECK_URL);
    else
        examine(visit, redis, address->label);
}

void examine_redis(struct visit *visit)
{
    if (visit->has_redis)
        call_on(visit, &visit->services.redis, examine_main);
    if (visit->has_blob_redis)
        call_on(visit, &visit->services.blob_redis, examine_blobs);
    if (visit->has_cache_redis)
        call_on(visit, &visit->services.cache_redis, examine_cache);
}
