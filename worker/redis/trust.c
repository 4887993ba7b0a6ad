#include "worker/redis/trust.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/ends.h"
#include "shared/record/topics.h"
#include "shared/store/receipt/mend.h"
#include "worker/redis/server_checks.h"
#include "worker/redis/spot_check.h"

/* Each claim checks Redis itself. This interval is for an idle worker, and to move the bookmark. */
#define LOOK_INTERVAL_MS 4000
/* The bookmark moves once per lease, within these bounds. An older claim may have to be made again,
 * and a mend reads up to twice this span of the trail besides what was lost. */
#define MOVE_INTERVAL_LEAST_MS 5000
#define MOVE_INTERVAL_LONGEST_MS 30000
/* Long enough for a failover, and short enough not to hold a stop up. */
#define DELIVERY_PROPERTY "message.timeout.ms=15000"

struct trust {
    struct trust_options options;
    int64_t lease_ms;
    struct kafka_options kafka; /* The worker's options, with DELIVERY_PROPERTY. */
    struct epoch_homes homes;   /* Owns its connection, which may be NULL. */
    bool is_new_connection;
    struct kafka_ends *ends;
    char *who;

    struct epoch_log log;
    int64_t log_end, log_checked_ms;
    struct bookmark_terms terms;
    struct bookmark_state bookmark;
    bool was_spot_checked;
    int64_t next_look_ms; /* 0 unless the last look found Redis sound. */

    struct mend mend;
    atomic_bool is_interrupted;
};

struct trust *trust_new(const struct trust_options *options, int64_t lease_ms)
{
    struct trust *trust = NEW(struct trust);
    trust->options = *options;
    trust->lease_ms = lease_ms;
    trust->kafka = *options->kafka;
    trust->kafka.properties = (struct strings){ 0 };
    strings_add_all(&trust->kafka.properties, &options->kafka->properties);
    strings_add(&trust->kafka.properties, DELIVERY_PROPERTY);
    trust->homes = (struct epoch_homes){ &trust->kafka, .fleet = options->fleet };
    trust->who = string_format("the worker %s with Redis at %s", options->worker_name,
                               options->address->label);
    trust->log_end = -1;
    trust->terms.interval_ms = lease_ms < MOVE_INTERVAL_LEAST_MS     ? MOVE_INTERVAL_LEAST_MS
                               : lease_ms > MOVE_INTERVAL_LONGEST_MS ? MOVE_INTERVAL_LONGEST_MS
                                                                     : lease_ms;
    return trust;
}

void trust_free(struct trust *trust)
{
    if (!trust)
        return;
    kafka_ends_free(trust->ends);
    redis_free(trust->homes.redis);
    epoch_log_done(&trust->log);
    strings_done(&trust->kafka.properties);
    free(trust->who);
    free(trust);
}

void trust_interrupt(struct trust *trust)
{
    trust->is_interrupted = true;
}

static int check_not_foreign(const struct epoch_log *log, const struct epoch *in_redis,
                             const char *label, struct error *err)
{
    if (!*in_redis->text || epoch_log_knows(log, in_redis))
        return 0;
    return error_set(
        err, ERR_MALFORMED,
        "Redis at %s has an epoch that Kafka does not know, so it is not this fleet's; "
        "check --redis-url, or take it over with `runfleet receipt rebuild`",
        label);
}

enum trust_level trust_judge(const struct epoch_log *log, const struct epoch *in_redis,
                             const struct bookmark_state *bookmark, const char *label,
                             struct error *ret_cause)
{
    if (check_not_foreign(log, in_redis, label, ret_cause) < 0)
        return TRUST_UNFIT;
    bool is_current = epoch_equal(in_redis, &log->current);
    if (is_current && (bookmark->is_continuous || !log->has_bookmark))
        return TRUST_SOUND;

    if (bookmark->trouble.code != ERR_NONE)
        *ret_cause = bookmark->trouble;
    else
        error_record(ret_cause, ERR_MALFORMED, 0,
                     "Redis at %s %s, so workers mend its receipts from the audit trail", label,
                     !*in_redis->text ? "lacks Kafka's epoch"
                     : is_current     ? "may have lost writes in a restart, a failover or a restore"
                                      : "has an earlier epoch than Kafka");
    return TRUST_NEEDS_MEND;
}

/* Returns 1 if the topic has grown. */
static int follow_log(struct trust *trust, struct error *err)
{
    int64_t began_ms = clock_monotonic_ms(), end;
    struct topic_name topic = topic_name(trust->homes.fleet, TOPIC_EPOCH);
    if (kafka_end_of_first(trust->ends, topic.text, &end, err) < 0)
        return -1;
    bool has_grown = end != trust->log_end;
    if (has_grown && epoch_read_log(&trust->homes, &trust->log, err) < 0)
        return -1;
    trust->log_end = end;
    trust->log_checked_ms = began_ms;
    return has_grown;
}

static int find_trail_ends(struct trust *trust, struct json **ret_ends, struct error *err)
{
    struct topic_name topic = topic_name(trust->homes.fleet, TOPIC_AUDIT);
    return kafka_ends_of_topic(trust->ends, topic.text, ret_ends, err);
}

