#include "producer/client/runs/sender.h"

#include <stdlib.h>

#include "producer/client/fleet/copy_spread.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/context.h"
#include "shared/record/deferred.h"
#include "shared/record/large.h"
#include "shared/record/parent.h"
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

struct sent_request {
    struct delivery delivery;
    struct sender *sender;
    const struct batch_item *item;
    bool is_answered;
    size_t elements_answered;
};

static void add_header(struct sender *sender, const char *name, const char *text)
{
    struct slice value = slice_of(text);
    if (value.size > 0 && value.size <= TRACESTATE_BYTES_MAX)
        sender->headers[sender->header_count++] = (struct kafka_header){ name, value };
}

/* Any topic may be bound to a unit, and then the value counts as input. So the run id and a dry run
 * are also stated beside the value, and a whole request is marked as one. */
static void choose_headers(struct sender *sender, const struct batch_item *item)
{
    sender->header_count = 0;
    add_header(sender, HEADER_TRACEPARENT, sender->options.traceparent);
    add_header(sender, HEADER_TRACESTATE, sender->options.tracestate);
    add_header(sender, HEADER_LARGE_OUTPUT, sender->batch->fetches ? "1" : NULL);
    add_header(sender, HEADER_DRY_RUN, item->is_dry ? "1" : NULL);
    add_header(sender, HEADER_RUN_ID, item->run_id);
    add_header(sender, HEADER_TENANT, sender->route->named_tenant);
    add_header(sender, HEADER_SUBMITTED,
               sender->batch->binding ? NULL : sender->route->results_topic);
}

/* The results' ends are noted before anything is sent, so none can be missed. */
int sender_open(const struct fleet *fleet, const struct route *route,
                const struct sender_options *options, struct sender *sender, struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    sender->fleet = fleet;
    sender->options = *options;
    sender->progress = progress_new(options->reports_progress ? fleet : NULL);
    sender->route = route;
    sender->deferred_topic = fleet_topic(fleet, TOPIC_DEFERRED);
    strings_add(&topics, sender->route->topic);
    if (options->has_dry_input)
        strings_add(&topics, sender->deferred_topic.text);
    if (fleet->read_kafka_options(fleet, &sender->kafka, err) < 0 ||
        kafka_writer_open(&sender->kafka, &topics, &sender->writer, err) < 0 ||
        (options->has_dry_input &&
         copy_spread_find(fleet, &sender->kafka, &sender->copy_spread, err) < 0))
        return -1;
    return options->waits ? kafka_reader_open(&sender->kafka, route->results_topic, READ_FROM_END,
                                              &sender->results, err)
                          : 0;
}

void sender_done(struct sender *sender)
{
    progress_clear(&sender->progress);
    kafka_writer_free(sender->writer);
    kafka_reader_free(sender->results);
    kafka_inspector_free(sender->inspector);
    kafka_options_done(&sender->kafka);
    map_done(&sender->awaited);
    map_done(&sender->answered_elements);
    free(sender->requests);
}

/* A run id may be used twice, and an old result may be repeated, so the source tells them apart. */
static char *place_of(int64_t partition, int64_t offset, const char *run_id)
{
    return string_format("%lld %lld %s", (long long)partition, (long long)offset, run_id);
}

/* A bound topic's other readers would take the input of a dry run for real. So that input goes to
 * the deferred topic, as a copy that names partition 0 and offset 0 of the bound one. */
static bool goes_as_copy(const struct sent_request *request)
{
    return request->item->is_dry && request->sender->batch->binding;
}

static void on_report(struct delivery *delivery)
{
    struct sent_request *request = CONTAINER_OF(delivery, struct sent_request, delivery);
    struct sender *sender = request->sender;
    sender->under_way--;
    sender->under_way_bytes -= request->item->value.size;
    if (delivery->outcome != DELIVERY_ACKNOWLEDGED) {
        kafka_writer_explain(sender->writer, delivery, &sender->failure);
        return;
    }
    sender->acknowledged++;
    const char *run_id = request->item->run_id;
    AUTO_FREE char *place = goes_as_copy(request)
                                ? place_of(0, 0, run_id)
                                : place_of(delivery->partition, delivery->offset, run_id);
    map_put(&sender->awaited, slice_of(place), request);
}

