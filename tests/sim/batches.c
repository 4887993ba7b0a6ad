#include "tests/sim/batches.h"

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "tests/sim/chance.h"
#include "tests/sim/quotas.h"
#include "tests/sim/residents.h"
#include "tests/sim/setup.h"
#include "tests/sim/sharing.h"
#include "tests/sim/staging.h"
#include "tests/sim/trace.h"
#include "tests/sim/workload.h"

static struct {
    bool is_batched[JOB_KIND_COUNT];
    int max, wait_ms;
    int poisonous; /* The percentage of failing jobs that make their whole batch fail. */
} terms;

static struct map batches_by_id;

static void choose_terms(int percent_of_units)
{
    for (enum job_kind kind = JOB_PURE; kind <= JOB_REVOCABLE; kind++)
        terms.is_batched[kind] = chance_percent(percent_of_units);
    terms.max = CHANCE_PICK(1, 3, 20, 500);
    terms.wait_ms = CHANCE_PICK(0, 20, 200, 2000);
    terms.poisonous = CHANCE_PICK(0, 50, 100);
}

void batches_choose(void)
{
    choose_terms(CHANCE_PICK(0, 0, 0, 50, 100));
}

bool job_is_batched(const struct job *job)
{
    return terms.is_batched[job->kind == JOB_ORDER ? JOB_CHARGE : job->kind];
}

void batches_add_to_manifest(struct json *manifest)
{
    enum job_kind kind = JOB_PURE;
    while (!text_equal(job_unit_id(kind), json_get_string(manifest, "unit_id")))
        kind++;
    if (!terms.is_batched[kind])
        return;
    struct json *batch =
        json_add(json_at(manifest, "/metadata/runfleet"), "batch", json_new_object());
    json_put_integer(batch, "max", terms.max);
    json_put_integer(batch, "wait_ms", terms.wait_ms);
}

/* The unit. */

static void check_company(const struct sim_batch *batch, int index)
{
    const struct job *job = batch->jobs[index], *first = batch->jobs[0];
    if (job->route != first->route || job_memory_mb(job) != job_memory_mb(first) ||
        !text_equal(job_unit_id(job->kind), job_unit_id(first->kind)))
        fail("batches: %s and %s share one, and could not share a sandbox", first->id, job->id);
    for (int i = 0; job->operation && i < index; i++)
        if (batch->jobs[i]->operation == job->operation)
            fail("batches: %s and %s share one, and an idempotency key", batch->jobs[i]->id,
                 job->id);
}

struct sim_batch *sim_batch_read(const struct plan *plan)
{
    if (!*plan->batch.id.text)
        return NULL;
    const struct buffer *text =
        plan_is_resident(plan) ? &plan->resident.call : &plan->steps[plan->main_step].input;
    AUTO_JSON struct json *read = NULL;
    json_parse(buffer_slice(text), &read, &(struct error){ 0 });
    const struct json *input = plan_is_resident(plan) ? json_get(read, "input") : read;
    size_t size = json_count(json_get(input, "runs"));
    if (size == 0 || size > (size_t)terms.max || size != json_count(json_get(input, "inputs")))
        fail("batches: a unit that takes %d reads %s", terms.max, buffer_text(text));

    struct sim_batch *batch = NEW(struct sim_batch);
    batch->jobs = memory_zeroed(size, sizeof(struct job *));
    batch->numbers = memory_zeroed(size, sizeof *batch->numbers);
    batch->attempts = memory_zeroed(size, sizeof(struct attempt *));
    batch->latest_before = memory_zeroed(size, sizeof(struct job *));
    const struct json *own_input = json_first(json_get(input, "inputs"));
    JSON_FOR_EACH(run, json_get(input, "runs")) {
        struct job *job = batch->jobs[batch->size] = job_named(json_get_string(run, "run_id"));
        if (!job->is_tick && !job->parent &&
            json_integer(json_get(own_input, "customer"), -1) != job_customer(job))
            fail("batches: %s is given the input of another", job->id);
        batch->numbers[batch->size] = json_integer(json_get(run, "attempt"), 0);
        batch->latest_before[batch->size] = job->lane ? job->lane->latest_started : NULL;
        if (job->duration_us > batch->duration_us)
            batch->duration_us = job->duration_us;
        check_company(batch, batch->size++);
        own_input = json_next(own_input);
    }
    map_put(&batches_by_id, slice_of(plan->batch.id.text), batch);
    tally(TALLY_BATCHES);
    return batch;
}

