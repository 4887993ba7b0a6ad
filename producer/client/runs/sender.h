/* Sends a batch of requests to their topic, and waits for the results. Everything here blocks.
 *
 * To submit: fill a batch with batch_add(), then call sender_open() and sender_send(). To wait:
 * call sender_receive() until `awaited` is empty. */
#pragma once

#include "producer/client/fleet/progress.h"
#include "producer/client/fleet/route.h"
#include "producer/client/runs/batch.h"
#include "shared/kafka/inspector.h"
#include "shared/kafka/reader.h"
#include "shared/kafka/writer.h"

/* Every member may be zero, and is borrowed. */
struct sender_options {
    bool waits;             /* sender_receive() will be called. */
    int64_t wait_ms;        /* For all results, from the end of sending. 0 is no limit. */
    const char *record_key; /* For every record, in place of its workspace or run id. */
    const char *traceparent, *tracestate; /* The W3C trace context that the runs belong to. */
    bool has_dry_input;                   /* The batch will have a dry run for a bound topic. */
    bool reports_progress;
    const char *more_to_check;   /* Ends the notice that no result has come yet. */
    int (*is_interrupted)(void); /* Once it gives a signal's number, no more is sent. */
};

/* Zeroed, it is not open. It must not move. */
struct sender {
    const struct fleet *fleet;
    const struct route *route;
    struct sender_options options;
    struct kafka_options kafka;
    struct topic_name deferred_topic;
    int32_t copy_spread; /* Known only with `has_dry_input`. */
    struct kafka_writer *writer;
    struct kafka_reader *results; /* NULL unless the sender waits. */
    struct progress progress;
    int signal; /* What `is_interrupted` gave. */
    struct kafka_header headers[7];
    size_t header_count;

    const struct batch *batch;
    struct sent_request *requests; /* One for each item of the batch. */
    size_t under_way, under_way_bytes, acknowledged;
    struct error failure;

    struct map awaited; /* The requests that lack a result, by partition, offset and run id. */
    struct map answered_elements; /* Has such a key for each element whose result has come. */
    int64_t sent_ms;
    int64_t probe_ms;                  /* When Kafka is next asked why no result comes. */
    struct kafka_wait outage;          /* Since Kafka last answered. */
    struct kafka_inspector *inspector; /* Of the workers' group. Opened once a wait gets long. */
    int64_t inspect_ms;                /* When the group's offsets are next fetched. */
    bool are_all_committed; /* Every result that will ever come lies before the noted ends. */

    /* A caller that watches a live run may set these. */
    bool is_running;      /* The run is known to be under way, so Kafka is not probed. */
    bool knows_of_worker; /* Until a worker is known, a long silence gets a notice. */
};

#define AUTO_SENDER DONE(sender_done)

/* Borrows the fleet and the route. */
int sender_open(const struct fleet *fleet, const struct route *route,
                const struct sender_options *options, struct sender *sender, struct error *err);
void sender_done(struct sender *sender);

/* Returns once all requests are acknowledged, or at most KAFKA_PATIENCE_MS after an interruption.
 * It borrows the batch, and forgets any earlier one. */
int sender_send(struct sender *sender, const struct batch *batch, struct error *err);
/* Hands {"run_id", "topic", "partition", "offset"} of each acknowledged request to `take`. */
void sender_list_sent(const struct sender *sender, row_handler *take, void *context);

/* Gives an awaited result, or NULL if none came within `timeout_ms`. A record with `for_each` has a
 * result for each element, and is awaited until the last. `ret_item` may be NULL. Fails
 * once `wait_ms` is over, or if the workers have finished the requests and no result has come. An
 * outage of Kafka gets a notice, and is no failure. */
int sender_receive(struct sender *sender, int timeout_ms, struct json **ret_result,
                   const struct batch_item **ret_item, struct error *err);
/* The run id of the first request that has no result yet, or NULL. */
const char *sender_first_unanswered(const struct sender *sender);