/* Without a key of its own a request goes by its workspace, which keeps the changes to the
 * workspace in order. Else it goes by its run id, which spreads a batch over the partitions and
 * keeps a request that is sent twice in order. In an envelope the key is input, so none is made up.
 */
static const char *choose_key(const struct sender *sender, const struct batch_item *item)
{
    const struct policy *bound = sender->batch->binding;
    if (sender->options.record_key || (bound && bound->binding->has_envelope))
        return sender->options.record_key;
    return item->workspace ? item->workspace : item->run_id;
}

static void send_one(struct sender *sender, size_t index)
{
    const struct batch_item *item = &sender->batch->items[index];
    choose_headers(sender, item);
    struct sent_request *request = &sender->requests[index];
    *request =
        (struct sent_request){ { on_report, .outcome = DELIVERY_FAILED }, sender, .item = item };
    const struct kafka_record record = {
        .topic = sender->route->topic,
        .partition = goes_as_copy(request) ? 0 : KAFKA_ANY_PARTITION,
        .timestamp_ms = clock_unix_ms(), /* For a copy's trailer. */
        .key = slice_of(choose_key(sender, item)),
        .value = buffer_slice(&item->value),
        .headers = sender->headers,
        .header_count = sender->header_count,
    };
    AUTO_FREE struct kafka_record *copy =
        goes_as_copy(request)
            ? deferred_copy(&record, sender->deferred_topic.text, item->run_id, "dry-run")
            : NULL;
    if (copy)
        deferred_place(copy, sender->copy_spread);
    sender->under_way++;
    sender->under_way_bytes += item->value.size;
    kafka_writer_send(sender->writer, copy ? copy : &record, &request->delivery);
}

/* Gives notice of a wait that has become long. */
static void note_outage(struct sender *sender, const char *what)
{
    if (kafka_wait_decide(&sender->outage, KAFKA_NO_LIMIT, true, clock_monotonic_ms()) !=
        WAIT_LOG_AND_TRY_AGAIN)
        return;
    progress_clear(&sender->progress);
    fleet_notice(sender->fleet, NOTICE_INFO, "waiting for Kafka at %s: %s", sender->kafka.brokers,
                 what);
}

static void poll_writer(struct sender *sender)
{
    size_t before = sender->under_way;
    kafka_writer_poll(sender->writer, POLL_MS, &(struct error){ 0 }); /* Reports show a failure. */
    if (sender->under_way < before)
        sender->outage = kafka_wait_begin(clock_monotonic_ms());
    else
        note_outage(sender, "it has not acknowledged every request yet");
    progress_report(&sender->progress, "sent", sender->acknowledged, sender->batch->count);
}

int sender_send(struct sender *sender, const struct batch *batch, struct error *err)
{
    map_done(&sender->awaited);
    map_done(&sender->answered_elements);
    free(sender->requests);
    sender->requests = memory_zeroed(batch->count, sizeof *sender->requests);
    sender->batch = batch;
    sender->acknowledged = 0;
    sender->are_all_committed = false;
    sender->outage = kafka_wait_begin(clock_monotonic_ms());
    int64_t deadline_ms = INT64_MAX;
    for (size_t next = 0; clock_monotonic_ms() < deadline_ms; poll_writer(sender)) {
        int signal = sender->options.is_interrupted ? sender->options.is_interrupted() : 0;
        if (signal) {
            sender->signal = signal;
            error_record(&sender->failure, ERR_CANCELLED, 0, "interrupted");
            deadline_ms = clock_monotonic_ms() + KAFKA_PATIENCE_MS;
        }
        while (next < batch->count && sender->failure.code == ERR_NONE &&
               sender->under_way < UNDER_WAY_MAX && sender->under_way_bytes < UNDER_WAY_BYTES_MAX)
            send_one(sender, next++);
        if (sender->under_way == 0)
            break;
    }
    progress_clear(&sender->progress);
    sender->sent_ms = clock_monotonic_ms();
    sender->probe_ms = sender->sent_ms + PROBE_AFTER_MS;
    *err = sender->failure;
    return err->code == ERR_NONE ? 0 : -1;
}

