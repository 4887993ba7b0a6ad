#include "producer/client/runs/status.h"

#include <string.h>

#include "producer/client/receipt/receipt_client.h"
#include "producer/client/runs/backward_reader.h"
#include "producer/client/runs/elements.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/presence.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "shared/store/keys.h"

/* By how much the clocks of a producer and a worker may differ. */
#define SKEW_MS (60 * MS_PER_SECOND)
#define POLL_MS 200
#define HINT_AFTER_MS (5 * MS_PER_SECOND)

enum source {
    SOURCE_RESULTS,
    SOURCE_AUDIT,
    SOURCE_REQUESTS,
    SOURCE_CONTROL,
    SOURCE_DEFERRED,
    SOURCE_COUNT
};

struct status_search {
    struct kafka_options kafka;
    const struct fleet *fleet;
    struct receipt_client receipts;
    struct evidence evidence;
    struct elements elements;
    struct topic_name topics[SOURCE_COUNT];
    struct backward_reader sources[SOURCE_COUNT];
    int64_t since_ms;
};

static void status_search_done(struct status_search *search)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        backward_reader_done(&search->sources[i]);
    elements_done(&search->elements);
    evidence_done(&search->evidence);
    receipt_client_done(&search->receipts);
    kafka_options_done(&search->kafka);
}

/* The id may be that of a record with `for_each`, so its elements are looked for too. */
static struct elements *elements_beside(struct evidence *evidence)
{
    return &CONTAINER_OF(evidence, struct status_search, evidence)->elements;
}

static void take_audit(const struct kafka_record *record, void *evidence)
{
    evidence_take_audit(record, evidence);
    elements_take_audit(elements_beside(evidence), record);
}

static void take_request(const struct kafka_record *record, void *evidence)
{
    evidence_take_request(record, evidence);
    elements_take_request(elements_beside(evidence), record);
}

static void take_copy(const struct kafka_record *record, void *evidence)
{
    evidence_take_copy(record, evidence);
    elements_take_copy(elements_beside(evidence), record);
}

static int prepare(const struct fleet *fleet, const struct status_query *query,
                   struct status_search *search, struct error *err)
{
    const struct route *route = query->route;
    search->fleet = fleet;
    search->since_ms = query->since_ms;
    search->evidence = evidence_new(query->run_id, route->only_tenant);
    search->evidence.topic = route->is_topic_named ? route->topic : NULL;
    search->evidence.binding = route_binding(route);
    evidence_expect_element(&search->evidence);
    search->elements.whole = &search->evidence;

    const struct {
        enum topic topic;
        const char *given;
        void (*take)(const struct kafka_record *record, void *context);
    } layout[SOURCE_COUNT] = {
        [SOURCE_RESULTS] = { TOPIC_RESULTS, route->results_topic, evidence_take_result },
        [SOURCE_AUDIT] = { TOPIC_AUDIT, NULL, take_audit },
        [SOURCE_REQUESTS] = { TOPIC_REQUESTS, route->topic, take_request },
        [SOURCE_CONTROL] = { TOPIC_CONTROL, NULL, evidence_take_control },
        [SOURCE_DEFERRED] = { TOPIC_DEFERRED, NULL, take_copy },
    };
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        search->topics[i] = fleet_topic(fleet, layout[i].topic);
        search->sources[i] = (struct backward_reader){
            &search->kafka,
            layout[i].given ? layout[i].given : search->topics[i].text,
            layout[i].take,
            .context = &search->evidence,
        };
    }
    return fleet->read_kafka_options(fleet, &search->kafka, err);
}

/* Kafka alone still knows of every run but those that a worker is busy with. */
static void do_without_redis(struct status_search *search, const struct error *cause)
{
    fleet_notice(search->fleet, NOTICE_WARNING, "%s. A run that is under way will show as queued",
                 cause->message);
    receipt_client_done(&search->receipts);
}

