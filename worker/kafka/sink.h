/* Where results and audit events go: to Kafka for a fleet, and to a descriptor for `once`. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/format/json.h"
#include "shared/kafka/writer.h"
#include "worker/core/key_order.h"
#include "worker/core/window.h"
#include "worker/loop/loop.h"

/* A record on its way. Its sender keeps it until `done` has run, and a result's bytes too. */
struct letter {
    struct kafka_record record;
    struct slice spare_key;       /* For a record without a key, on a topic that needs one. */
    const struct ticket *answers; /* The request, if this is its result. */
    bool keeps_order;             /* The next one with its key waits for it; see key_order.h. */
    bool goes_alone;              /* In a batch of its own, which is slow. */
    struct task *done;

    /* These tell how it went. */
    struct delivery delivery;
    bool is_at_fault; /* If it was refused, it would be again. Otherwise try it alone. */

    /* The sink's. */
    struct destination *destination;
    bool went_keyless;
};

struct sink {
    /* Posts `done`, which may be NULL, once the event and a seal after it are acknowledged. Events
     * are acknowledged in order, and are tried until they are. Their tasks keep that order, but
     * that of an urgent event may come early; `started` and `released` always are urgent. None is
     * taken after worker_stopped. */
    void (*audit)(struct sink *sink, const struct json *event, struct task *done, bool is_urgent);
    void (*send)(struct sink *sink, struct letter *letter);
    void (*free)(struct sink *sink);
    /* Whether requests wait for a slot; see pace.h. Only a sink to Kafka has this. */
    void (*note_queue)(struct sink *sink, bool has_queue);
    struct loop *loop;
    struct task *on_skip;   /* Posted when a record is finished without a result. May be NULL. */
    struct key_order order; /* Senders take their turns here. */
};

static inline void sink_audit(struct sink *sink, const struct json *event, struct task *done)
{
    sink->audit(sink, event, done, false);
}

/* For an event that other runs wait behind: it does not gather with others. */
static inline void sink_audit_urgently(struct sink *sink, const struct json *event,
                                       struct task *done)
{
    sink->audit(sink, event, done, true);
}

struct kafka_sink_options {
    const struct kafka_options *kafka; /* Borrowed. */
    const struct strings *topics;      /* All that it will send letters to. */
    const char *audit_topic;
    const struct key *key; /* Borrowed. */
};

/* Blocks until Kafka answers. */
int sink_open_kafka(struct loop *loop, const struct kafka_sink_options *options,
                    struct sink **ret_sink, struct error *err);

/* Prints results in the order of their requests, and drops everything else. */
struct sink *sink_new_printer(struct loop *loop, int fd);
