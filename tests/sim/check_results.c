#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "tests/sim/batches.h"
#include "tests/sim/checks.h"
#include "tests/sim/delays.h"
#include "tests/sim/lists.h"
#include "tests/sim/residents.h"
#include "tests/sim/setup.h"
#include "tests/sim/trace.h"

/* Whether two jobs of an operation ask for the same. */
static bool is_same_request(const struct job *a, const struct job *b)
{
    return a->input == b->input && a->workspace == b->workspace;
}

/* The jobs whose outcome may stand for this one's. */
static bool has_twin(const struct job *job, bool (*holds)(const struct job *twin))
{
    if (!job->operation)
        return holds(job);
    LIST_FOR_EACH(twin, &job->operation->jobs, struct job, in_operation)
        if (is_same_request(twin, job) && twin->send_us <= now_us() && holds(twin))
            return true;
    return false;
}

static bool has_rival(const struct job *job)
{
    if (!job->operation)
        return false;
    LIST_FOR_EACH(rival, &job->operation->jobs, struct job, in_operation)
        if (!is_same_request(rival, job) && rival->send_us <= now_us())
            return true;
    return false;
}

static bool is_cancelled(const struct job *job)
{
    return job->cancel_us && job->cancel_us <= now_us();
}

static bool is_late(const struct job *job)
{
    return job->deadline_us && job->deadline_us < now_us();
}

static bool breaks_down(const struct job *job)
{
    return job->fate == FATE_BREAKS_DOWN && job->starts > 0;
}

static bool has_deadline(const struct job *job)
{
    return job->deadline_us != 0;
}

/* Whether what has happened to the job explains a result that is not the outcome of its command. */
static bool is_explained(const struct job *job, const char *reason)
{
    const struct operation *operation = job->operation;
    const struct {
        const char *reason;
        bool holds;
    } causes[] = {
        { "invalid_request", job->kind == JOB_UNDECODABLE },
        { "kind_not_allowed", job->kind == JOB_FORBIDDEN },
        { "unit_not_found", job->kind == JOB_UNKNOWN_UNIT },
        { "unit_revoked", job_is_revoked(job) },
        { "idempotency_conflict", has_rival(job) },
        { "deadline_passed", is_late(job) },
        { "retry_refused", (job_is_retried(job) || job_is_batched(job)) && has_twin(job, is_late) },
        { "cancel_requested", has_twin(job, is_cancelled) },
        { "load_failed", job_unit_id(job->kind) && residents_have_failed() },
        { "command_not_found", job->fate == FATE_NOT_FOUND },
        { "isolation_unavailable", job->fate == FATE_NO_ISOLATION },
        { "too_many_crashes", job_has_suffered(job, LOSS_OF_WORKER | MISHAP_EXPULSION | SILENCE) },
        { "workspace_conflict", job->workspace && operation_has_suffered(operation, SILENCE) },
        { "workspace_not_saved", job->workspace && (has_twin(job, is_cancelled) ||
                                                    operation_has_suffered(operation, HURRY)) },
        { "worker_lost",
          operation && (has_twin(job, breaks_down) || operation_has_suffered(operation, HURRY) ||
                        operation_has_lost_lease(operation)) },
    };
    for (size_t i = 0; i < ARRAY_LENGTH(causes); i++)
        if (text_equal(reason, causes[i].reason))
            return causes[i].holds;
    return false;
}

/* A guarded operation has one outcome, however often it is asked for. An idempotent one may have
 * had two owners at once, of which each publishes its own. */
static void check_same_answer(const struct job *job, struct attempt *attempt)
{
    struct operation *operation = job->operation;
    if (attempt->number < operation->rerun_attempt && !job->reopens)
        return; /* The receipt may have given this answer just before the rerun. */
    if (!operation->answer)
        operation->answer = attempt;
    if (operation->answer != attempt &&
        !(job->kind == JOB_UPSERT && operation_has_lost_lease(operation)))
        fail("guarantee 4: the result of %s is not the stored one, which %s made", job->id,
             operation->answer->job->id);
}

static void check_outcome(const struct job *job, const struct json *result, bool has_succeeded)
{
    struct attempt *attempt = job_is_batched(job)
                                  ? check_place_in_batch(result)
                                  : attempt_of_output(json_get_string(result, "stdout"));
    /* A mend restores a receipt without its output if the result is not on its topic. */
    if (!attempt && job->operation && job->operation->starts > 0 &&
        text_equal(json_string(json_at(result, "/receipt/origin")), "audit"))
        return;
    if (!attempt || !attempt->has_exited || (attempt->exit_code == 0) != has_succeeded)
        fail("guarantee 4: the result of %s tells of an outcome that no run has had", job->id);
    if (job->operation
            ? attempt->job->operation != job->operation || !is_same_request(attempt->job, job)
            : attempt->job != job)
        fail("guarantee 4: %s is given the outcome of %s", job->id, attempt->job->id);
    if (job->operation)
        check_same_answer(job, attempt);
    if (!has_succeeded && job_is_retried(job) && !has_twin(job, has_deadline) &&
        !has_twin(job, is_cancelled) &&
        json_integer(json_get(result, "attempt"), 0) < job->reopens + ATTEMPTS_OF_RETRIED_UNITS)
        fail("guarantee 4: %s is given up before its last attempt", job->id);
}

