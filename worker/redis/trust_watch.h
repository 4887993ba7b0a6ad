/* Tracks whether runs may start on the receipts' Redis. For the loop's thread only; the checks and
 * mends of trust.h run on a thread of their own. */
#pragma once

#include "worker/loop/pool.h"
#include "worker/redis/pipeline.h"
#include "worker/redis/receipts.h"

/* The caller sets the first group of fields, which it keeps alive, and may read the second. */
struct trust_watch {
    struct loop *loop;
    const struct receipts_options *options;
    struct receipts *receipts; /* The watch keeps its `is_trusted` up to date. */
    struct pipeline *pipeline;

    int64_t starts_seen; /* The highest count in the bookmark, in this epoch. */

    struct epoch epoch;
    int64_t valid_until_ms;
    bool has_doubt, has_reconnected; /* Since the last check began. */
    struct list waiters;
    struct error logged;
    size_t logged_causes; /* In a row, with the code of `logged`. */
    struct task check, checked, mended, reconnected;

    struct pool *pool;
    bool is_busy;
    struct chore chore; /* Owns the rest while it is under way. */
    struct trust *trust;
    struct trust_inquiry inquiry;
    struct generation *mend_generation; /* Held during a mend. */
    int64_t mend_lifetime_ms;
};

/* Blocks for the first check. An untrusted Redis is not a failure, as unguarded runs can still be
 * served. */
int trust_watch_start(struct trust_watch *watch, struct error *err);
/* Accepts a zeroed watch. */
void trust_watch_done(struct trust_watch *watch);

bool trust_watch_allows(const struct trust_watch *watch);
/* The epoch under which runs may start now, or "", which no Redis has. */
struct epoch trust_watch_epoch(const struct trust_watch *watch);
/* Posts `task` once runs may start. */
void trust_watch_await(struct trust_watch *watch, struct task *task);
/* Notes what receipt.lua has answered to calls that were sent under `epoch`. */
void trust_watch_note_reply(struct trust_watch *watch, const struct epoch *epoch, bool was_refused,
                            int64_t start_count);
