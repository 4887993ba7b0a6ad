#include "worker/core/conclude.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/result.h"
#include "shared/unit/retry.h"
#include "worker/core/describe.h"
#include "worker/core/fault.h"
#include "worker/core/run.h"

/* A replay has other labels than the first result, and must not lose its output to them. */
#define REPLAY_BYTES_MAX (RECORD_BYTES_MAX + 40000)

static void keep(struct run *run, struct json *result, size_t limit)
{
    struct conclusion *self = &run->conclusion;
    buffer_done(&self->result);
    self->result = result_fit(result, limit);
    json_free(self->event);
    self->event = describe_finished(run, result, buffer_slice(&self->result));
}

/* Gives NULL, and sets the refusal, if the stored result cannot answer this request. */
static struct json *read_replay(struct run *run)
{
    AUTO_BUFFER struct buffer stored = guard_take_result(run);
    return describe_replay(run, buffer_slice(&stored), &run->refusal);
}

/* Gives -1 unless another attempt follows. */
static int64_t decide_retry(const struct run *run)
{
    const struct unit *unit = run->admission.unit;
    const struct json *retry = unit ? json_get(unit->extras, "retry") : NULL;
    const char *reason = json_get_string(run->conclusion.event, "reason");
    bool is_guarded = run->admission.is_guarded;
    bool lacked_memory = !is_guarded && run->attempt.was_executed &&
                         text_equal(reason, error_name(ERR_HOST_OUT_OF_MEMORY));
    if (run->member.must_repeat && !run->cancellation)
        return 0;
    if (run->cancellation || !(retry || lacked_memory))
        return -1;
    const struct setback setback = {
        .reason = reason,
        .attempt = guard_budgeted_attempt(run),
        .left_ms = run->admission.request.deadline_ms - engine_unix_ms(run->engine),
        .chance = (uint32_t)strtoull(run->engine->ports->random_token().text + 24, NULL, 16),
        .exit_code = json_integer(json_get(run->conclusion.event, "exit_code"), 0),
    };
    if (lacked_memory) /* The run need not have got past the staging of its files. */
        return retry_after_shortage(&setback);
    /* A request can give a side effect to a unit that is retried for having none. */
    if (execute_progress(run) == PROGRESS_NEVER_STARTED ||
        (is_guarded && !run->admission.is_idempotent))
        return -1;
    return retry_decide(retry, &setback);
}

static void make_result(struct run *run)
{
    struct conclusion *self = &run->conclusion;
    admit_drop_input(run);
    AUTO_JSON struct json *result = run->guard.is_replay ? read_replay(run) : NULL;
    size_t limit = result ? REPLAY_BYTES_MAX : RECORD_BYTES_MAX;
    if (!result)
        result = describe_result(run, execute_take_result(run));
    describe_request(run, result);
    keep(run, result, limit);

    self->retry_wait_ms = decide_retry(run);
    if (self->sequel == SEQUEL_NONE)
        self->sequel = self->retry_wait_ms >= 0 ? SEQUEL_RETRY : SEQUEL_PUBLISH;
}

/* A dead letter lets an operator send the request again. That helps with a unit that is not found,
 * as some workers may lack a new unit during a deploy. */
static bool needs_dead_letter(const struct run *run)
{
    bool lacks_unit = run->refusal.code == ERR_UNIT_NOT_FOUND && guard_earlier_attempts(run) == 0 &&
                      !run->admission.request.is_dry;
    bool kills_workers = run->ticket->past.deaths >= DEATHS_TO_REFUSE;
    return run->admission.is_undecodable ||
           (!run->guard.is_replay && (lacks_unit || kills_workers));
}

static bool is_heavy(const struct run *run)
{
    const struct unit *unit = run->admission.unit;
    size_t size = run->guard.reply.result.size + outcome_bytes(&run->attempt.execution.outcome);
    bool has_contract = run->attempt.was_executed && unit && unit->contracts.schemas[SIDE_OUTPUT];
    bool has_heavy_outcome =
        run->member.has_joined ? run->member.has_large_result : has_contract || run->attempt.result;
    return has_heavy_outcome || size > HEAVY_BYTES ||
           (run->policy->audits_content && run_is_large(run));
}

