/* Takes a batch to its topic, and brings the results back. Everything here blocks. */
#pragma once

#include "producer/options/route_flags.h"
#include "producer/request/batch.h"
#include "shared/kafka/inspector.h"
#include "shared/kafka/reader.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"
#include "shared/settings/command.h"

#define SENDER_SETTINGS SETTING_WAIT_SECONDS, ROUTE_SETTINGS, SETTING_RESULTS_TOPIC, KAFKA_SETTINGS

/* Zeroed, it is not open. It must not move. */
struct sender {
    const struct settings *settings;
    struct kafka_options kafka;
    const struct route *route;
    bool has_dry_input; /* Set before it opens, if a dry run is for a bound topic. */
    struct topic_name deferred_topic;
    struct kafka_writer *writer;
    struct kafka_reader *results; /* NULL unless it waits. */
    struct progress progress;     /* These two may be set. */
    int (*is_interrupted)(void);  /* If it gives a signal, no more is sent. */
    int signal;                   /* What it gave. */
    struct kafka_header headers[7];
    size_t header_count;

    const struct batch *batch;
    struct sent_request *requests; /* One for each request. */
    size_t under_way, under_way_bytes, acknowledged;
    struct error failure;

    struct map awaited; /* Errands, by where their records lie. */
    int64_t sent_ms;
    int64_t probe_ms;               /* When Kafka is next asked why no result comes. */
    struct kafka_wait outage;       /* Since it last answered. */
    struct kafka_inspector *survey; /* Of the workers' group. Opened once a wait gets long. */
    int64_t survey_ms;              /* When that is next asked. */
    bool are_all_committed; /* Every result that will ever come lies before the noted ends. */
    bool is_running;        /* May be set: a run is known to be under way, so nothing is asked. */
    bool knows_of_worker;   /* Until then, a long silence gets a hint. */
    const char *more_to_check; /* May be set, to end that hint. */
};

#define AUTO_SENDER DONE(sender_done)

/* It borrows the route. */
int sender_open(const struct settings *settings, const struct route *route, bool waits,
                struct sender *sender, struct error *err);
void sender_done(struct sender *sender);

/* Returns once all are acknowledged, or at most KAFKA_PATIENCE_MS after an interruption. It borrows
 * the batch, and forgets any earlier one. */
int sender_send(struct sender *sender, const struct batch *batch, struct error *err);
/* Prints where the acknowledged requests lie. */
void sender_print_sent(const struct sender *sender);

/* Gives an awaited result, or NULL if none came within `timeout_ms`. `ret_item` may be NULL. Fails
 * once --wait-seconds are over, or the workers have finished the requests and no result has come.
 * An outage of Kafka is logged, and is no failure. */
int sender_receive(struct sender *sender, int timeout_ms, struct json **ret_result,
                   const struct batch_item **ret_item, struct error *err);

/* Ends the message of a failure to send or to receive with how to learn what became of the first
 * request that is still open. Returns -1. */
int sender_refer_to_status(const struct sender *sender, struct error *err);
