/* Receipts, which stop a side effect from starting twice. Redis keeps them for a fleet, and memory
 * for `once`. Every action is safe to repeat, as it names its owner. */
#pragma once

#include "shared/store/workspace.h"
#include "worker/core/receipt_rules.h"
#include "worker/kafka/sink.h"
#include "worker/loop/pool.h"
#include "worker/redis/trust.h"

#define RECEIPT_GATHER_MS 4

/* A workspace's next head, which a completion stores together with the result, or not at all. */
struct commit {
    const char *key;
    const char *owner; /* Of its lease. */
    const struct workspace *head;
};

struct receipt_request {
    enum receipt_action action;
    const char *operation_key;
    const char *request_hash;
    const char *owner;
    const char *run_id;
    struct slice payload; /* JSON: for a claim what it is about, and for a completion the result. */
    int64_t attempt;      /* 0 unless the unit has been started. */
    int64_t wait_ms;      /* For RECEIPT_DEFER. */
    struct commit commit; /* For RECEIPT_COMPLETE; its key is NULL if there is none. */
    bool can_wait;        /* For RECEIPT_GATHER_MS, so that more calls share an fsync. */
};

struct receipt_reply {
    enum receipt_answer answer;
    int64_t starts;       /* How often the operation has been started. */
    struct buffer result; /* With ANSWER_COMPLETED. After a claim: the owners that have lapsed. */
};

struct receipts {
    /* Copies the request. Fills in `reply` and posts `done`, unless both are NULL. */
    void (*call)(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done);
    /* Posts `task` when an action that was unavailable is worth another try. */
    void (*await)(struct receipts *receipts, enum receipt_action action, struct task *task);
    void (*free)(struct receipts *receipts);
    int64_t lease_ms;
    int64_t lifetime_ms;
    bool is_trusted; /* What Redis lacks has not happened, as far as is known. */
};

struct receipts_options {
    struct trust_options trust;
    struct sink *sink; /* For the record of a mend. */
    int64_t lease_ms;
    int64_t lifetime_ms;
    int64_t replicas; /* That must have a start before it counts. */
};

/* Blocks until Redis and Kafka answer. Later it reconnects by itself. */
int receipts_open_redis(struct loop *loop, const struct receipts_options *options,
                        struct receipts **ret_receipts, struct error *err);
struct receipts *receipts_new_in_memory(struct loop *loop);