/* The slot is kept until the outcome has become a result, which bounds the memory of outcomes. */
struct next conclude_begin(struct run *run)
{
    struct conclusion *self = &run->conclusion;
    parking_leave_line(run);
    self->has_begun = true;
    self->finished_ms = engine_unix_ms(run->engine);
    self->is_dead_letter = needs_dead_letter(run);
    if (hold_note_end(run))
        self->sequel = SEQUEL_HOLD;
    return run_compute(run, make_result, is_heavy(run), guard_settle);
}

static struct json *reopen_result(const struct run *run)
{
    struct json *result = NULL;
    json_parse_record(buffer_slice(&run->conclusion.result), &result, &(struct error){ 0 });
    return result;
}

void conclude_within(struct run *run, size_t limit)
{
    AUTO_JSON struct json *result = reopen_result(run);
    if (result)
        keep(run, result, limit);
}

static void report_lost_workspace(struct run *run)
{
    AUTO_JSON struct json *result = reopen_result(run);
    if (!result)
        result = describe_result(run, NULL);
    struct error conflict;
    fault_describe_lost_lease(&conflict);
    result_set_verdict(result, &conflict);
    describe_workspace(run, result);
    keep(run, result, RECORD_BYTES_MAX);
}

struct next conclude_without_workspace(struct run *run)
{
    run->engine->ports->files.end_commit(run->preparation.files, false);
    return run_compute(run, report_lost_workspace, true, guard_settle);
}

static struct next back_off(struct run *run)
{
    run_note_cancel(run);
    return parking_wait_until(run, WAIT_RETRY, run->retry_at_ms, admit_begin);
}

/* Until its next attempt the run keeps its record's key, but no slot and hardly any memory. */
static struct next retry(struct run *run)
{
    static const char *const copied[] = { "status", "reason",    "exit_code", "signal",
                                          "usage",  "queued_ms", "content" };
    struct conclusion *self = &run->conclusion;
    struct json *event = describe_event(run, "retrying");
    for (size_t i = 0; i < ARRAY_LENGTH(copied); i++)
        if (json_get(self->event, copied[i]))
            json_put(event, copied[i], json_remove(self->event, copied[i]));
    run->retry_at_ms = engine_unix_ms(run->engine) + self->retry_wait_ms;
    json_put_string(event, "retry_at", clock_format(run->retry_at_ms).text);

    ticket_count_attempts(run->ticket, run->guard.attempt);
    suspect_acquit(run, true);
    run_forget_attempt(run);
    engine_wake(run->engine);
    return run_audit(run, event, back_off);
}

static void update_copy(struct run *run)
{
    run->engine->ports->files.update_copy(run->preparation.files);
}

struct next conclude_end(struct run *run)
{
    switch (run->conclusion.sequel) {
    case SEQUEL_NONE:
        return go_to(run_give_up);
    case SEQUEL_HOLD:
        return go_to(hold_for_sandbox_fault);
    case SEQUEL_RETRY:
        return go_to(retry);
    case SEQUEL_PUBLISH:
        break;
    }
    keep_alive_note_commit(run);
    if (!prepare_commit(run).key)
        return go_to(publish_begin);
    run->engine->ports->files.end_commit(run->preparation.files, true);
    return run_transfer(run, update_copy, publish_begin);
}

void conclude_shed_event(struct run *run)
{
    AUTO_JSON struct json *whole = run->conclusion.event;
    run->conclusion.event =
        json_put_copies(json_new_object(), whole, "status", "reason", "tenant", "receipt", "time",
                        "run_id", "kind", "unit_id", "attempt", "redriven_from", NULL);
}

void conclude_done(struct run *run)
{
    buffer_done(&run->conclusion.result);
    json_free(run->conclusion.event);
    run->conclusion = (struct conclusion){ 0 };
}
