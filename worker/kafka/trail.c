#include "worker/kafka/trail.h"

#include <stdlib.h>

#include "shared/audit/chain.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/record/topics.h"
#include "worker/kafka/pace.h"
#include "worker/kafka/trim.h"

#define RETRY_DELAY_MS 1000
#define BATCH_BYTES (384 * KIB)
/* Once the broker has refused a batch as too large, batches have a size that any topic takes. */
#define SMALL_BATCH_BYTES (14 * KIB)
#define LINK_BYTES 256 /* At most what the chain and Kafka add to an event. */
#define FULL_BATCH_RESULTS 256
#define FEW_RECORDS 4
#define ABANDONED_CHAINS_MAX 100

struct event {
    struct link link;
    struct buffer text;
    struct task *done;
    bool holds_a_run;
};

struct sent_record {
    struct delivery delivery;
    struct trail *trail;
    struct buffer bytes; /* Until it is sent. */
};

struct trail {
    struct loop *loop;
    struct channel *bulk, *prompt;
    const struct key *key;
    char *topic;

    struct chain chain;
    struct chain acknowledged; /* The same chain, up to its last acknowledged seal. */
    int32_t partition;         /* Pinned, so that adding partitions cannot split the chain. */
    struct json *abandoned;    /* Chains that no acknowledged record has named yet. */

    struct list events; /* The first `sent_events` are under way. */
    size_t event_bytes; /* What they take in batches. */
    size_t runs_held;   /* How many of the events a run is waiting for. */
    struct pace pace;
    size_t batch_bytes;
    bool is_closed;
    int64_t retry_ms; /* No batch leaves before this. */
    struct task send;
    int64_t sent_ms;
    size_t sent_events;
    struct sent_record *records; /* NULL unless a batch is under way. */
    size_t record_count;
    size_t reports_due;

    struct list gathered; /* The tasks of acknowledged events, which go on to send results. */
    struct task release;
    int64_t released_ms;
};

static void event_free(struct event *event)
{
    buffer_done(&event->text);
    free(event);
}

static void schedule(struct trail *trail)
{
    if (trail->records || trail->events.count == 0)
        return;
    int64_t now_ms = clock_monotonic_ms();
    int64_t due_ms = trail->sent_ms;
    if (trail->event_bytes < trail->batch_bytes) /* A full batch gains nothing by waiting. */
        due_ms += pace_seal_interval_ms(&trail->pace, trail->runs_held > 0, now_ms);
    if (due_ms < trail->retry_ms)
        due_ms = trail->retry_ms;
    if (!task_is_waiting(&trail->send) || due_ms < trail->send.due_ms)
        loop_post_after(trail->loop, &trail->send, due_ms - now_ms);
}

static void release(struct task *task)
{
    struct trail *trail = CONTAINER_OF(task, struct trail, release);
    task_cancel(task);
    trail->released_ms = clock_monotonic_ms();
    loop_post_all(trail->loop, &trail->gathered);
}

static void confirm_batch(struct trail *trail)
{
    trail->acknowledged = trail->chain;
    trail->partition = trail->records[0].delivery.partition;
    json_free(TAKE(trail->abandoned));
    bool was_hurried = false;
    for (; trail->sent_events > 0; trail->sent_events--) {
        struct event *event = LIST_POP(&trail->events, struct event, link);
        if (event->holds_a_run)
            loop_post(trail->loop, event->done);
        else if (event->done)
            list_append(&trail->gathered, &event->done->link);
        trail->runs_held -= event->holds_a_run;
        was_hurried |= event->holds_a_run;
        trail->event_bytes -= event->text.size + LINK_BYTES;
        event_free(event);
    }

    int64_t now_ms = clock_monotonic_ms();
    int64_t wait_ms = trail->released_ms + pace_result_interval_ms(&trail->pace, now_ms) - now_ms;
    if (was_hurried && wait_ms > 0 && trail->gathered.count < FULL_BATCH_RESULTS)
        loop_post_after(trail->loop, &trail->release, wait_ms);
    else
        release(&trail->release);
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
    trail->retry_ms = clock_monotonic_ms() + RETRY_DELAY_MS;
}

/* An event that is larger than a small batch is sent without others, so a refusal for size is its
 * own. It must not hold up the events behind it for ever. Gives whether it was trimmed. */
static bool trim_refused_event(struct trail *trail)
{
    struct event *event = LIST_FIRST(&trail->events, struct event, link);
    size_t size = event->text.size;
    const char *dropped =
        trail->sent_events == 1 && size > SMALL_BATCH_BYTES ? trim_event(&event->text) : NULL;
    trail->event_bytes -= size - event->text.size;
    if (dropped)
        log_warning("%s has refused an audit record of %zu bytes, which now goes without its %s; "
                    "raise the topic's max.message.bytes",
                    trail->topic, size, dropped);
    return dropped != NULL;
}