static void ask_workers(struct status_search *search)
{
    struct redis *redis = search->receipts.redis;
    AUTO_FREE char *index = presence_index_key(search->receipts.fleet);
    DONE(redis_reply_done) struct redis_reply keys = { 0 };
    struct error err;
    int status =
        redis ? redis_call(redis, REDIS_WORDS("ZRANGE", index, "0", "-1"), &keys, &err) : 0;
    for (size_t i = 0; status == 0 && i < keys.count; i++) {
        DONE(redis_reply_done) struct redis_reply list = { 0 };
        status = redis_call(redis, REDIS_WORDS("GET", redis_reply_text(&keys, i)), &list, &err);
        evidence_take_live(&search->evidence, slice_of(redis_reply_text(&list, 0)));
        elements_take_live(&search->elements, slice_of(redis_reply_text(&list, 0)));
    }
    if (status < 0)
        do_without_redis(search, &err);
}

/* Leaves `list` empty unless its worker is alive. */
static int read_waits(struct status_search *search, const char *key, struct redis_reply *list,
                      struct error *err)
{
    struct redis *redis = search->receipts.redis;
    AUTO_FREE char *pulses = pulse_index_key(search->receipts.fleet);
    const char *colon = strrchr(key, ':');
    AUTO_FREE char *pulse_key = indexed_worker_key(pulses, colon ? colon + 1 : key);
    DONE(redis_reply_done) struct redis_reply pulse = { 0 };
    if (redis_call(redis, REDIS_WORDS("GET", pulse_key), &pulse, err) < 0)
        return -1;
    return *redis_reply_text(&pulse, 0) ? redis_call(redis, REDIS_WORDS("GET", key), list, err) : 0;
}

/* A record that has no run is listed by its place. */
static void ask_for_wait(struct status_search *search)
{
    struct redis *redis = search->receipts.redis;
    AUTO_JSON struct json *so_far = evidence_conclude(&search->evidence, clock_unix_ms());
    if (!redis || !text_equal(json_get_string(so_far, "state"), "queued"))
        return;
    AUTO_FREE char *index = waits_index_key(search->receipts.fleet);
    DONE(redis_reply_done) struct redis_reply keys = { 0 };
    struct error err;
    int status = redis_call(redis, REDIS_WORDS("ZRANGE", index, "0", "-1"), &keys, &err);
    for (size_t i = 0; status == 0 && i < keys.count; i++) {
        DONE(redis_reply_done) struct redis_reply list = { 0 };
        status = read_waits(search, redis_reply_text(&keys, i), &list, &err);
        evidence_take_waits(&search->evidence, json_get(so_far, "source"),
                            slice_of(redis_reply_text(&list, 0)));
    }
    if (status < 0)
        do_without_redis(search, &err);
}

/* The audit trail has the verdicts of all elements, so their results are not read. An element
 * without a trace may have one as far back as its record lies. */
static int64_t horizon_for_elements(const struct status_search *search, enum source source)
{
    const struct sighting *request = &search->evidence.request;
    int64_t seen_ms = elements_seen_since(&search->elements);
    if (source == SOURCE_RESULTS ||
        (source == SOURCE_REQUESTS && (request->record || seen_ms != INT64_MIN)))
        return INT64_MAX;
    if (seen_ms != INT64_MIN)
        return seen_ms;
    return request->record ? request->time_ms - SKEW_MS : search->since_ms;
}

/* How far back a source is still worth reading. INT64_MAX asks for its newest stretch alone. */
static int64_t horizon_of(const struct status_search *search, enum source source)
{
    const struct evidence *evidence = &search->evidence;
    if (search->elements.count > 0)
        return horizon_for_elements(search, source);
    int64_t seen_ms = evidence_last_seen(evidence);
    if (source == SOURCE_DEFERRED && !evidence->live.record && seen_ms != INT64_MIN)
        return seen_ms; /* The run may have been sent again since. */
    if (evidence->live.record || evidence->result.record)
        return INT64_MAX;
    if (evidence->finished.record)
        return source == SOURCE_RESULTS ? evidence->finished.time_ms : INT64_MAX;
    if (seen_ms == INT64_MIN)
        return search->since_ms;
    return source == SOURCE_REQUESTS ? INT64_MAX : seen_ms - SKEW_MS;
}

