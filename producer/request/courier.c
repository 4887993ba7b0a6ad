#include "producer/request/courier.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/format/table.h"
#include "shared/record/context.h"
#include "shared/record/large.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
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

struct errand {
    struct delivery delivery;
    struct courier *courier;
    const struct batch_item *item;
};

static char *choose_topic(const struct settings *settings, enum setting_id id, enum topic fallback)
{
    const char *given = settings_text(settings, id);
    return string_copy(given ? given
                             : topic_name(settings_text(settings, SETTING_FLEET), fallback).text);
}

static void add_header(struct courier *courier, const char *name, const char *text)
{
    struct slice value = slice_of(text);
    if (value.size > 0 && value.size <= TRACESTATE_BYTES_MAX)
        courier->headers[courier->header_count++] = (struct kafka_header){ name, value };
}

/* A topic that is bound to a unit takes the value for input, so a dry run says so beside it. */
static void choose_headers(struct courier *courier, const struct batch_item *item)
{
    courier->header_count = 0;
    add_header(courier, HEADER_TRACEPARENT, getenv("TRACEPARENT"));
    add_header(courier, HEADER_TRACESTATE, getenv("TRACESTATE"));
    add_header(courier, HEADER_LARGE_OUTPUT, courier->batch->fetches ? "1" : NULL);
    if (courier->batch->is_dry) {
        add_header(courier, HEADER_DRY_RUN, "1");
        add_header(courier, HEADER_RUN_ID, item->run_id);
    }
}

/* The results' ends are noted before anything is sent, so none can be missed. */
int courier_open(const struct settings *settings, bool waits, struct courier *courier,
                 struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    courier->settings = settings;
    courier->topic = choose_topic(settings, SETTING_TOPIC, TOPIC_REQUESTS);
    strings_add(&topics, courier->topic);
    if (kafka_options_for_command(settings, &courier->kafka, err) < 0 ||
        kafka_writer_open(&courier->kafka, &topics, &courier->writer, err) < 0)
        return -1;
    AUTO_FREE char *results = choose_topic(settings, SETTING_RESULTS_TOPIC, TOPIC_RESULTS);
    return waits
               ? kafka_reader_open(&courier->kafka, results, READ_FROM_END, &courier->results, err)
               : 0;
}

void courier_done(struct courier *courier)
{
    progress_clear(&courier->progress);
    kafka_writer_free(courier->writer);
    kafka_reader_free(courier->results);
    kafka_options_done(&courier->kafka);
    map_done(&courier->awaited);
    free(courier->errands);
    free(courier->topic);
}

/* A run id may be used twice, and an old result may be repeated, so the source tells them apart. */
static char *place_of(int64_t partition, int64_t offset, const char *run_id)
{
    return string_format("%lld %lld %s", (long long)partition, (long long)offset, run_id);
}

static void on_report(struct delivery *delivery)
{
    struct errand *errand = CONTAINER_OF(delivery, struct errand, delivery);
    struct courier *courier = errand->courier;
    courier->under_way--;
    courier->under_way_bytes -= errand->item->value.size;
    if (delivery->outcome != DELIVERY_ACKNOWLEDGED) {
        kafka_writer_explain(courier->writer, delivery, &courier->failure);
        return;
    }
    courier->acknowledged++;
    AUTO_FREE char *place = place_of(delivery->partition, delivery->offset, errand->item->run_id);
    map_put(&courier->awaited, slice_of(place), errand);
}

/* Without a key of its own a request goes by its workspace, which keeps the changes to that in
 * order. Else it goes by its run id, which spreads a batch over the partitions and keeps a request
 * that is sent twice in order. */
static void send_one(struct courier *courier, size_t index)
{
    const struct batch_item *item = &courier->batch->items[index];
    const char *key = settings_text(courier->settings, SETTING_RECORD_KEY);
    const char *usual_key = item->workspace ? item->workspace : item->run_id;
    choose_headers(courier, item);
    const struct kafka_record record = {
        .topic = courier->topic,
        .partition = KAFKA_ANY_PARTITION,
        .key = slice_of(key ? key : usual_key),
        .value = buffer_slice(&item->value),
        .headers = courier->headers,
        .header_count = courier->header_count,
    };
    struct errand *errand = &courier->errands[index];
    *errand = (struct errand){ { .report = on_report }, courier, item };
    courier->under_way++;
    courier->under_way_bytes += item->value.size;
    kafka_writer_send(courier->writer, &record, &errand->delivery);
}

