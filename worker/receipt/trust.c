#include "worker/receipt/trust.h"

#include "shared/base/log.h"
#include "shared/base/text.h"

/* These two give NULL where the server will not tell. */
static char *from_info(struct redis *redis, const char *section, const char *field)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    redis_call(redis, REDIS_WORDS("INFO", section), &reply, &(struct error){ 0 });
    return redis_info_field(&reply, field);
}

static char *from_config(struct redis *redis, const char *name)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    redis_call(redis, REDIS_WORDS("CONFIG", "GET", name), &reply, &(struct error){ 0 });
    return reply.count == 2 ? string_copy(redis_reply_text(&reply, 1)) : NULL;
}

int trust_check_eviction(struct redis *redis, const char *label, struct error *err)
{
    AUTO_FREE char *policy = from_info(redis, "memory", "maxmemory_policy");
    if (!policy)
        policy = from_config(redis, "maxmemory-policy");
    if (!policy && redis_call(redis, REDIS_WORDS("PING"), NULL, err) < 0)
        return -1;
    if (!policy)
        return error_set(err, ERR_MALFORMED,
                         "Redis at %s does not tell whether it evicts receipts; let its user run "
                         "INFO, or start the worker with --allow-eviction",
                         label);
    if (!text_equal(policy, "noeviction"))
        return error_set(err, ERR_MALFORMED,
                         "Redis at %s has maxmemory-policy %.40s, so it may evict a receipt; set "
                         "that to noeviction, or start the worker with --allow-eviction",
                         label, policy);
    return 0;
}

int trust_compare_epochs(const struct epoch *in_kafka, const struct epoch *in_redis,
                         const char *label, struct error *err)
{
    if (epoch_equal(in_redis, in_kafka))
        return 0;
    return error_set(
        err, ERR_MALFORMED,
        "Redis at %s %s, so it has lost keys, or is not the fleet's; check --redis-url, "
        "restore its data, or run `runfleet receipt rebuild`",
        label, *in_redis->text ? "has another epoch than Kafka" : "lacks Kafka's epoch");
}

static int check_epoch(const struct trust_options *options, struct redis *redis,
                       struct epoch *epoch, struct error *err)
{
    const struct epoch_homes *homes =
        &(struct epoch_homes){ options->kafka, redis, options->fleet };
    const char *label = options->address->label;
    if (!*epoch->text && epoch_settle(homes, epoch, err) < 0)
        return -1;
    int voided = options->allows_eviction ? 0 : epoch_void_if_evicted(homes, err);
    if (voided > 0)
        log_error(
            "Redis at %s has evicted keys, which may have been receipts, so its epoch is void",
            label);
    struct epoch found;
    if (voided < 0 || epoch_in_redis(homes, &found, err) < 0)
        return -1;
    /* A new epoch reaches Kafka first, so Kafka has no news until Redis has. */
    if (*found.text && !epoch_equal(&found, epoch) && epoch_settle(homes, epoch, err) < 0)
        return -1;
    return trust_compare_epochs(epoch, &found, label, err);
}

int trust_check(const struct trust_options *options, struct epoch *epoch, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    const char *label = options->address->label;
    if (redis_connect(options->address, &redis, err) < 0 ||
        check_epoch(options, redis, epoch, err) < 0)
        return -1;
    return options->allows_eviction ? 0 : trust_check_eviction(redis, label, err);
}

int trust_check_durability(struct redis *redis, const char *label, struct error *err)
{
    AUTO_FREE char *has_log = from_info(redis, "persistence", "aof_enabled");
    AUTO_FREE char *sync = from_config(redis, "appendfsync");
    if (text_equal(has_log, "0") || (sync && !text_equal(sync, "always")))
        return error_set(err, ERR_MALFORMED,
                         "Redis at %s may lose its newest receipts in a crash, and nobody would "
                         "notice; set appendonly yes and appendfsync always",
                         label);
    return has_log && sync;
}

void trust_review_durability(const struct redis_address *address)
{
    AUTO(redis_free) struct redis *redis = NULL;
    struct error err;
    if (redis_connect(address, &redis, &err) == 0 &&
        trust_check_durability(redis, address->label, &err) < 0)
        log_warning("%s", err.message);
}
