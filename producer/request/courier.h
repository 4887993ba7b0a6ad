/* Takes a batch to its topic, and brings the results back. Everything here blocks. */
#pragma once

#include "producer/request/batch.h"
#include "shared/kafka/reader.h"
#include "shared/kafka/writer.h"
#include "shared/settings/command.h"

#define COURIER_SETTINGS SETTING_WAIT_SECONDS, SETTING_TOPIC, SETTING_RESULTS_TOPIC, KAFKA_SETTINGS

/* Zeroed, it is not open. It must not move. */
struct courier {
    const struct settings *settings;
    struct kafka_options kafka;
    char *topic;
    struct kafka_writer *writer;
    struct kafka_reader *results; /* NULL unless it waits. */
    struct progress progress;     /* These two may be set. */
    int (*is_interrupted)(void);  /* If it says so, no more is sent. */
    struct kafka_header headers[5];
    size_t header_count;

    const struct batch *batch;
    struct errand *errands; /* One for each request. */
    size_t under_way, under_way_bytes, acknowledged;
    struct error failure;

    struct map awaited; /* Errands, by where their records lie. */
    int64_t sent_ms, heard_ms;
    bool knows_of_worker;      /* Until then, a long silence gets a hint. */
    const char *more_to_check; /* May be set, to end that hint. */
};

#define AUTO_COURIER DONE(courier_done)

int courier_open(const struct settings *settings, bool waits, struct courier *courier,
                 struct error *err);
void courier_done(struct courier *courier);

/* Returns once all are acknowledged. It borrows the batch, and forgets any earlier one. */
int courier_send(struct courier *courier, const struct batch *batch, struct error *err);
/* Prints where the acknowledged requests lie. */
void courier_print_sent(const struct courier *courier);

/* Gives an awaited result, or NULL if none came within `timeout_ms`. `ret_item` may be NULL. Fails
 * once --wait-seconds are over. */
int courier_receive(struct courier *courier, int timeout_ms, struct json **ret_result,
                    const struct batch_item **ret_item, struct error *err);