static void on_report(struct delivery *delivery)
{
    struct trail *trail = CONTAINER_OF(delivery, struct sent_record, delivery)->trail;
    if (--trail->reports_due > 0)
        return;

    const char *failure = NULL;
    bool left_records = false, was_too_large = false;
    for (size_t i = 0; i < trail->record_count; i++) {
        const struct delivery *each = &trail->records[i].delivery;
        failure = each->outcome == DELIVERY_ACKNOWLEDGED ? failure : each->cause;
        left_records |= each->maybe_written;
        was_too_large |= each->outcome == DELIVERY_TOO_LARGE;
    }
    if (failure)
        restart_chain(trail, failure, left_records);
    else
        confirm_batch(trail);
    if (was_too_large)
        trail->batch_bytes = SMALL_BATCH_BYTES;
    if (was_too_large && trim_refused_event(trail))
        trail->retry_ms = 0;
    free(TAKE(trail->records));
    schedule(trail);
}

static void add_record(struct trail *trail, struct buffer bytes)
{
    trail->records[trail->record_count++] =
        (struct sent_record){ { .report = on_report }, trail, bytes };
}

/* The seal is made first, so that all records reach the producer in time for one request. */
static void send_records(struct trail *trail)
{
    struct channel *channel = trail->record_count <= FEW_RECORDS ? trail->prompt : trail->bulk;
    trail->reports_due = trail->record_count;
    for (size_t i = 0; i < trail->record_count; i++) {
        struct sent_record *sent = &trail->records[i];
        const struct kafka_record record = {
            .topic = trail->topic,
            .partition = trail->partition,
            .key = slice_of(trail->chain.id.text),
            .value = buffer_slice(&sent->bytes),
        };
        channel_send(channel, &record, &sent->delivery);
        buffer_done(&sent->bytes);
    }
}

/* The first event goes whatever its size. */
static size_t count_batch(const struct trail *trail)
{
    size_t count = 0, bytes = 0;
    LIST_FOR_EACH(event, &trail->events, struct event, link) {
        bytes += event->text.size + LINK_BYTES;
        if (count > 0 && bytes > trail->batch_bytes)
            break;
        count++;
    }
    return count;
}

static void send_batch(struct task *task)
{
    struct trail *trail = CONTAINER_OF(task, struct trail, send);
    trail->sent_ms = clock_monotonic_ms();
    trail->sent_events = count_batch(trail);
    trail->records = memory_zeroed(trail->sent_events + 2, sizeof *trail->records);
    trail->record_count = 0;

    if (trail->abandoned) {
        AUTO_JSON struct json *restart = audit_event_new("chain_restarted", clock_unix_ms());
        json_add(restart, "abandons", json_copy(trail->abandoned));
        AUTO_FREE char *text = json_print(restart, JSON_COMPACT);
        add_record(trail, chain_add(&trail->chain, slice_of(text)));
    }
    struct link *link = trail->events.first;
    for (size_t i = 0; i < trail->sent_events; i++, link = link->next) {
        const struct event *event = CONTAINER_OF(link, struct event, link);
        add_record(trail, chain_add(&trail->chain, buffer_slice(&event->text)));
    }
    add_record(trail, chain_seal(&trail->chain, trail->key, clock_unix_ms()));
    send_records(trail);
}

struct trail *trail_new(struct loop *loop, struct channel *bulk, struct channel *prompt,
                        const char *topic, const struct key *key)
{
    struct trail *trail = NEW(struct trail);
    *trail = (struct trail){
        .loop = loop,
        .bulk = bulk,
        .prompt = prompt,
        .key = key,
        .topic = string_copy(topic),
        .partition = KAFKA_ANY_PARTITION,
        .batch_bytes = BATCH_BYTES,
        .send.run = send_batch,
        .release.run = release,
    };
    trail->chain = trail->acknowledged = chain_new();
    return trail;
}

void trail_free(struct trail *trail)
{
    task_cancel(&trail->send);
    task_cancel(&trail->release);
    while (trail->gathered.first)
        list_pop(&trail->gathered);
    while (trail->events.first)
        event_free(LIST_POP(&trail->events, struct event, link));
    json_free(trail->abandoned);
    free(trail->records);
    free(trail->topic);
    free(trail);
}

void trail_note_queue(struct trail *trail, bool has_queue)
{
    pace_note_queue(&trail->pace, has_queue, clock_monotonic_ms());
    if (!has_queue && task_is_waiting(&trail->release))
        release(&trail->release);
    schedule(trail);
}

void trail_add(struct trail *trail, const struct json *event, struct task *done, bool is_urgent)
{
    /* Verifiers take whatever follows `worker_stopped` for a forgery. */
    if (trail->is_closed)
        return;
    const char *name = json_get_string(event, "event");
    trail->is_closed = text_equal(name, "worker_stopped");

    struct event *entry = NEW(struct event);
    buffer_reserve(&entry->text, RECORD_USUAL_BYTES);
    json_write(&entry->text, event, JSON_COMPACT);
    entry->done = done;
    entry->holds_a_run = is_urgent || text_equal(name, "started") || text_equal(name, "released");
    trail->runs_held += entry->holds_a_run;
    trail->event_bytes += entry->text.size + LINK_BYTES;
    list_append(&trail->events, &entry->link);
    schedule(trail);
}