int courier_send(struct courier *courier, const struct batch *batch, struct error *err)
{
    map_done(&courier->awaited);
    free(courier->errands);
    courier->errands = memory_zeroed(batch->count, sizeof *courier->errands);
    courier->batch = batch;
    courier->acknowledged = 0;
    for (size_t next = 0;;) {
        if (courier->is_interrupted && courier->is_interrupted())
            error_record(&courier->failure, ERR_CANCELLED, 0, "interrupted");
        while (next < batch->count && courier->failure.code == ERR_NONE &&
               courier->under_way < UNDER_WAY_MAX && courier->under_way_bytes < UNDER_WAY_BYTES_MAX)
            send_one(courier, next++);
        if (courier->under_way == 0)
            break;
        kafka_writer_poll(courier->writer, POLL_MS, err); /* Its failure shows in the reports. */
        progress_show(&courier->progress, "sent", courier->acknowledged, batch->count);
    }
    progress_clear(&courier->progress);
    courier->sent_ms = courier->heard_ms = clock_monotonic_ms();
    *err = courier->failure;
    return err->code == ERR_NONE ? 0 : -1;
}

void courier_print_sent(const struct courier *courier)
{
    struct table table = table_new(courier->settings, sent_columns);
    for (size_t i = 0; i < courier->batch->count; i++) {
        const struct errand *errand = &courier->errands[i];
        if (!errand->item || errand->delivery.outcome != DELIVERY_ACKNOWLEDGED)
            continue;
        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "run_id", errand->item->run_id);
        json_put_string(row, "topic", courier->topic);
        json_put_integer(row, "partition", errand->delivery.partition);
        json_put_integer(row, "offset", errand->delivery.offset);
        table_print(&table, row);
    }
}

/* Gives NULL unless the bytes are an awaited result. */
static const struct errand *take_result(struct courier *courier, struct slice bytes,
                                        struct json **ret_result)
{
    AUTO_JSON struct json *result = NULL;
    struct error err;
    if (json_parse_record(bytes, &result, &err) < 0 || !json_get_string(result, "run_id") ||
        !text_equal(json_string(json_at(result, "/source/topic")), courier->topic))
        return NULL;
    AUTO_FREE char *place = place_of(json_integer(json_at(result, "/source/partition"), -1),
                                     json_integer(json_at(result, "/source/offset"), -1),
                                     json_get_string(result, "run_id"));
    const struct errand *errand = map_remove(&courier->awaited, slice_of(place));
    if (errand)
        *ret_result = TAKE(result);
    return errand;
}

static int check_patience(struct courier *courier, struct error *err)
{
    int64_t patience_ms = settings_integer(courier->settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND;
    int64_t waited_ms = clock_monotonic_ms() - courier->sent_ms;
    if (patience_ms > 0 && waited_ms > patience_ms)
        return error_set(err, ERR_SYSTEM,
                         "%zu of %zu results have not come within --wait-seconds. Their requests "
                         "stay on %s, and may still run",
                         courier->awaited.count, courier->batch->count, courier->topic);
    if (waited_ms > HINT_AFTER_MS && !courier->knows_of_worker) {
        progress_clear(&courier->progress);
        log_info("no result yet. If the runs are short, check that a worker serves %s%s",
                 courier->topic, courier->more_to_check ? courier->more_to_check : "");
        courier->knows_of_worker = true;
    }
    return 0;
}

int courier_receive(struct courier *courier, int timeout_ms, struct json **ret_result,
                    const struct batch_item **ret_item, struct error *err)
{
    *ret_result = NULL;
    int64_t deadline_ms = clock_monotonic_ms() + POLL_MS;
    do {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next(courier->results, timeout_ms, &record, err) < 0)
            return -1;
        if (!record)
            break;
        courier->heard_ms = clock_monotonic_ms();
        const struct errand *errand = take_result(courier, record->value, ret_result);
        if (errand && ret_item)
            *ret_item = errand->item;
        courier->knows_of_worker |= errand != NULL;
    } while (!*ret_result && clock_monotonic_ms() < deadline_ms);
    if (*ret_result)
        return 0;

    /* Silence may be a long run, or a cluster that has gone. */
    if (clock_monotonic_ms() - courier->heard_ms > PROBE_AFTER_MS) {
        if (kafka_reader_catch_up(courier->results, err) < 0) {
            error_append(err, ". The requests were sent, and may still run");
            return -1;
        }
        courier->heard_ms = clock_monotonic_ms();
    }
    return check_patience(courier, err);
}