/* Writes a fleet's first bookmark. No run starts before Kafka tells of one, so trail ends that were
 * noted earlier are safe, however many workers do this at once. Redis is written first, so that all
 * propose the same epoch, and one that dies in between leaves nothing like a loss. */
static enum trust_level begin_bookmark(struct trust *trust, struct error *err)
{
    const struct epoch_homes *homes = &trust->homes;
    AUTO_JSON struct json *ends = NULL;
    if (find_trail_ends(trust, &ends, err) < 0 || follow_log(trust, err) < 0)
        return TRUST_UNKNOWN;
    const struct epoch current = trust->log.current;
    if (trust->log.has_bookmark)
        return TRUST_SOUND;

    struct epoch epoch = *current.text ? current : epoch_new();
    if ((!*current.text && epoch_forgive_evictions(homes, err) < 0) ||
        bookmark_begin(homes, ends, &epoch, err) < 0)
        return TRUST_UNFIT;
    trust->is_new_connection = false;
    trust->was_spot_checked = true;
    AUTO_JSON struct json *record = epoch_record_new(&current, &epoch, NULL, clock_unix_ms());
    return epoch_write_log(homes, record, &trust->log, err) < 0 ? TRUST_UNKNOWN : TRUST_SOUND;
}

static int connect_redis(struct trust *trust, struct error *err)
{
    if (trust->homes.redis && redis_is_ready(trust->homes.redis))
        return 0;
    redis_free(TAKE(trust->homes.redis));
    trust->is_new_connection = true;
    return redis_connect(trust->options.address, &trust->homes.redis, err);
}

static int void_if_evicted(struct trust *trust, struct error *err)
{
    int voided = trust->options.allows_eviction ? 0 : epoch_void_if_evicted(&trust->homes, err);
    if (voided > 0) {
        log_error(
            "Redis at %s has evicted keys, which may have been receipts, so its epoch is void",
            trust->options.address->label);
        trust->terms.epoch = (struct epoch){ "" };
    }
    return voided;
}

/* Fills in the epoch of `terms`. Gives TRUST_SOUND if it has found nothing wrong so far. */
static enum trust_level read_epoch(struct trust *trust, struct error *err)
{
    const struct epoch_log *log = &trust->log;
    struct epoch *epoch = &trust->terms.epoch;
    if (connect_redis(trust, err) < 0 || epoch_in_redis(&trust->homes, epoch, err) < 0)
        return TRUST_UNFIT;
    if (!log->has_bookmark && (!*log->current.text || epoch_equal(epoch, &log->current))) {
        enum trust_level level = begin_bookmark(trust, err);
        if (level != TRUST_SOUND)
            return level;
        if (epoch_in_redis(&trust->homes, epoch, err) < 0)
            return TRUST_UNFIT;
    }
    /* A new epoch reaches Kafka first, so Kafka has no news until Redis has. */
    if (!epoch_equal(epoch, &log->current) && follow_log(trust, err) < 0)
        return TRUST_UNKNOWN;
    return TRUST_SOUND;
}

/* Once is enough, as the worker knows the count of starts from then on. */
static int spot_check(struct trust *trust, struct error *err)
{
    if (trust->was_spot_checked || !trust->bookmark.is_continuous)
        return 0;
    int status = spot_check_finds_loss(&trust->homes, err);
    if (status < 0 && !redis_is_ready(trust->homes.redis))
        return -1;
    if (status < 0)
        log_warning("cannot compare Redis with the audit trail: %s", err->message);
    if (status > 0 && bookmark_doubt(&trust->homes, err) < 0)
        return -1;
    trust->bookmark.is_continuous = status <= 0;
    trust->was_spot_checked = true;
    return 0;
}

/* Fills in `bookmark`. It writes nothing to the Redis of another fleet. */
static int read_bookmark(struct trust *trust, const struct trust_inquiry *inquiry,
                         struct error *err)
{
    const struct epoch_homes *homes = &trust->homes;
    const char *label = trust->options.address->label;
    const struct epoch *epoch = &trust->terms.epoch;
    if (check_not_foreign(&trust->log, epoch, label, err) < 0 || void_if_evicted(trust, err) < 0 ||
        bookmark_greet(homes, trust->options.key, trust->is_new_connection, err) < 0)
        return -1;
    trust->is_new_connection = false;
    trust->terms.starts_seen = epoch_equal(epoch, &inquiry->epoch_seen) ? inquiry->starts_seen : 0;
    if (bookmark_look(homes, &trust->terms, &trust->bookmark, err) < 0 ||
        spot_check(trust, err) < 0)
        return -1;
    return trust->options.allows_eviction ? 0 : server_check_eviction(homes->redis, label, err);
}

/* Objects to a notice of a mend. This Redis was found sound after the notice was read, so the
 * notice is about another Redis. */
static int object(struct trust *trust, struct error *err)
{
    log_warning("somebody would mend another Redis than the one at %s, which is sound, so this "
                "worker objects; check that all workers have the same --redis-url",
                trust->options.address->label);
    AUTO_JSON struct json *objection =
        epoch_objection_new(&trust->log.notice, trust->who, clock_unix_ms());
    return epoch_write_log(&trust->homes, objection, &trust->log, err);
}

