#include "producer/client/rerun/lock.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/store/keys.h"

#define RENEWAL_INTERVAL_MS 1000
#define POLL_MS 100

/* A lifetime of 0 deletes the key. */
static const char expire_if_ours[] =
    "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0";

int rerun_lock_take(const struct fleet *fleet, struct redis *redis, struct rerun_lock *lock,
                    struct error *err)
{
    const struct digits lease = text_of_integer(RERUN_LEASE_MS);
    lock->key = rerun_lock_key(fleet->name);
    lock->owner = token_new();
    for (bool is_first = true;; is_first = false) {
        DONE(redis_reply_done) struct redis_reply reply = { 0 };
        lock->renewed_ms = clock_monotonic_ms();
        if (redis_call(redis,
                       REDIS_WORDS("SET", lock->key, lock->owner.text, "NX", "PX", lease.text),
                       &reply, err) < 0)
            return -1;
        if (text_equal(redis_reply_text(&reply, 0), "OK"))
            break;
        if (is_first)
            fleet_notice(fleet, NOTICE_INFO, "waiting for another rerun to end");
        clock_sleep_ms(POLL_MS);
    }
    lock->redis = redis;
    return 0;
}

static int expire_after(const struct rerun_lock *lock, int64_t lifetime_ms, struct error *err)
{
    const struct digits lifetime = text_of_integer(lifetime_ms);
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(
            lock->redis,
            REDIS_WORDS("EVAL", expire_if_ours, "1", lock->key, lock->owner.text, lifetime.text),
            &reply, err) < 0)
        return -1;
    if (redis_reply_integer(&reply, 0) == 1)
        return 0;
    return error_set(err, ERR_SYSTEM,
                     "the command has stalled or Redis has lost its lock, so another rerun may be "
                     "at work; give the command again for the remaining runs");
}

int rerun_lock_keep(struct rerun_lock *lock, struct error *err)
{
    if (!lock->redis || clock_monotonic_ms() - lock->renewed_ms < RENEWAL_INTERVAL_MS)
        return 0;
    lock->renewed_ms = clock_monotonic_ms();
    return expire_after(lock, RERUN_LEASE_MS, err);
}

void rerun_lock_done(struct rerun_lock *lock)
{
    if (lock->redis && redis_is_ready(lock->redis))
        expire_after(lock, 0, &(struct error){ 0 });
    free(lock->key);
    *lock = (struct rerun_lock){ 0 };
}
