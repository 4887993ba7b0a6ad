/* `runfleet submit`: sends a batch of requests, and may wait for their results. */
#include <stdio.h>
#include <stdlib.h>

#include "producer/commands/commands.h"
#include "producer/io/batch.h"
#include "producer/io/progress.h"
#include "producer/io/table.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/kafka/writer.h"
#include "shared/record/topics.h"

#define UNDER_WAY_MAX 10000
#define UNDER_WAY_BYTES_MAX (32 * MIB)
#define POLL_MS 100
#define PROBE_AFTER_MS 2000
#define HINT_AFTER_MS (15 * MS_PER_SECOND)

static const struct column sent_columns[] = {
    { "RUN ID", "/run_id", 38 },
    { "PARTITION", "/partition", 9 },
    { "OFFSET", "/offset", 0 },
    { 0 },
};
static const struct column result_columns[] = {
    { "RUN ID", "/run_id", 38 },
    { "STATUS", "/status", 9 },
    { "REASON", "/reason", 16 },
    { "OUTPUT", "/message /output /stdout", 0 },
    { 0 },
};

struct parcel {
    struct delivery delivery;
    struct submission *submission;
    const struct batch_item *item;
};

struct submission {
    const struct settings *settings;
    struct batch batch;
    struct kafka_options kafka;
    char *topic;
    struct kafka_writer *writer;
    struct kafka_reader *results; /* NULL unless it waits. */
    struct table table;
    struct progress progress;

    struct parcel *parcels; /* One for each request. */
    size_t under_way, under_way_bytes, acknowledged;
    struct error failure;
    struct map awaited; /* Parcels, by where their records lie. */
};

static void submission_done(struct submission *submission)
{
    progress_clear(&submission->progress);
    kafka_writer_free(submission->writer);
    kafka_reader_free(submission->results);
    kafka_options_done(&submission->kafka);
    batch_done(&submission->batch);
    map_done(&submission->awaited);
    free(submission->parcels);
    free(submission->topic);
}

/* A run id may be used twice, and an old result may be repeated, so the source tells them apart. */
static char *place_of(int64_t partition, int64_t offset, const char *run_id)
{
    return string_format("%lld %lld %s", (long long)partition, (long long)offset, run_id);
}

static void on_report(struct delivery *delivery)
{
    struct parcel *parcel = CONTAINER_OF(delivery, struct parcel, delivery);
    struct submission *submission = parcel->submission;
    submission->under_way--;
    submission->under_way_bytes -= parcel->item->value.size;
    if (delivery->outcome != DELIVERY_ACKNOWLEDGED) {
        kafka_writer_explain(submission->writer, delivery, &submission->failure);
        return;
    }
    submission->acknowledged++;
    AUTO_FREE char *place = place_of(delivery->partition, delivery->offset, parcel->item->run_id);
    map_put(&submission->awaited, slice_of(place), parcel);
}

static void print_sent(struct submission *submission)
{
    for (size_t i = 0; i < submission->batch.count; i++) {
        const struct parcel *parcel = &submission->parcels[i];
        if (!parcel->item || parcel->delivery.outcome != DELIVERY_ACKNOWLEDGED)
            continue;
        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "run_id", parcel->item->run_id);
        json_put_string(row, "topic", submission->topic);
        json_put_integer(row, "partition", parcel->delivery.partition);
        json_put_integer(row, "offset", parcel->delivery.offset);
        table_print(&submission->table, row);
    }
}

/* Without a key of its own a request goes by its run id, which spreads a batch over the partitions
 * and keeps a request that is sent twice in order. */
static void send_one(struct submission *submission, size_t index)
{
    const struct batch_item *item = &submission->batch.items[index];
    const char *key = settings_text(submission->settings, SETTING_RECORD_KEY);
    const struct kafka_record record = {
        .topic = submission->topic,
        .partition = KAFKA_ANY_PARTITION,
        .key = slice_of(key ? key : item->run_id),
        .value = buffer_slice(&item->value),
    };
    struct parcel *parcel = &submission->parcels[index];
    *parcel = (struct parcel){ { .report = on_report }, submission, item };
    submission->under_way++;
    submission->under_way_bytes += item->value.size;
    kafka_writer_send(submission->writer, &record, &parcel->delivery);
}

static int send_all(struct submission *submission, struct error *err)
{
    size_t total = submission->batch.count;
    submission->parcels = memory_zeroed(total, sizeof *submission->parcels);
    for (size_t next = 0;;) {
        while (next < total && submission->failure.code == ERR_NONE &&
               submission->under_way < UNDER_WAY_MAX &&
               submission->under_way_bytes < UNDER_WAY_BYTES_MAX)
            send_one(submission, next++);
        if (submission->under_way == 0)
            break;
        kafka_writer_poll(submission->writer, POLL_MS, err); /* Its failure shows in the reports. */
        progress_show(&submission->progress, "sent", submission->acknowledged, total);
    }
    progress_clear(&submission->progress);

    bool has_failed = submission->failure.code != ERR_NONE;
    if (has_failed || !submission->results)
        print_sent(submission);
    if (!has_failed)
        return 0;
    *err = submission->failure;
    error_append(err,
                 ". Of %zu requests, the %zu that are listed were sent, and others may have been",
                 total, submission->acknowledged);
    return -1;
}