static bool may_repeat(const struct job *job)
{
    return !job->operation || job_is_retried(job);
}

void sim_batch_add_attempt(struct sim_batch *batch, int index, struct attempt *attempt)
{
    struct job *job = attempt->job;
    const struct attempt *last = job->last_in_batch;
    attempt->batch = batch;
    attempt->index = index;
    attempt->exit_code = job->own_failures < job->failures;
    attempt->is_repeat = last && last->process == attempt->process && last->batch->has_failed &&
                         last->batch->size > 1 && may_repeat(job) &&
                         last->batch->numbers[last->index] == batch->numbers[index];
    if (attempt->is_repeat)
        tally(TALLY_HALVED);
    job->last_in_batch = batch->attempts[index] = attempt;
}

/* What has failed together counts as not started, as far as the order of keys goes. */
void sim_batch_note_failure(struct sim_batch *batch)
{
    batch->has_failed = true;
    for (int i = batch->size; batch->size > 1 && i-- > 0;)
        if (batch->jobs[i]->lane)
            batch->jobs[i]->lane->latest_started = batch->latest_before[i];
}

static bool is_poison(const struct attempt *attempt)
{
    return attempt->exit_code != 0 && attempt->job->number * 37 % 100 < terms.poisonous;
}

char *sim_batch_answer(struct sim_batch *batch)
{
    bool is_poisoned = false;
    for (int i = 0; i < batch->size; i++)
        is_poisoned |= is_poison(batch->attempts[i]);
    if (is_poisoned)
        sim_batch_note_failure(batch);

    AUTO_BUFFER struct buffer outputs = { 0 };
    AUTO_BUFFER struct buffer errors = { 0 };
    for (int i = 0; i < batch->size; i++) {
        struct attempt *attempt = batch->attempts[i];
        attempt->job->own_failures += attempt->exit_code && (!is_poisoned || batch->size == 1);
        attempt->exit_code |= is_poisoned;
        attempt->has_exited = true;
        AUTO_FREE char *output = attempt_print(attempt);
        buffer_printf(&outputs, "%s%s", i > 0 ? ", " : "", attempt->exit_code ? "null" : output);
        if (attempt->exit_code)
            buffer_printf(&errors, "%s\"%d\": \"no\"", errors.size > 0 ? ", " : "", i);
    }
    return is_poisoned ? NULL
                       : string_format("{\"outputs\": [%s], \"errors\": {%s}}",
                                       buffer_text(&outputs), buffer_text(&errors));
}

bool attempt_serves_others(const struct attempt *attempt, int64_t time_us)
{
    for (int i = 0; attempt->batch && i < attempt->batch->size; i++) {
        const struct job *job = attempt->batch->jobs[i];
        if (!job->cancel_us || job->cancel_us >= time_us)
            return true;
    }
    return false;
}

struct attempt *check_place_in_batch(const struct json *result)
{
    const char *id = json_string(json_at(result, "/batch/id"));
    if (!id)
        return NULL;
    const char *run_id = json_get_string(result, "run_id");
    const struct sim_batch *batch = map_get(&batches_by_id, slice_of(id));
    int64_t index = json_integer(json_at(result, "/batch/index"), -1);
    if (!batch || json_integer(json_at(result, "/batch/size"), 0) != batch->size || index < 0 ||
        index >= batch->size)
        fail("batches: the result of %s names one that has not run", run_id);

    struct attempt *attempt = batch->attempts[index];
    const struct json *output = json_get(result, "output");
    if (json_is_set(output) && json_integer(json_get(output, "attempt"), -1) != attempt->number)
        fail("batches: %s is given the output of another", run_id);
    if (batch->has_failed && batch->size > 1 && may_repeat(attempt->job))
        fail("batches: %s is given the failure of its whole batch, which could be halved", run_id);
    return attempt;
}

/* Scenarios. */

