/* Receipts, which stop a side effect from starting twice. Redis keeps them for a fleet, and memory
 * for `once`. Every action is safe to repeat, as it names its owner. */
#pragma once

#include "shared/redis/address.h"
#include "worker/loop/pool.h"

enum receipt_action {
    RECEIPT_PEEK,     /* Changes nothing, but that a lease which is over shows as ambiguous. */
    RECEIPT_CLAIM,    /* Takes an operation that nobody has started. */
    RECEIPT_RECLAIM,  /* Takes an ambiguous one too. */
    RECEIPT_START,    /* From here on, silence means ambiguous. */
    RECEIPT_RENEW,    /* Extends the lease. */
    RECEIPT_COMPLETE, /* Stores the result. */
    RECEIPT_RELEASE,  /* It provably never started. */
    RECEIPT_FORSAKE,  /* It may have started, and its end was not seen. */
};

enum receipt_answer {
    ANSWER_YOURS, /* The action was taken. */
    ANSWER_ABSENT,
    ANSWER_BUSY,
    ANSWER_COMPLETED,
    ANSWER_AMBIGUOUS,
    ANSWER_CONFLICT,
    ANSWER_NOT_YOURS,
    ANSWER_UNAVAILABLE, /* The action may or may not have been taken. */
};

struct receipt_request {
    enum receipt_action action;
    const char *operation_key;
    const char *request_hash;
    const char *owner;
    const char *run_id;
    struct slice result; /* For RECEIPT_COMPLETE. */
};

struct receipt_reply {
    enum receipt_answer answer;
    int64_t starts;       /* How often the operation has been started. */
    struct buffer result; /* With ANSWER_COMPLETED. */
};

struct receipts {
    /* Copies the request. Fills in `reply` and posts `done`, unless both are NULL. */
    void (*call)(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done);
    /* Posts `task` when a call that was unavailable is worth another try. */
    void (*await)(struct receipts *receipts, struct task *task);
    void (*free)(struct receipts *receipts);
    int64_t lease_ms;
};

struct receipts_options {
    const struct redis_address *address; /* Borrowed. */
    const char *fleet;                   /* Borrowed. */
    int64_t lease_ms;
    int64_t lifetime_ms;
};

/* Blocks until Redis answers. Later it reconnects by itself. */
int receipts_open_redis(struct loop *loop, struct pool *pool,
                        const struct receipts_options *options, struct receipts **ret_receipts,
                        struct error *err);
struct receipts *receipts_new_in_memory(struct loop *loop);
