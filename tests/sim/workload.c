#include "tests/sim/workload.h"

#include <inttypes.h>

#include "shared/record/control.h"
#include "shared/record/deferred.h"
#include "shared/record/rerun.h"
#include "shared/record/run_id.h"
#include "tests/sim/chance.h"
#include "tests/sim/lists.h"
#include "tests/sim/schemas.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"

#define LARGE_RECORD_BYTES 40000 /* The worker decodes such a record on its pool. */
#define BURST_MOST 300

/* Each seed has a mix of its own, and leaves much out. An even mix of everything would never give
 * a long backlog of one kind, which is when a worker behaves differently. */
struct mix {
    int weights[JOB_KIND_COUNT], total_weight;
    int keys;
    /* In percent of the jobs. */
    int keyed, repeated, slow, failing, cancelled, odd, delayed;
    int64_t usual_us, gap_us, longest_delay_us;
    int burst;
};

static struct mix choose_mix(void)
{
    struct mix mix = { 0 };
    for (enum job_kind kind = 0; kind < JOB_KIND_COUNT; kind++) {
        bool needs_fleet = kind == JOB_ORDER || kind == JOB_PASSED_OVER || kind == JOB_LIST;
        mix.weights[kind] = setup.is_once && needs_fleet ? 0
                            : kind == JOB_LIST           ? CHANCE_PICK(0, 0, 2, 10)
                            : kind >= JOB_PASSED_OVER    ? CHANCE_PICK(0, 0, 1)
                                                         : CHANCE_PICK(0, 0, 2, 10, 40);
        mix.weights[kind] += kind == JOB_CHARGE;
        mix.weights[kind] += kind == JOB_LIST && setup.has_many_lists ? 200 : 0;
        mix.total_weight += mix.weights[kind];
    }
    mix.keys = CHANCE_PICK(2, 10, 50);
    mix.keyed = setup.is_once ? 0 : CHANCE_PICK(0, 20, 60, 100);
    mix.repeated = CHANCE_PICK(0, 5, 30);
    mix.slow = CHANCE_PICK(0, 1, 1, 5);
    mix.failing = CHANCE_PICK(0, 5, 30);
    mix.cancelled = setup.is_once ? 0 : CHANCE_PICK(0, 0, 1, 5);
    mix.odd = CHANCE_PICK(0, 1, 3);
    mix.delayed = setup.delays_most ? 70 : CHANCE_PICK(0, 0, 5, 60);
    mix.longest_delay_us = CHANCE_PICK(1, 8, 40) * SECONDS;
    mix.usual_us = chance_scaled(MILLISECONDS, 200 * MILLISECONDS);
    mix.burst = CHANCE_PICK(1, 10, 50, BURST_MOST);
    mix.gap_us = mix.burst * chance_scaled(5 * MILLISECONDS, 100 * MILLISECONDS);
    return mix;
}

static enum job_kind choose_kind(const struct mix *mix)
{
    enum job_kind kind = 0;
    for (int pick = chance_index(mix->total_weight); pick >= mix->weights[kind]; kind++)
        pick -= mix->weights[kind];
    return kind;
}

static void choose_request(const struct mix *mix, struct job *job)
{
    job->kind = choose_kind(mix);
    if (job->kind == JOB_ORDER || job->kind == JOB_PASSED_OVER || job->kind == JOB_LIST)
        job->route = ROUTE_BOUND;
    else if (!setup.is_once && chance_percent(40))
        job->route = ROUTE_SHOP;
    job->workspace = job->kind == JOB_WORKSPACE ? CHANCE_PICK(1, 2, 3) : 0;
    job->version = job->kind == JOB_REVOCABLE ? CHANCE_PICK(0, 1, 2) : 0;
}

/* The same operation as a recent job's, now and then with another input or tenant. */
static void repeat_request(struct job *job)
{
    int back = (int)chance_scaled(1, 100);
    const struct job *earlier = job_record(job_at(back > job_count() ? 0 : job_count() - back));
    job->kind = earlier->kind;
    bool changes_tenant = earlier->route == ROUTE_SHOP && chance_percent(20);
    job->route = changes_tenant ? ROUTE_DEFAULT : earlier->route;
    job->workspace = earlier->workspace;
    job->version = earlier->version;
    job->repeats = earlier->repeats ? earlier->repeats : earlier;
    job->input = earlier->input + chance_percent(15);
}

static void choose_oddity(struct job *job)
{
    int oddity = chance_index(4);
    if (oddity == 0 && job->kind == JOB_EXEC)
        job->fate = (enum fate)CHANCE_PICK(FATE_NOT_FOUND, FATE_NO_ISOLATION, FATE_BREAKS_DOWN);
    else if (oddity == 1 && job->route != ROUTE_BOUND)
        job->deadline_us = job->send_us + job->delay_us + chance_scaled(MILLISECONDS, 5 * SECONDS);
    else if (oddity == 2)
        job->is_unwelcome = !setup.is_once && job->kind != JOB_LIST;
    else
        job->padding_bytes = LARGE_RECORD_BYTES;
}