static int search_topics(struct status_search *search, struct error *err)
{
    int64_t hint_ms = clock_monotonic_ms() + HINT_AFTER_MS;
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (enum source source = 0; source < SOURCE_COUNT; source++) {
            int64_t horizon_ms = horizon_of(search, source);
            bool is_needless = horizon_ms == INT64_MAX && source == SOURCE_REQUESTS;
            int status =
                is_needless ? 0 : backward_reader_step(&search->sources[source], horizon_ms, err);
            if (status < 0)
                return -1;
            goes_on |= status > 0;
        }
        if (goes_on && clock_monotonic_ms() > hint_ms) {
            fleet_notice(search->fleet, NOTICE_INFO,
                         "the run is not a recent one, so the search goes on; --since bounds it");
            hint_ms = INT64_MAX;
        }
    }
    return 0;
}

static void ask_for_receipt(struct status_search *search, struct evidence *evidence)
{
    const char *operation = evidence_operation_key(evidence);
    struct error err;
    if (operation && search->receipts.redis &&
        receipt_read(&search->receipts, operation, &evidence->receipt, &err) < 0)
        do_without_redis(search, &err);
}

/* A receipt can replace only an ambiguous verdict, so the others are spared the call. */
static void ask_for_receipts_of_elements(struct status_search *search)
{
    for (size_t i = 0; i < search->elements.count; i++) {
        struct evidence *element = elements_find(&search->elements, i);
        if (element && text_equal(json_get_string(element->finished.record, "status"), "ambiguous"))
            ask_for_receipt(search, element);
    }
}

int status_check_run_id(const char *run_id, struct error *err)
{
    if (run_id_is_sound(slice_of(run_id)))
        return 0;
    return error_set(err, ERR_USAGE, "a run id is UTF-8 text of 1 to %d bytes",
                     REQUEST_ID_BYTES_MAX);
}

int status_find(const struct fleet *fleet, const struct status_query *query,
                struct json **ret_answer, struct error *err)
{
    DONE(status_search_done)
    struct status_search search = { 0 };
    struct evidence *evidence = &search.evidence;
    if (status_check_run_id(query->run_id, err) < 0 || prepare(fleet, query, &search, err) < 0)
        return -1;
    if (receipt_client_open(fleet, &search.receipts, err) < 0)
        do_without_redis(&search, err);
    ask_workers(&search);
    if (search_topics(&search, err) < 0)
        return -1;

    /* A run that has only just begun is on no list yet. */
    if (!evidence->live.record && !evidence->result.record && !evidence->finished.record) {
        clock_sleep_ms(2 * PRESENCE_INTERVAL_MS);
        ask_workers(&search);
    }
    ask_for_wait(&search);
    ask_for_receipt(&search, evidence);
    ask_for_receipts_of_elements(&search);

    size_t records_read = 0;
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        records_read += search.sources[i].records_read;
    *ret_answer = evidence_conclude(evidence, clock_unix_ms());
    elements_conclude(&search.elements, clock_unix_ms(), *ret_answer);
    json_put_integer(*ret_answer, "records_read", (int64_t)records_read);
    return 0;
}

int status_await_end(const struct fleet *fleet, const struct status_query *query,
                     int64_t deadline_ms, struct json **ret_answer, struct error *err)
{
    while (status_find(fleet, query, ret_answer, err) == 0) {
        const char *state = json_get_string(*ret_answer, "state");
        if (text_equal(state, "finished") || text_equal(state, "unknown") ||
            clock_monotonic_ms() > deadline_ms)
            return 0;
        json_free(TAKE(*ret_answer));
        clock_sleep_ms(POLL_MS);
    }
    return -1;
}
