#include "worker/sink/trail.h"

#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"

#define SEAL_INTERVAL_MS 5
#define RETRY_DELAY_MS 1000
#define BATCH_EVENTS_MAX 4096
#define ABANDONED_CHAINS_MAX 100

struct event {
    struct link link;
    struct buffer text;
    struct task *done;
};

struct parcel {
    struct delivery delivery;
    struct trail *trail;
};

struct trail {
    struct loop *loop;
    struct kafka_writer *writer;
    const struct key *key;
    char *topic;

    struct chain chain;
    struct chain acknowledged; /* The same chain, up to its last acknowledged seal. */
    int32_t partition;         /* Pinned, so that adding partitions cannot split the chain. */
    struct json *abandoned;    /* Chains that no acknowledged record has named yet. */

    struct list events; /* The first `sent_events` are under way. */
    bool is_closed;
    struct task send;
    int64_t sent_ms;
    size_t sent_events;
    struct parcel *parcels; /* NULL unless a batch is under way. */
    size_t parcel_count;
    size_t reports_due;
};

static void event_free(struct event *event)
{
    buffer_done(&event->text);
    free(event);
}

static void schedule(struct trail *trail)
{
    if (trail->parcels || trail->events.count == 0 || task_is_waiting(&trail->send))
        return;
    loop_post_after(trail->loop, &trail->send,
                    trail->sent_ms + SEAL_INTERVAL_MS - clock_monotonic_ms());
}

static void confirm_batch(struct trail *trail)
{
    trail->acknowledged = trail->chain;
    trail->partition = trail->parcels[0].delivery.partition;
    json_free(TAKE(trail->abandoned));
    for (; trail->sent_events > 0; trail->sent_events--) {
        struct event *event = LIST_POP(&trail->events, struct event, link);
        loop_post(trail->loop, event->done);
        event_free(event);
    }
}

/* Nobody knows which of the batch's records arrived, so the chain cannot go on. */
static void restart_chain(struct trail *trail, const char *cause, bool left_records)
{
    log_warning("Kafka did not acknowledge audit records: %s. Results wait until a new chain has "
                "repeated them",
                cause);
    if (!trail->abandoned)
        trail->abandoned = json_new_array();
    if ((left_records || trail->acknowledged.length > 0) &&
        json_count(trail->abandoned) < ABANDONED_CHAINS_MAX)
        json_append(trail->abandoned, chain_describe(&trail->acknowledged));
    trail->chain = trail->acknowledged = chain_new();
    trail->partition = KAFKA_ANY_PARTITION;
    loop_post_after(trail->loop, &trail->send, RETRY_DELAY_MS);
}

static void on_report(struct delivery *delivery)
{
    struct trail *trail = CONTAINER_OF(delivery, struct parcel, delivery)->trail;
    if (--trail->reports_due > 0)
        return;

    const char *failure = NULL;
    bool left_records = false;
    for (size_t i = 0; i < trail->parcel_count; i++) {
        const struct delivery *each = &trail->parcels[i].delivery;
        failure = each->outcome == DELIVERY_ACKNOWLEDGED ? failure : each->cause;
        left_records |= each->maybe_written;
    }
    if (failure)
        restart_chain(trail, failure, left_records);
    else
        confirm_batch(trail);
    free(TAKE(trail->parcels));
    schedule(trail);
}

/* Owns `bytes`. */
static void send_record(struct trail *trail, struct buffer bytes)
{
    struct parcel *parcel = &trail->parcels[trail->parcel_count++];
    *parcel = (struct parcel){ .delivery.report = on_report, .trail = trail };
    trail->reports_due++;
    const struct kafka_record record = {
        .topic = trail->topic,
        .partition = trail->partition,
        .key = slice_of(trail->chain.id.text),
        .value = buffer_slice(&bytes),
    };
    kafka_writer_send(trail->writer, &record, &parcel->delivery);
    buffer_done(&bytes);
}

static void send_batch(struct task *task)
{
    struct trail *trail = CONTAINER_OF(task, struct trail, send);
    trail->sent_ms = clock_monotonic_ms();
    trail->sent_events =
        trail->events.count < BATCH_EVENTS_MAX ? trail->events.count : BATCH_EVENTS_MAX;
    trail->parcels = memory_zeroed(trail->sent_events + 2, sizeof *trail->parcels);
    trail->parcel_count = 0;

    if (trail->abandoned) {
        AUTO_JSON struct json *restart = audit_event_new("chain_restarted", clock_unix_ms());
        json_add(restart, "abandons", json_copy(trail->abandoned));
        AUTO_FREE char *text = json_print(restart, JSON_COMPACT);
        send_record(trail, chain_add(&trail->chain, slice_of(text)));
    }
    struct link *link = trail->events.first;
    for (size_t i = 0; i < trail->sent_events; i++, link = link->next) {
        const struct event *event = CONTAINER_OF(link, struct event, link);
        send_record(trail, chain_add(&trail->chain, buffer_slice(&event->text)));
    }
    send_record(trail, chain_seal(&trail->chain, trail->key, clock_unix_ms()));
}

struct trail *trail_new(struct loop *loop, struct kafka_writer *writer, const char *topic,
                        const struct key *key)
{
    struct trail *trail = NEW(struct trail);
    *trail = (struct trail){
        .loop = loop,
        .writer = writer,
        .key = key,
        .topic = string_copy(topic),
        .partition = KAFKA_ANY_PARTITION,
        .send.run = send_batch,
    };
    trail->chain = trail->acknowledged = chain_new();
    return trail;
}

void trail_free(struct trail *trail)
{
    task_cancel(&trail->send);
    while (trail->events.first)
        event_free(LIST_POP(&trail->events, struct event, link));
    json_free(trail->abandoned);
    free(trail->parcels);
    free(trail->topic);
    free(trail);
}

void trail_add(struct trail *trail, const struct json *event, struct task *done)
{
    /* Verifiers take whatever follows that event for a forgery. */
    if (trail->is_closed)
        return;
    trail->is_closed = text_equal(json_get_string(event, "event"), "worker_stopped");

    struct event *entry = NEW(struct event);
    json_write(&entry->text, event, JSON_COMPACT);
    entry->done = done;
    list_append(&trail->events, &entry->link);
    schedule(trail);
}
