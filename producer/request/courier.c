#include "producer/request/courier.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/format/table.h"
#include "shared/record/context.h"
#include "shared/record/deferred.h"
#include "shared/record/large.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "shared/record/topics.h"

#define UNDER_WAY_MAX 10000
#define UNDER_WAY_BYTES_MAX (32 * MIB)
#define POLL_MS 100
#define PROBE_AFTER_MS 2000
#define PROBE_PATIENCE_MS 1000
#define SURVEY_INTERVAL_MS_MOST (30 * MS_PER_SECOND)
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
    bool is_answered;
};

static void add_header(struct courier *courier, const char *name, const char *text)
{
    struct slice value = slice_of(text);
    if (value.size > 0 && value.size <= TRACESTATE_BYTES_MAX)
        courier->headers[courier->header_count++] = (struct kafka_header){ name, value };
}

/* Any topic may be bound to a unit, and then the value counts as input. So the run id and a dry run
 * are also stated beside the value, and a whole request is marked as one. */
static void choose_headers(struct courier *courier, const struct batch_item *item)
{
    courier->header_count = 0;
    add_header(courier, HEADER_TRACEPARENT, getenv("TRACEPARENT"));
    add_header(courier, HEADER_TRACESTATE, getenv("TRACESTATE"));
    add_header(courier, HEADER_LARGE_OUTPUT, courier->batch->fetches ? "1" : NULL);
    add_header(courier, HEADER_DRY_RUN, item->is_dry ? "1" : NULL);
    add_header(courier, HEADER_RUN_ID, item->run_id);
    add_header(courier, HEADER_TENANT, courier->route->named_tenant);
    add_header(courier, HEADER_SUBMITTED,
               courier->batch->binding ? NULL : courier->route->results_topic);
}

/* The results' ends are noted before anything is sent, so none can be missed. */
int courier_open(const struct settings *settings, const struct route *route, bool waits,
                 struct courier *courier, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    courier->settings = settings;
    courier->route = route;
    courier->deferred_topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_DEFERRED);
    strings_add(&topics, courier->route->topic);
    if (courier->has_dry_input)
        strings_add(&topics, courier->deferred_topic.text);
    if (kafka_options_for_command(settings, &courier->kafka, err) < 0 ||
        kafka_writer_open(&courier->kafka, &topics, &courier->writer, err) < 0)
        return -1;
    return waits ? kafka_reader_open(&courier->kafka, route->results_topic, READ_FROM_END,
                                     &courier->results, err)
                 : 0;
}

void courier_done(struct courier *courier)
{
    progress_clear(&courier->progress);
    kafka_writer_free(courier->writer);
    kafka_reader_free(courier->results);
    kafka_survey_free(courier->survey);
    kafka_options_done(&courier->kafka);
    map_done(&courier->awaited);
    free(courier->errands);
}

/* A run id may be used twice, and an old result may be repeated, so the source tells them apart. */
static char *place_of(int64_t partition, int64_t offset, const char *run_id)
{
    return string_format("%lld %lld %s", (long long)partition, (long long)offset, run_id);
}

/* A bound topic's other readers would take the input of a dry run for real. So it goes to the
 * deferred topic, as a copy that names partition 0 and offset 0 of the bound one. */
static bool goes_as_copy(const struct errand *errand)
{
    return errand->item->is_dry && errand->courier->batch->binding;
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
    const char *run_id = errand->item->run_id;
    AUTO_FREE char *place = goes_as_copy(errand)
                                ? place_of(0, 0, run_id)
                                : place_of(delivery->partition, delivery->offset, run_id);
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
    struct errand *errand = &courier->errands[index];
    *errand = (struct errand){ { on_report, .outcome = DELIVERY_FAILED }, courier, .item = item };
    const struct kafka_record record = {
        .topic = courier->route->topic,
        .partition = goes_as_copy(errand) ? 0 : KAFKA_ANY_PARTITION,
        .key = slice_of(key ? key : usual_key),
        .value = buffer_slice(&item->value),
        .headers = courier->headers,
        .header_count = courier->header_count,
    };
    AUTO_FREE struct kafka_record *copy =
        goes_as_copy(errand)
            ? deferred_copy(&record, courier->deferred_topic.text, item->run_id, "dry-run")
            : NULL;
    courier->under_way++;
    courier->under_way_bytes += item->value.size;
    kafka_writer_send(courier->writer, copy ? copy : &record, &errand->delivery);
}