void sender_list_sent(const struct sender *sender, row_handler *take, void *context)
{
    for (size_t i = 0; i < sender->batch->count; i++) {
        const struct sent_request *request = &sender->requests[i];
        if (!request->item || request->delivery.outcome != DELIVERY_ACKNOWLEDGED)
            continue;
        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "run_id", request->item->run_id);
        json_put_string(row, "topic",
                        goes_as_copy(request) ? sender->deferred_topic.text : sender->route->topic);
        json_put_integer(row, "partition", request->delivery.partition);
        json_put_integer(row, "offset", request->delivery.offset);
        take(row, context);
    }
}

static char *place_of_result(const struct json *result, const char *run_id)
{
    return place_of(json_integer(json_at(result, "/source/partition"), -1),
                    json_integer(json_at(result, "/source/offset"), -1), run_id);
}

/* False if the result is a repeat. */
static bool note_element(struct sender *sender, struct sent_request *request,
                         const struct json *result)
{
    AUTO_FREE char *place = place_of_result(result, json_get_string(result, "run_id"));
    if (map_put(&sender->answered_elements, slice_of(place), request))
        return false;
    request->elements_answered++;
    return true;
}

/* Gives NULL unless the bytes are an awaited result. */
static const struct sent_request *take_result(struct sender *sender, struct slice bytes,
                                              struct json **ret_result)
{
    AUTO_JSON struct json *result = NULL;
    struct error err;
    if (json_parse_record(bytes, &result, &err) < 0 || !json_get_string(result, "run_id") ||
        !text_equal(json_string(json_at(result, "/source/topic")), sender->route->topic))
        return NULL;
    const struct parent parent = parent_from_json(result);
    bool is_element = parent_is_set(&parent);
    AUTO_FREE char *place =
        place_of_result(result, is_element ? parent.run_id : json_get_string(result, "run_id"));
    struct sent_request *request = map_get(&sender->awaited, slice_of(place));
    if (!request || (is_element && !note_element(sender, request, result)))
        return NULL;
    request->is_answered = request->elements_answered >= parent.count;
    if (request->is_answered)
        map_remove(&sender->awaited, slice_of(place));
    *ret_result = TAKE(result);
    return request;
}

/* The latest time before which an unanswered request may not start, or 0. */
static int64_t find_last_due(const struct sender *sender)
{
    int64_t last_ms = 0;
    for (size_t i = 0; i < sender->batch->count; i++)
        if (!sender->requests[i].is_answered && sender->batch->items[i].not_before_ms > last_ms)
            last_ms = sender->batch->items[i].not_before_ms;
    return last_ms;
}

/* A worker commits a request only after Kafka has acknowledged its result, unless the request is
 * delayed. The group's offsets take
 * an ACL that a sender may lack, so a failure is no error. */
static bool find_all_committed(struct sender *sender)
{
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms < sender->inspect_ms || find_last_due(sender) > 0)
        return false;
    int64_t interval_ms = (now_ms - sender->sent_ms) / 4;
    sender->inspect_ms =
        now_ms + (interval_ms < SURVEY_INTERVAL_MS_MOST ? interval_ms : SURVEY_INTERVAL_MS_MOST);

    const char *group = sender->fleet->name;
    AUTO_FREE int64_t *committed = NULL;
    int32_t count = 0;
    struct error err;
    if ((!sender->inspector &&
         kafka_inspector_open(&sender->kafka, group, &sender->inspector, &err) < 0) ||
        kafka_inspector_committed(sender->inspector, sender->route->topic, &committed, &count,
                                  &err) < 0) {
        fleet_notice(sender->fleet, NOTICE_DEBUG, "%s", err.message);
        if (sender->inspector && kafka_inspector_is_denied(sender->inspector))
            sender->inspect_ms = INT64_MAX;
        return false;
    }
    for (size_t i = 0; i < sender->batch->count; i++) {
        const struct delivery *sent = &sender->requests[i].delivery;
        if (!sender->requests[i].is_answered &&
            (goes_as_copy(&sender->requests[i]) || sent->partition >= count ||
             sent->offset >= committed[sent->partition]))
            return false;
    }
    return true;
}