static void use_batches(int max, int wait_ms)
{
    use_fleet(1);
    setup.records_per_fetch = 500;
    setup.kafka_latency_us = setup.redis_latency_us = 500;
    for (enum job_kind kind = JOB_PURE; kind <= JOB_REVOCABLE; kind++)
        terms.is_batched[kind] = true;
    terms.max = max;
    terms.wait_ms = wait_ms;
    terms.poisonous = 100;
}

static struct job usual_job(enum job_kind kind, int key)
{
    return (struct job){ kind, .key = key, .send_us = SEND_US, .duration_us = 20 * MILLISECONDS,
                         .expected = { SUCCEEDED, .starts = 1 } };
}

static enum job_kind either_kind(void)
{
    return (enum job_kind)CHANCE_PICK(JOB_PURE, JOB_CHARGE);
}

void prepare_batch_faults(void)
{
    sharing_choose();
    workload_choose((int)chance_scaled(50, 500));
    faults_choose();
    quotas_choose();
    residents_choose();
    choose_terms(100);
}

/* A backlog at the default settings: with no keys, a single key, a few, or one for each record. */
void prepare_full_batches(void)
{
    use_batches(500, 200);
    setup.partitions = CHANCE_PICK(1, 1, 6);
    setup.slots = CHANCE_PICK(1, 2, 8);
    int keys = CHANCE_PICK(0, 1, 10, 3000);
    enum job_kind kind = either_kind();
    int64_t duration_us = CHANCE_PICK(5, 400) * MILLISECONDS;
    for (int i = 0; i < 3000; i++) {
        struct job job = usual_job(kind, keys ? 1 + i % keys : 0);
        job.duration_us = duration_us;
        job_add(job);
    }
}

/* Keys run out at different times, so the last batches may be smaller. */
void verify_full_batches(void)
{
    int full = 0;
    MAP_FOR_EACH(batch, &batches_by_id, const struct sim_batch)
        full += batch->size == terms.max;
    if (full < 4 || report->tallies[TALLY_BATCHES] > 10)
        fail("batches: a backlog of six has taken %d, of which %d were full",
             (int)report->tallies[TALLY_BATCHES], full);
}

static void check_start(void *subject)
{
    const struct job *job = subject;
    if (job->starts > 0)
        fail("batches: %s has not waited for others", job->id);
}

/* A lone request waits for its time, counted from its own arrival. Nothing else waits at all: not a
 * full batch, not a request with a near deadline, and not one that holds up its key. */
void prepare_batch_waits(void)
{
    use_batches(4, 5000);
    struct job job = usual_job(either_kind(), 0);
    job.expected.by_us = SEND_US + 5500 * MILLISECONDS;
    timeline_at(SEND_US + 4900 * MILLISECONDS, check_start, job_add(job));
    job.send_us += 4 * SECONDS;
    job_add(job);

    job.send_us = 10 * SECONDS;
    job.expected.by_us = job.send_us + SECONDS / 2;
    add_jobs(4, job);

    job.send_us = 12 * SECONDS;
    job.expected.by_us = job.send_us + SECONDS / 2;
    job.deadline_us = job.send_us + 3 * SECONDS;
    job_add(job);

    job = usual_job(JOB_UPSERT, 1);
    job.send_us = 14 * SECONDS;
    job.expected.by_us = job.send_us + SECONDS;
    add_jobs(5, job);
    job.kind = JOB_EXEC;
    job_add(job);
}

/* One of 64 always fails. The others succeed at their first attempt. */
void prepare_halving(void)
{
    use_batches(64, 200);
    enum job_kind kind = (enum job_kind)CHANCE_PICK(JOB_PURE, JOB_PURE_RETRIED, JOB_UPSERT);
    int keys = kind == JOB_PURE ? CHANCE_PICK(0, 1, 3) : 0, bad = chance_index(64);
    for (int i = 0; i < 64; i++) {
        struct job job = usual_job(kind, keys ? 1 + i % keys : 0);
        job.route = ROUTE_SHOP;
        job.failures = i == bad ? 100 : 0;
        job.expected =
            (struct expectation){ i == bad ? "nonzero_exit" : SUCCEEDED, ANY_NUMBER, 0, 0 };
        job_add(job);
    }
}