static void check_workspace(const struct job *job, const struct json *result)
{
    const struct attempt *attempt = attempt_of_output(json_get_string(result, "stdout"));
    bool has_changed = json_is_true(json_at(result, "/workspace/changed"));
    if (attempt && !setup.is_once && attempt->is_committed != has_changed &&
        !operation_has_suffered(job->operation, MISHAP_REDIS_LOSS))
        fail("guarantee 8: the result of %s says that its changes are %s, but they are %s", job->id,
             has_changed ? "saved" : "not saved", has_changed ? "not" : "saved");
}

/* Queue time begins when the request is due, whichever worker has had it since, parked or not.
 * For a tick it begins when a worker sends the record, which may be later. */
static void check_queue_time(const struct job *job, const struct json *result)
{
    const char *started_at = json_get_string(result, "started_at");
    int64_t started_ms;
    if (setup.is_once || !started_at || !clock_parse(started_at, &started_ms, NULL) ||
        json_is_true(json_at(result, "/receipt/replayed")))
        return;
    int64_t since_ms = started_ms - json_integer(json_get(result, "queued_ms"), INT32_MIN);
    int64_t error_ms = since_ms - job_due_ms(job);
    if (error_ms < -1 || (error_ms > 1 && !job->is_tick))
        fail("the queue time of %s begins %d ms after it was due", job->id, (int)error_ms);
}

void check_result(struct job *job, const struct json *result)
{
    const char *status = json_get_string(result, "status"),
               *reason = json_get_string(result, "reason");
    if (job->kind == JOB_PASSED_OVER ||
        !text_equal(json_get_string(result, "tenant"), routes[job->route].tenant))
        fail("guarantee 4: %s gets a result that is not its own", job->id);
    if (job->kind == JOB_LIST && !text_equal(reason, "too_many_crashes"))
        fail("guarantee 4: %s gets a result, although its elements have their own", job->id);
    check_parent(job, result);
    if (!reason || text_equal(reason, "nonzero_exit"))
        check_outcome(job, result, !reason);
    else if (!is_explained(job, reason))
        fail("guarantee 4: %s is %s as %s, for which there is no cause: %s", job->id, status,
             reason, json_get_string(result, "message"));
    if (text_equal(status, "rejected") && job->operation && job->starts > 0)
        fail("guarantee 4: %s has run, and is reported as rejected (%s)", job->id, reason);
    check_queue_time(job, result);
    if (job->workspace)
        check_workspace(job, result);
    if (json_is_true(json_at(result, "/receipt/replayed")))
        tally(TALLY_REPLAYS);
}

static void check_order(const struct job *job)
{
    struct lane *lane = job->lane;
    if (job->parent && job->parent->has_copy && is_cancelled(job->parent))
        return; /* Its copy is answered out of turn, and without its key. */
    const struct job *latest = job->delay_us ? job_overtaker(job, true) : lane->latest_answered;
    if (latest && job_record(latest)->number > job_record(job)->number && !job->was_cut &&
        !latest->was_cut && !job_log_has_changed(job) && !job_log_has_changed(latest))
        fail("guarantee 5: the result of %s comes after that of %s, which has the same key",
             job->id, latest->id);
    if (!is_cancelled(job) &&
        (!job->delay_us || !lane->latest_answered || lane->latest_answered->number < job->number))
        lane->latest_answered = job;
}

void check_result_arrival(struct job *job, const char *verdict)
{
    /* A worker that has lost its lease still publishes the definite result. */
    bool is_correction = job->operation && operation_has_lost_lease(job->operation) &&
                         job_has_suffered(job, SILENCE);
    if (job->results++ > 0) {
        tally(TALLY_REPEATS);
        if (!job_may_repeat(job) && !job->was_written_unknowingly && !is_correction)
            fail("guarantee 4: the result of %s is repeated without cause", job->id);
    } else if (job->lane && routes[job->route].keeps_result_order) {
        check_order(job);
    }
    if (text_equal(verdict, "worker_lost"))
        tally(TALLY_AMBIGUOUS);
    job->verdict = string_copy(verdict);
}

void check_expectation(const struct job *job)
{
    const struct expectation *expected = &job->expected;
    if (!expected->verdict)
        return;
    if (!text_equal(job->verdict, expected->verdict))
        fail("%s has ended as %s, and not as %s", job->id, job->verdict, expected->verdict);
    if (expected->starts != ANY_NUMBER && job->starts != expected->starts)
        fail("%s has started %d times, and not %d", job->id, job->starts, expected->starts);
    if (expected->repeats != ANY_NUMBER && job->results != 1 + expected->repeats)
        fail("%s has %d results, and not %d", job->id, job->results, 1 + expected->repeats);
    if (expected->by_us && job->answered_us > expected->by_us)
        fail("%s was not answered within %d s", job->id, (int)(expected->by_us / SECONDS));
}

void check_once_output(struct slice output)
{
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, output.data, '\n');
    trace_digest(output);
    if (lines.count != (size_t)job_count())
        fail("guarantee 1: `once` has printed %zu results for %d requests", lines.count,
             job_count());
    for (int i = 0; i < job_count(); i++) {
        struct job *job = job_at(i);
        AUTO_JSON struct json *result = NULL;
        json_parse_record(slice_of(lines.items[i]), &result, &(struct error){ 0 });
        if (job->kind != JOB_UNDECODABLE && !text_equal(json_get_string(result, "run_id"), job->id))
            fail("guarantee 4: line %d that `once` has printed is not the result of %s", i + 1,
                 job->id);
        check_result(job, result);
    }
}