/* Logs a wait that has become long. */
static void note_outage(struct courier *courier, const char *what)
{
    if (kafka_wait_decide(&courier->outage, KAFKA_NO_LIMIT, true, clock_monotonic_ms()) !=
        WAIT_LOG_AND_TRY_AGAIN)
        return;
    progress_clear(&courier->progress);
    log_info("waiting for Kafka at %s: %s", courier->kafka.brokers, what);
}

static void poll_writer(struct courier *courier)
{
    size_t before = courier->under_way;
    kafka_writer_poll(courier->writer, POLL_MS, &(struct error){ 0 }); /* Reports show a failure. */
    if (courier->under_way < before)
        courier->outage = kafka_wait_begin(clock_monotonic_ms());
    else
        note_outage(courier, "it has not acknowledged every request yet");
    progress_show(&courier->progress, "sent", courier->acknowledged, courier->batch->count);
}

int courier_send(struct courier *courier, const struct batch *batch, struct error *err)
{
    map_done(&courier->awaited);
    free(courier->errands);
    courier->errands = memory_zeroed(batch->count, sizeof *courier->errands);
    courier->batch = batch;
    courier->acknowledged = 0;
    courier->are_all_committed = false;
    courier->outage = kafka_wait_begin(clock_monotonic_ms());
    int64_t deadline_ms = INT64_MAX;
    for (size_t next = 0; clock_monotonic_ms() < deadline_ms; poll_writer(courier)) {
        int signal = courier->is_interrupted ? courier->is_interrupted() : 0;
        if (signal) {
            courier->signal = signal;
            error_record(&courier->failure, ERR_CANCELLED, 0, "interrupted");
            deadline_ms = clock_monotonic_ms() + KAFKA_PATIENCE_MS;
        }
        while (next < batch->count && courier->failure.code == ERR_NONE &&
               courier->under_way < UNDER_WAY_MAX && courier->under_way_bytes < UNDER_WAY_BYTES_MAX)
            send_one(courier, next++);
        if (courier->under_way == 0)
            break;
    }
    progress_clear(&courier->progress);
    courier->sent_ms = clock_monotonic_ms();
    courier->probe_ms = courier->sent_ms + PROBE_AFTER_MS;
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
        json_put_string(row, "topic",
                        goes_as_copy(errand) ? courier->deferred_topic.text
                                             : courier->route->topic);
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
        !text_equal(json_string(json_at(result, "/source/topic")), courier->route->topic))
        return NULL;
    AUTO_FREE char *place = place_of(json_integer(json_at(result, "/source/partition"), -1),
                                     json_integer(json_at(result, "/source/offset"), -1),
                                     json_get_string(result, "run_id"));
    struct errand *errand = map_remove(&courier->awaited, slice_of(place));
    if (!errand)
        return NULL;
    errand->is_answered = true;
    *ret_result = TAKE(result);
    return errand;
}

/* A worker commits a request only after Kafka has acknowledged its result. The group's offsets take
 * an ACL that a sender may lack, so a failure is no error. */
static bool find_all_committed(struct courier *courier)
{
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms < courier->survey_ms)
        return false;
    int64_t interval_ms = (now_ms - courier->sent_ms) / 4;
    courier->survey_ms =
        now_ms + (interval_ms < SURVEY_INTERVAL_MS_MOST ? interval_ms : SURVEY_INTERVAL_MS_MOST);

    const char *group = settings_text(courier->settings, SETTING_FLEET);
    AUTO_FREE int64_t *committed = NULL;
    int32_t count = 0;
    struct error err;
    if ((!courier->survey &&
         kafka_survey_open(&courier->kafka, group, &courier->survey, &err) < 0) ||
        kafka_survey_committed(courier->survey, courier->route->topic, &committed, &count, &err) <
            0) {
        log_debug("%s", err.message);
        if (courier->survey && kafka_survey_is_denied(courier->survey))
            courier->survey_ms = INT64_MAX;
        return false;
    }
    for (size_t i = 0; i < courier->batch->count; i++) {
        const struct delivery *sent = &courier->errands[i].delivery;
        if (!courier->errands[i].is_answered &&
            (goes_as_copy(&courier->errands[i]) || sent->partition >= count ||
             sent->offset >= committed[sent->partition]))
            return false;
    }
    return true;
}