/* Silence may be a long run, an outage, or results that go to a partition or a topic that is not
 * being read. The calls to Kafka get a short timeout, as signals and `wait_ms` must still be
 * heeded. */
static void probe(struct sender *sender)
{
    int64_t usual_ms = atomic_exchange(&sender->kafka.patience->limit_ms, PROBE_PATIENCE_MS);
    bool are_all_committed = find_all_committed(sender);
    if (kafka_reader_catch_up(sender->results, &(struct error){ 0 }) == 0) {
        sender->are_all_committed |= are_all_committed;
        sender->outage = kafka_wait_begin(clock_monotonic_ms());
    } else {
        note_outage(sender, "the requests are sent, but their results cannot be read yet");
    }
    sender->kafka.patience->limit_ms = usual_ms;
    sender->probe_ms = clock_monotonic_ms() + PROBE_AFTER_MS;
}

static int explain_missing_results(const struct sender *sender, struct error *err)
{
    const struct route *route = sender->route;
    return error_set(err, ERR_SYSTEM,
                     "the workers are done with every request, but %zu of %zu results are not on "
                     "%.100s. Kafka has refused them, which `runfleet dead list` shows, or the "
                     "workers' policy of %.100s %s",
                     sender->awaited.count, sender->batch->count, route->results_topic,
                     route->topic,
                     route->policy ? "is not the one that this command was given"
                                   : "sends them elsewhere or skips such records, which their "
                                     "--config would tell this command");
}

static void explain_silence(struct sender *sender)
{
    int64_t due_ms = find_last_due(sender);
    progress_clear(&sender->progress);
    if (due_ms > clock_unix_ms())
        fleet_notice(sender->fleet, NOTICE_INFO, "no result yet; the last request is due at %s",
                     clock_format(due_ms).text);
    else
        fleet_notice(sender->fleet, NOTICE_INFO,
                     "no result yet. If the runs are short, check that a worker serves %s%s",
                     sender->route->topic,
                     sender->options.more_to_check ? sender->options.more_to_check : "");
}

static int check_patience(struct sender *sender, struct error *err)
{
    if (sender->are_all_committed && kafka_reader_is_at_noted_end(sender->results))
        return explain_missing_results(sender, err);
    int64_t patience_ms = sender->options.wait_ms;
    int64_t waited_ms = clock_monotonic_ms() - sender->sent_ms;
    if (patience_ms > 0 && waited_ms > patience_ms)
        return error_set(err, ERR_SYSTEM,
                         "%zu of %zu results have not come within --wait-seconds. Their requests "
                         "stay on %s, and may still run",
                         sender->awaited.count, sender->batch->count, sender->route->topic);
    if (waited_ms > HINT_AFTER_MS && !sender->knows_of_worker) {
        explain_silence(sender);
        sender->knows_of_worker = true;
    }
    return 0;
}

int sender_receive(struct sender *sender, int timeout_ms, struct json **ret_result,
                   const struct batch_item **ret_item, struct error *err)
{
    *ret_result = NULL;
    int64_t deadline_ms = clock_monotonic_ms() + POLL_MS;
    do {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next(sender->results, timeout_ms, &record, err) < 0)
            return -1;
        if (!record)
            break;
        const struct sent_request *request = take_result(sender, record->value, ret_result);
        if (request && ret_item)
            *ret_item = request->item;
        sender->knows_of_worker |= request != NULL;
    } while (!*ret_result && clock_monotonic_ms() < deadline_ms);
    if (*ret_result) {
        sender->probe_ms = clock_monotonic_ms() + PROBE_AFTER_MS;
        sender->outage = kafka_wait_begin(clock_monotonic_ms());
        return 0;
    }
    if (!sender->is_running && clock_monotonic_ms() >= sender->probe_ms)
        probe(sender);
    return check_patience(sender, err);
}

const char *sender_first_unanswered(const struct sender *sender)
{
    for (size_t i = 0; sender->batch && i < sender->batch->count; i++)
        if (!sender->requests[i].is_answered)
            return sender->batch->items[i].run_id;
    return NULL;
}