static void choose_course(const struct mix *mix, struct job *job)
{
    job->duration_us = chance_percent(mix->slow) ? chance_scaled(500 * MILLISECONDS, 12 * SECONDS)
                                                 : chance_between(mix->usual_us / 4, mix->usual_us);
    job->failures = chance_percent(mix->failing) ? CHANCE_PICK(1, 1, 2, 100) : 0;
    if (!job->cancel_us && chance_percent(mix->cancelled))
        job->cancel_us =
            job->send_us - 10 * MILLISECONDS + chance_scaled(MILLISECONDS, 4 * SECONDS);
}

static void add_list(const struct mix *mix, struct job record)
{
    int count = (int)chance_scaled(1, 30);
    enum job_kind kind =
        (enum job_kind)CHANCE_PICK(JOB_PURE, JOB_PURE_RETRIED, JOB_CHARGE, JOB_CHARGE, JOB_UPSERT);
    struct job *list = list_add(record, count, (struct job){ .kind = kind });
    for (int i = 1; i <= list->elements; i++) {
        struct job *element = job_at(list->number + i);
        choose_course(mix, element);
        element->is_unwelcome = chance_percent(mix->odd) && chance_percent(25);
    }
}

static void add_job(const struct mix *mix, int64_t send_us)
{
    struct job job = { .send_us = send_us };
    if (job_count() > 0 && chance_percent(mix->repeated))
        repeat_request(&job);
    else
        choose_request(mix, &job);
    job.key = chance_percent(mix->keyed) ? 1 + chance_index(mix->keys) : 0;
    choose_course(mix, &job);
    job.memory_mb = job.route == ROUTE_BOUND ? 0 : CHANCE_PICK(0, 0, 6, 20);
    if (job.route != ROUTE_BOUND && chance_percent(mix->delayed))
        job.delay_us = chance_percent(50) ? mix->longest_delay_us
                                          : chance_scaled(MILLISECONDS, mix->longest_delay_us);
    if (chance_percent(mix->odd))
        choose_oddity(&job);
    if (job.kind == JOB_LIST)
        add_list(mix, job);
    else
        job_add(job);
}

void workload_choose(int count)
{
    const struct mix mix = choose_mix();
    setup.order_delay_us = setup.is_once       ? 0
                           : setup.delays_most ? 7 * SECONDS
                                               : CHANCE_PICK(0, 0, 0, 1, 6, 20) * SECONDS;
    for (int64_t send_us = chance_between(20 * MILLISECONDS, 2 * SECONDS); job_count() < count;) {
        for (int64_t left = chance_between(1, mix.burst);
             left > 0 && job_count() < count + BURST_MOST; left--)
            add_job(&mix, setup.is_once ? 0 : send_us);
        send_us += chance_between(0, mix.gap_us);
    }
}

static void send_job(void *subject)
{
    struct job *job = subject;
    AUTO_FREE char *value = job_print(job);
    AUTO_FREE char *key = job->key ? string_format("key%d", job->key) : NULL;
    const struct kafka_header headers[] = { { HEADER_RUN_ID, slice_of(job->id) },
                                            schema_header_of(job) };
    const struct kafka_record request = {
        .topic = routes[job->route].topic,
        .partition = job->reopens ? 0 : KAFKA_ANY_PARTITION,
        .key = slice_of(key),
        .value = slice_of(value),
        .headers = headers,
        .header_count = headers[1].name ? 2 : 1,
    };
    AUTO_FREE struct kafka_record *copy =
        job->reopens ? rerun_copy(&request, FLEET ".deferred", job->id, "result",
                                  (struct rerun){ .starts = job->reopens })
                     : NULL;
    if (copy)
        deferred_place(copy, deferred_spread(setup.partitions));
    const struct kafka_record *sent = cluster_append(copy ? copy : &request);
    JOB_FOR_EACH_PART(part, job)
    {
        part->log = &cluster_topic(sent->topic)->logs[sent->partition];
        part->offset = sent->offset;
        part->cut_us = part->log->cut_us;
        part->reuses_offset = sent->offset < part->log->reused_end;
    }
    trace_detail("client", "sends %s to %s/%d@%" PRId64 "%s%s: %.200s", job->id, sent->topic,
                 sent->partition, sent->offset, key ? " with " : "", key ? key : "", value);
}

static void cancel_job(void *subject)
{
    const struct job *job = subject;
    AUTO_JSON struct json *cancellation = control_new(CONTROL_CANCEL, job->id, "operator");
    AUTO_FREE char *value = json_print(cancellation, JSON_COMPACT);
    cluster_append(&(struct kafka_record){ FLEET ".control", .value = slice_of(value) });
    tally(TALLY_CANCEL);
    trace_detail("client", "cancels %s", job->id);
}

int64_t workload_send(void)
{
    int64_t last_us = 0;
    for (int i = 0; i < job_count(); i++) {
        struct job *job = job_at(i);
        if (!job->parent)
            timeline_at(job->send_us, send_job, job);
        if (job->cancel_us && !(job->parent && job->parent->cancel_us))
            timeline_at(job->cancel_us, cancel_job, job);
        last_us = job->send_us > last_us ? job->send_us : last_us;
    }
    return last_us;
}