void verify_halving(void)
{
    int retries = job_is_retried(job_at(0)) ? ATTEMPTS_OF_RETRIED_UNITS - 1 : 0;
    if (report->tallies[TALLY_BATCHES] != 13 + retries)
        fail("batches: finding one of 64 has taken %d", (int)report->tallies[TALLY_BATCHES]);
    for (int i = 0; i < job_count(); i++) {
        const struct attempt *last = job_at(i)->last_in_batch;
        if (last->batch->numbers[last->index] != 1 + (job_at(i)->failures ? retries : 0))
            fail("batches: halving has changed the attempts of %s", job_at(i)->id);
    }
}

void prepare_guarded_batch_fails(void)
{
    use_batches(20, 200);
    int keys = CHANCE_PICK(0, 1);
    for (int i = 0; i < 20; i++) {
        struct job job = usual_job(JOB_CHARGE, keys);
        job.failures = i == 7;
        job.expected.verdict = "nonzero_exit";
        job_add(job);
    }
    struct job again = usual_job(JOB_CHARGE, 0);
    again.repeats = job_at(3);
    again.send_us = 6 * SECONDS;
    again.expected = (struct expectation){ "nonzero_exit", .starts = 0 };
    job_add(again);
}

/* One record of a key finds its receipt taken by a long run. Those behind it leave its batch. */
void prepare_key_waits_for_owner(void)
{
    use_batches(10, 200);
    struct job job = usual_job(JOB_CHARGE, 0);
    job.duration_us = 5 * SECONDS;
    const struct job *owner = job_add(job);
    int waiting = chance_index(3);
    for (int i = 0; i < 5; i++) {
        job = usual_job(JOB_CHARGE, 1);
        job.send_us += SECONDS;
        job.repeats = i == waiting ? owner : NULL;
        job.expected.starts = i != waiting;
        job.expected.by_us = (i < waiting ? 5 : 10) * SECONDS;
        struct job *added = job_add(job);
        if (i > waiting)
            timeline_at(8 * SECONDS, check_start, added);
    }
}

/* A backlog rests in its line while Redis is away, and goes on soon after it is back. */
void prepare_batches_without_redis(void)
{
    use_batches(500, CHANCE_PICK(0, 200));
    strike(FAULT_REDIS_RESTART, NULL, 2, 10);
    struct job job = usual_job(JOB_CHARGE, 0);
    job.expected.by_us = 30 * SECONDS;
    add_jobs(700, job);
}

/* The cancellation of one request comes too late for it. That of all kills their batch. */
void prepare_cancel_in_batch(void)
{
    use_batches(5, 200);
    struct job job = usual_job(either_kind(), 0);
    job.duration_us = 10 * SECONDS;
    add_jobs(5, job);
    job_at(chance_index(5))->cancel_us = 6 * SECONDS;

    job.send_us += SECONDS;
    job.cancel_us = 7 * SECONDS;
    job.expected = (struct expectation){ "cancel_requested", 1, .by_us = 9 * SECONDS };
    add_jobs(5, job);
}

void prepare_batch_kills_workers(void)
{
    use_batches(10, 200);
    setup.workers = 2;
    for (int i = 0; i < 10; i++) {
        struct job job = usual_job(JOB_UPSERT, 0);
        job.fate = i == 4 ? FATE_KILLS_WORKER : FATE_RUNS;
        job.expected = (struct expectation){ i == 4 ? "too_many_crashes" : SUCCEEDED, ANY_NUMBER,
                                             .repeats = ANY_NUMBER };
        job_add(job);
    }
}

/* A flood of batches leaves the next free slot to a quiet tenant. */
void prepare_batches_share(void)
{
    use_batches(100, 200);
    setup.slots = 2;
    struct job job = usual_job(JOB_PURE, 0);
    job.duration_us = SECONDS;
    add_jobs(2000, job);
    for (int second = 4; second < 12; second += 2) {
        job = usual_job(chance_percent(50) ? JOB_EXEC : JOB_PURE, 0);
        job.route = ROUTE_SHOP;
        job.send_us = second * SECONDS + chance_between(0, SECONDS / 2);
        job.expected.by_us = job.send_us + 2400 * MILLISECONDS;
        job_add(job);
    }
}
