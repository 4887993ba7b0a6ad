#include "producer/client/runs/status.h"

#include "producer/client/audit/filter.h"
#include "producer/client/receipt/receipt_client.h"
#include "producer/client/runs/backward_reader.h"
#include "producer/client/runs/evidence.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/record/presence.h"
#include "shared/store/keys.h"

/* By how much the clocks of a producer and a worker may differ. */
#define SKEW_MS (60 * MS_PER_SECOND)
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
    struct route route;
    struct receipt_client receipts;
    struct evidence evidence;
    struct topic_name topics[SOURCE_COUNT];
    struct backward_reader sources[SOURCE_COUNT];
    int64_t since_ms;
};

static void status_search_done(struct status_search *search)
{
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        backward_reader_done(&search->sources[i]);
    evidence_done(&search->evidence);
    receipt_client_done(&search->receipts);
    route_done(&search->route);
    kafka_options_done(&search->kafka);
}

static int prepare(const struct settings *settings, const char *run_id,
                   struct status_search *search, struct error *err)
{
    const struct route *route = &search->route;
    if (route_find(settings, ROUTE_TO_LOOK, &search->route, err) < 0)
        return -1;
    search->evidence = evidence_new(run_id, route->only_tenant);
    search->evidence.topic = settings->given[SETTING_TOPIC] ? route->topic : NULL;
    search->evidence.is_bound = route_bound_unit(route) != NULL;

    const struct {
        enum topic topic;
        const char *given;
        void (*take)(const struct kafka_record *record, void *context);
    } layout[SOURCE_COUNT] = {
        [SOURCE_RESULTS] = { TOPIC_RESULTS, route->results_topic, evidence_take_result },
        [SOURCE_AUDIT] = { TOPIC_AUDIT, NULL, evidence_take_audit },
        [SOURCE_REQUESTS] = { TOPIC_REQUESTS, route->topic, evidence_take_request },
        [SOURCE_CONTROL] = { TOPIC_CONTROL, NULL, evidence_take_control },
        [SOURCE_DEFERRED] = { TOPIC_DEFERRED, NULL, evidence_take_copy },
    };
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        search->topics[i] = topic_name(settings_text(settings, SETTING_FLEET), layout[i].topic);
        search->sources[i] = (struct backward_reader){
            &search->kafka,
            layout[i].given ? layout[i].given : search->topics[i].text,
            layout[i].take,
            .context = &search->evidence,
        };
    }

    search->since_ms = INT64_MIN;
    if (filter_read_time(settings, SETTING_SINCE, &search->since_ms, err) < 0)
        return -1;
    return kafka_options_for_command(settings, &search->kafka, err);
}

/* Kafka alone still knows of all but the runs that are in hand. */
static void do_without_redis(struct status_search *search, const struct error *cause)
{
    log_warning("%s. A run that is under way will show as queued", cause->message);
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
    }
    if (status < 0)
        do_without_redis(search, &err);
}

/* How far back a source is still worth reading. INT64_MAX asks for its newest stretch alone. */
static int64_t horizon_of(const struct status_search *search, enum source source)
{
    const struct evidence *evidence = &search->evidence;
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
            log_info("the run is not a recent one, so the search goes on; --since bounds it");
            hint_ms = INT64_MAX;
        }
    }
    return 0;
}

int inquire(const struct settings *settings, const char *run_id, struct json **ret_answer,
            struct error *err)
{
    DONE(status_search_done)
    struct status_search search = { 0 };
    struct evidence *evidence = &search.evidence;
    if (prepare(settings, run_id, &search, err) < 0)
        return -1;
    if (receipt_client_open(settings, &search.receipts, err) < 0)
        do_without_redis(&search, err);
    ask_workers(&search);
    if (search_topics(&search, err) < 0)
        return -1;

    /* A run that has only just begun is on no list yet. */
    if (!evidence->live.record && !evidence->result.record && !evidence->finished.record) {
        clock_sleep_ms(2 * PRESENCE_INTERVAL_MS);
        ask_workers(&search);
    }
    const char *operation = evidence_operation_key(evidence);
    if (operation && search.receipts.redis &&
        receipt_read(&search.receipts, operation, &evidence->receipt, err) < 0)
        do_without_redis(&search, err);

    size_t records_read = 0;
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        records_read += search.sources[i].records_read;
    *ret_answer = evidence_conclude(evidence);
    json_put_integer(*ret_answer, "records_read", (int64_t)records_read);
    return 0;
}
