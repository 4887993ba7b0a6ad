#include "worker/redis/trust_watch.h"

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"

#define CHECK_INTERVAL_MS (EPOCH_LEASE_MS / 3)
#define RECHECK_INTERVAL_MS 250
#define CAUSES_PER_OUTAGE 3

static void check_trust(struct chore *chore)
{
    struct trust_watch *watch = CONTAINER_OF(chore, struct trust_watch, chore);
    trust_check(watch->trust, &watch->inquiry);
}

static void mend_redis(struct chore *chore)
{
    struct trust_watch *watch = CONTAINER_OF(chore, struct trust_watch, chore);
    trust_mend(watch->trust, &watch->mend_generation->policies, watch->mend_lifetime_ms,
               &watch->inquiry);
}

static void submit(struct trust_watch *watch, void (*work)(struct chore *chore), struct task *done)
{
    watch->is_busy = true;
    watch->chore = (struct chore){ .work = work, .done = done };
    pool_submit(watch->pool, &watch->chore);
}

static void begin_check(struct task *task)
{
    struct trust_watch *watch = CONTAINER_OF(task, struct trust_watch, check);
    watch->inquiry = (struct trust_inquiry){ watch->has_doubt, watch->has_reconnected, watch->epoch,
                                             .starts_seen = watch->starts_seen };
    watch->has_doubt = watch->has_reconnected = false;
    submit(watch, check_trust, &watch->checked);
}

static void check_after(struct trust_watch *watch, int64_t delay_ms)
{
    watch->is_busy = false;
    bool is_urgent = watch->has_doubt || watch->has_reconnected;
    loop_post_after(watch->loop, &watch->check, is_urgent ? 0 : delay_ms);
}

static void log_cause(struct trust_watch *watch)
{
    const struct error *cause = &watch->inquiry.cause;
    if (watch->logged.code != cause->code)
        watch->logged_causes = 0;
    /* An outage's first message, such as of a closed connection, may not name its lasting cause. */
    bool is_known = watch->logged_causes > 0 &&
                    (text_equal(watch->logged.message, cause->message) ||
                     (cause->code == ERR_UNREACHABLE && watch->logged_causes >= CAUSES_PER_OUTAGE));
    if (!is_known) {
        log_error("%s. Guarded runs wait; the others go on", cause->message);
        watch->logged_causes++;
    }
    watch->logged = *cause;
}

static void accept_redis(struct trust_watch *watch)
{
    const struct trust_inquiry *inquiry = &watch->inquiry;
    bool is_same_epoch = epoch_equal(&watch->epoch, &inquiry->epoch);
    if (watch->logged.code != ERR_NONE)
        log_info("Redis can be trusted again, and guarded runs go on");
    watch->logged.code = ERR_NONE;
    watch->receipts->is_trusted = true;
    if (!is_same_epoch || inquiry->start_count > watch->starts_seen)
        watch->starts_seen = inquiry->start_count;
    watch->epoch = inquiry->epoch;
    watch->valid_until_ms = inquiry->valid_until_ms;
    /* The same host name has led the pipeline and the check to different servers. */
    if (inquiry->has_doubt && is_same_epoch)
        pipeline_reconnect(watch->pipeline, "Redis refuses claims, although it looks sound");
    loop_post_all(watch->loop, &watch->waiters);
}

static void begin_mend(struct trust_watch *watch)
{
    watch->mend_generation = generation_hold(*watch->options->generation);
    watch->mend_lifetime_ms = watch->receipts->lifetime_ms;
    submit(watch, mend_redis, &watch->mended);
}

static void on_checked(struct task *task)
{
    struct trust_watch *watch = CONTAINER_OF(task, struct trust_watch, checked);
    enum trust_level level = watch->inquiry.level;
    if (level == TRUST_SOUND) {
        if (!watch->has_doubt && !watch->has_reconnected)
            accept_redis(watch);
        check_after(watch, CHECK_INTERVAL_MS);
        return;
    }

    log_cause(watch);
    watch->valid_until_ms = 0;
    watch->receipts->is_trusted &= level == TRUST_UNKNOWN;
    if (level == TRUST_NEEDS_MEND)
        begin_mend(watch);
    else
        check_after(watch, CHECK_INTERVAL_MS);
}

static void on_mended(struct task *task)
{
    struct trust_watch *watch = CONTAINER_OF(task, struct trust_watch, mended);
    generation_release(TAKE(watch->mend_generation));
    AUTO_JSON struct json *event = TAKE(watch->inquiry.event);
    if (event)
        sink_audit(watch->options->sink, event, NULL);
    else
        log_cause(watch);
    check_after(watch, event ? 0 : RECHECK_INTERVAL_MS);
}

static void check_at_once(struct trust_watch *watch)
{
    watch->valid_until_ms = 0;
    if (!watch->is_busy)
        loop_post(watch->loop, &watch->check);
}

static void on_reconnected(struct task *task)
{
    struct trust_watch *watch = CONTAINER_OF(task, struct trust_watch, reconnected);
    watch->has_reconnected = true;
    check_at_once(watch);
}

int trust_watch_start(struct trust_watch *watch, struct error *err)
{
    const struct receipts_options *options = watch->options;
    watch->trust = trust_new(&options->trust, options->lease_ms);
    watch->reconnected.run = on_reconnected;
    pipeline_notify(watch->pipeline, &watch->reconnected);
    watch->check.run = begin_check;
    watch->checked.run = on_checked;
    watch->mended.run = on_mended;
    if (pool_new(watch->loop, 1, &watch->pool, err) < 0)
        return -1;

    trust_check(watch->trust, &watch->inquiry);
    *err = watch->inquiry.cause;
    if (watch->inquiry.level == TRUST_UNKNOWN)
        return -1;
    on_checked(&watch->checked);
    return 0;
}

void trust_watch_done(struct trust_watch *watch)
{
    if (watch->trust)
        trust_interrupt(watch->trust);
    pool_free(TAKE(watch->pool));
    trust_free(TAKE(watch->trust));
    generation_release(TAKE(watch->mend_generation));
    json_free(TAKE(watch->inquiry.event));
    task_cancel(&watch->check);
    task_cancel(&watch->checked);
    task_cancel(&watch->mended);
}

bool trust_watch_allows(const struct trust_watch *watch)
{
    return clock_monotonic_ms() < watch->valid_until_ms;
}

struct epoch trust_watch_epoch(const struct trust_watch *watch)
{
    return trust_watch_allows(watch) ? watch->epoch : (struct epoch){ "" };
}

void trust_watch_await(struct trust_watch *watch, struct task *task)
{
    list_append(&watch->waiters, &task->link);
}

void trust_watch_note_reply(struct trust_watch *watch, const struct epoch *epoch, bool was_refused,
                            int64_t start_count)
{
    if (!epoch_equal(epoch, &watch->epoch))
        return;
    if (start_count > watch->starts_seen)
        watch->starts_seen = start_count;
    if (was_refused && watch->valid_until_ms > 0) {
        watch->has_doubt = true;
        check_at_once(watch);
    }
}