/* Prints a result if it is one of ours, and counts it if it is not a success. */
static void take_result(struct submission *submission, struct slice bytes, size_t *failures)
{
    AUTO_JSON struct json *result = NULL;
    struct error err;
    if (json_parse_record(bytes, &result, &err) < 0 || !json_get_string(result, "run_id") ||
        !text_equal(json_string(json_at(result, "/source/topic")), submission->topic))
        return;
    AUTO_FREE char *place = place_of(json_integer(json_at(result, "/source/partition"), -1),
                                     json_integer(json_at(result, "/source/offset"), -1),
                                     json_get_string(result, "run_id"));
    if (!map_remove(&submission->awaited, slice_of(place)))
        return;

    *failures += !text_equal(json_get_string(result, "status"), "succeeded");
    if (submission->table.is_terminal)
        progress_clear(&submission->progress);
    table_print(&submission->table, result);
    fflush(stdout);
}

static int await_all(struct submission *submission, struct error *err)
{
    size_t total = submission->batch.count;
    size_t failures = 0;
    int64_t began_ms = clock_monotonic_ms();
    int64_t patience_ms =
        settings_integer(submission->settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND;
    int64_t heard_ms = began_ms;
    bool has_hinted = false;
    submission->table = table_new(submission->settings, result_columns);

    while (submission->awaited.count > 0) {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next(submission->results, POLL_MS, &record, err) < 0)
            return -1;
        if (record)
            take_result(submission, record->value, &failures);
        /* Silence may be a long run, or a cluster that has gone. */
        bool probes = !record && clock_monotonic_ms() - heard_ms > PROBE_AFTER_MS;
        if (probes && kafka_reader_catch_up(submission->results, err) < 0) {
            error_append(err, ". The requests were sent, and may still run");
            return -1;
        }
        if (record || probes)
            heard_ms = clock_monotonic_ms();

        size_t missing = submission->awaited.count;
        int64_t waited_ms = clock_monotonic_ms() - began_ms;
        if (missing > 0 && patience_ms > 0 && waited_ms > patience_ms)
            return error_set(err, ERR_SYSTEM,
                             "%zu of %zu results have not come within --wait-seconds. Their "
                             "requests stay on %s, and may still run",
                             missing, total, submission->topic);
        if (missing == total && waited_ms > HINT_AFTER_MS && !has_hinted) {
            progress_clear(&submission->progress);
            log_info("no result yet. If the runs are short, check that a worker serves %s",
                     submission->topic);
            has_hinted = true;
        }
        progress_show(&submission->progress, "finished", total - missing, total);
    }
    return failures > 0 ? EXIT_FAILED : EXIT_OK;
}

static char *choose_topic(const struct settings *settings, enum setting_id id, enum topic fallback)
{
    const char *given = settings_text(settings, id);
    return string_copy(given ? given
                             : topic_name(settings_text(settings, SETTING_FLEET), fallback).text);
}

/* The results' ends are noted before anything is sent, so none can be missed. */
static int connect_kafka(struct submission *submission, struct error *err)
{
    const struct settings *settings = submission->settings;
    AUTO_STRINGS struct strings topics = { 0 };
    submission->topic = choose_topic(settings, SETTING_TOPIC, TOPIC_REQUESTS);
    strings_add(&topics, submission->topic);
    kafka_options_set_impatient(&submission->kafka);
    if (kafka_writer_open(&submission->kafka, &topics, &submission->writer, err) < 0)
        return -1;
    if (!settings_switch(settings, SETTING_WAIT))
        return 0;
    AUTO_FREE char *results = choose_topic(settings, SETTING_RESULTS_TOPIC, TOPIC_RESULTS);
    return kafka_reader_open(&submission->kafka, results, READ_FROM_END, &submission->results, err);
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    DONE(submission_done)
    struct submission submission = {
        .settings = settings,
        .table = table_new(settings, sent_columns),
        .progress = progress_new(),
    };
    const char *unit = operands->count > 0 ? operands->items[0] : NULL;
    if (batch_read(settings, unit, &submission.batch, err) < 0 ||
        kafka_options_read(settings, &submission.kafka, err) < 0 ||
        connect_kafka(&submission, err) < 0 || send_all(&submission, err) < 0)
        return -1;
    return submission.results ? await_all(&submission, err) : EXIT_OK;
}

const struct command submit_command = {
    "submit",
    "[UNIT]",
    .operands_most = 1,
    .summary = "Send a request for UNIT, or the requests of a --file.",
    .settings = SETTINGS(SETTING_INPUT, SETTING_REQUEST_FILE, SETTING_WAIT, SETTING_WAIT_SECONDS,
                         SETTING_RECORD_KEY, SETTING_RUN_ID, SETTING_IDEMPOTENCY_KEY, SETTING_LABEL,
                         SETTING_TOPIC, SETTING_RESULTS_TOPIC, KAFKA_SETTINGS, SETTING_JSON),
    .run = run,
};