/* A move that fails only makes the next mend read more. */
static void move_bookmark(struct trust *trust)
{
    AUTO_JSON struct json *ends = NULL;
    struct error err;
    if (find_trail_ends(trust, &ends, &err) < 0 ||
        bookmark_move(&trust->homes, &trust->terms, ends, &err) < 0)
        log_debug("the bookmark stays where it is: %s", err.message);
}

static enum trust_level examine(struct trust *trust, struct trust_inquiry *inquiry)
{
    struct error *cause = &inquiry->cause;
    const struct token notice = trust->log.notice;
    trust->next_look_ms = 0;
    enum trust_level level = read_epoch(trust, cause);
    if (level != TRUST_SOUND)
        return level;
    if (read_bookmark(trust, inquiry, cause) < 0)
        return TRUST_UNFIT;
    level = trust_judge(&trust->log, &trust->terms.epoch, &trust->bookmark,
                        trust->options.address->label, cause);
    if (level != TRUST_SOUND)
        return level;
    if (*notice.text && text_equal(notice.text, trust->log.notice.text) && object(trust, cause) < 0)
        return TRUST_UNKNOWN;
    if (*trust->log.notice.text || !epoch_equal(&trust->terms.epoch, &trust->log.current)) {
        error_record(cause, ERR_MALFORMED, 0, "somebody is replacing the epoch");
        return TRUST_UNFIT;
    }
    if (trust->bookmark.is_due)
        move_bookmark(trust);
    trust->next_look_ms = clock_monotonic_ms() + LOOK_INTERVAL_MS;
    return TRUST_SOUND;
}

void trust_check(struct trust *trust, struct trust_inquiry *inquiry)
{
    int has_news = -1;
    if (inquiry->has_doubt || inquiry->has_reconnected)
        trust->next_look_ms = 0;
    if (inquiry->has_reconnected)
        redis_free(TAKE(trust->homes.redis));
    if (trust->ends || kafka_ends_open(&trust->kafka, &trust->ends, &inquiry->cause) == 0)
        has_news = follow_log(trust, &inquiry->cause);

    if (has_news < 0)
        inquiry->level = TRUST_UNKNOWN;
    else if (has_news || clock_monotonic_ms() >= trust->next_look_ms)
        inquiry->level = examine(trust, inquiry);
    else
        inquiry->level = TRUST_SOUND;
    inquiry->epoch = trust->terms.epoch;
    inquiry->start_count = trust->bookmark.starts;
    inquiry->valid_until_ms = trust->log_checked_ms + EPOCH_LEASE_MS;
}

static int heed_interruption(struct mend *mend, const char *what, size_t done, size_t total,
                             struct error *err)
{
    (void)what, (void)done, (void)total;
    if (CONTAINER_OF(mend, struct trust, mend)->is_interrupted)
        return error_set(err, ERR_SYSTEM, "the worker is ending");
    return 0;
}

/* Signing keys are read last, as other workers add theirs once they have seen the notice. */
static int mend_redis(struct trust *trust, const struct policies *policies, int64_t lifetime_ms,
                      struct json **ret_event, struct error *err)
{
    int status = mend_begin(&trust->mend, &trust->terms.epoch, err);
    if (status <= 0)
        return status;

    DONE(keyring_done) struct keyring keys = { 0 };
    AUTO(verifier_free) struct verifier *verifier = verifier_new(&keys);
    keyring_add(&keys, trust->options.key);
    verifier_excuse_unknown_keys(verifier);
    const struct mend_terms terms = { verifier, policies, lifetime_ms, trust->lease_ms, false };
    AUTO_JSON struct json *event = audit_event_new("receipts_mended", clock_unix_ms());
    json_put_string(event, "worker", trust->options.worker_name);
    mend_describe(&trust->mend, event);
    if (bookmark_read_keys(&trust->homes, &keys, err) < 0 ||
        mend_restore(&trust->mend, &terms, event, err) < 0 || mend_finish(&trust->mend, err) < 0)
        return -1;
    log_info("restored %" PRId64 " receipts from %" PRId64 " audit records",
             json_integer(json_get(event, "restored"), 0),
             json_integer(json_get(event, "records_read"), 0));
    *ret_event = TAKE(event);
    return 0;
}

void trust_mend(struct trust *trust, const struct policies *policies, int64_t lifetime_ms,
                struct trust_inquiry *inquiry)
{
    trust->mend = (struct mend){ trust->homes, trust->who, .on_progress = heed_interruption };
    struct error err = { 0 };
    bool has_failed = mend_redis(trust, policies, lifetime_ms, &inquiry->event, &err) < 0 &&
                      !trust->is_interrupted;
    if (has_failed) {
        error_prefix(&err, ERR_MALFORMED, "cannot mend Redis at %s", trust->options.address->label);
        inquiry->cause = err;
    }
    mend_done(&trust->mend, has_failed ? err.message : "");
}