/* Silence may be a long run, an outage, or results that go to a partition or a topic that is not
 * being read. The questions are brief, as signals and --wait-seconds must still be heeded. */
static void probe(struct courier *courier)
{
    int64_t usual_ms = atomic_exchange(&courier->kafka.patience->limit_ms, PROBE_PATIENCE_MS);
    bool are_all_committed = find_all_committed(courier);
    if (kafka_reader_catch_up(courier->results, &(struct error){ 0 }) == 0) {
        courier->are_all_committed |= are_all_committed;
        courier->outage = kafka_wait_begin(clock_monotonic_ms());
    } else {
        note_outage(courier, "the requests are sent, but their results cannot be read yet");
    }
    courier->kafka.patience->limit_ms = usual_ms;
    courier->probe_ms = clock_monotonic_ms() + PROBE_AFTER_MS;
}

static int explain_missing_results(const struct courier *courier, struct error *err)
{
    const struct route *route = courier->route;
    return error_set(err, ERR_SYSTEM,
                     "the workers are done with every request, but %zu of %zu results are not on "
                     "%.100s. Kafka has refused them, which `runfleet dead list` shows, or the "
                     "workers' policy of %.100s %s",
                     courier->awaited.count, courier->batch->count, route->results_topic,
                     route->topic,
                     route->policy ? "is not the one that this command was given"
                                   : "sends them elsewhere or skips such records, which their "
                                     "--config would tell this command");
}

static int check_patience(struct courier *courier, struct error *err)
{
    if (courier->are_all_committed && kafka_reader_is_at_noted_end(courier->results))
        return explain_missing_results(courier, err);
    int64_t patience_ms = settings_integer(courier->settings, SETTING_WAIT_SECONDS) * MS_PER_SECOND;
    int64_t waited_ms = clock_monotonic_ms() - courier->sent_ms;
    if (patience_ms > 0 && waited_ms > patience_ms)
        return error_set(err, ERR_SYSTEM,
                         "%zu of %zu results have not come within --wait-seconds. Their requests "
                         "stay on %s, and may still run",
                         courier->awaited.count, courier->batch->count, courier->route->topic);
    if (waited_ms > HINT_AFTER_MS && !courier->knows_of_worker) {
        progress_clear(&courier->progress);
        log_info("no result yet. If the runs are short, check that a worker serves %s%s",
                 courier->route->topic, courier->more_to_check ? courier->more_to_check : "");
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
        const struct errand *errand = take_result(courier, record->value, ret_result);
        if (errand && ret_item)
            *ret_item = errand->item;
        courier->knows_of_worker |= errand != NULL;
    } while (!*ret_result && clock_monotonic_ms() < deadline_ms);
    if (*ret_result) {
        courier->probe_ms = clock_monotonic_ms() + PROBE_AFTER_MS;
        courier->outage = kafka_wait_begin(clock_monotonic_ms());
        return 0;
    }
    if (!courier->is_running && clock_monotonic_ms() >= courier->probe_ms)
        probe(courier);
    return check_patience(courier, err);
}

int courier_refer_to_status(const struct courier *courier, struct error *err)
{
    size_t first = 0;
    while (first < courier->batch->count && courier->errands[first].is_answered)
        first++;
    if (first == courier->batch->count)
        return -1;
    AUTO_BUFFER struct buffer flags = { 0 };
    if (courier->settings->by_flag[SETTING_CONFIG])
        buffer_printf(&flags, " --config %s", settings_text(courier->settings, SETTING_CONFIG));
    if (courier->settings->given[SETTING_TOPIC])
        buffer_printf(&flags, " --topic %s", courier->route->topic);
    error_append(err, ". To learn what became of it, run `runfleet status %s%s`",
                 courier->batch->items[first].run_id, buffer_text(&flags));
    return -1;
}
