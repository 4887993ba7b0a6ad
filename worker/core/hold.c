#include "worker/core/hold.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "worker/core/fault.h"
#include "worker/core/fingerprint.h"
#include "worker/core/run.h"
#include "worker/plan/input.h"

#define REVIEW_INTERVAL_MS 250
#define LOGGED_OUTPUT_BYTES KIB

static bool is_waiting_in(const struct run *run, const struct hold *hold)
{
    return run->held.hold == hold && (run->wait == WAIT_OPERATOR || run->wait == WAIT_DISK);
}

static bool has_run_of_failed_unit(const struct hold *hold)
{
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (run->held.hold == hold && run->held.unit_hash == hold->unit_hash)
            return true;
    return false;
}

/* A topic's first record for the unit that failed goes first, as a run of another route would lift
 * the hold with nothing mended. The runs that need the disk take turns, as the files of one may
 * never fit. */
void hold_try(struct hold *hold)
{
    struct run *next = NULL;
    bool takes_any = !has_run_of_failed_unit(hold);
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (is_waiting_in(run, hold) && (takes_any || run->held.unit_hash == hold->unit_hash) &&
            (!next || (!hold->topic && run->held.since_ms < next->held.since_ms)))
            next = run;
    hold->tried_ms = engine_now_ms(hold->engine);
    if (next)
        run_interrupt(next);
}

void hold_try_kept_back(struct hold *hold)
{
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (is_waiting_in(run, hold) && run->held.is_kept_back)
            run_interrupt(run);
}

/* Lets all its runs go on, in the order in which they began. */
static void lift(struct hold *hold)
{
    if (hold->topic)
        engine_log(hold->engine, INFO, "the topic %s goes on", hold->topic);
    else
        engine_log(hold->engine, INFO, "the runs that waited for the disk go on");
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine) {
        if (is_waiting_in(run, hold))
            run_interrupt(run);
        if (run->held.hold == hold)
            hold_leave(run);
    }
}

/* A sandbox tells of a command that did not start, but not of one that did. So a try counts as
 * started once it has clearly outlasted the last try that failed. */
static bool has_started_a_run(const struct hold *hold)
{
    int64_t enough_ms = 2 * hold->shows_after_ms + FAULT_WAIT_LEAST_MS;
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (run->held.hold == hold && run->wait == WAIT_SANDBOX &&
            engine_unix_ms(hold->engine) - run->attempt.started_ms > enough_ms)
            return true;
    return false;
}

static void review(struct task *task)
{
    struct hold *hold = CONTAINER_OF(task, struct hold, review);
    int64_t now_ms = engine_now_ms(hold->engine);
    bool is_hopeless = !hold->topic && disk_is_failing(&hold->engine->disk);
    engine_post_after(hold->engine, task, REVIEW_INTERVAL_MS);
    if (hold->shows_after_ms >= 0 && has_started_a_run(hold))
        lift(hold);
    else if (!is_hopeless &&
             now_ms - hold->tried_ms >= fault_wait_ms(now_ms - hold->since_ms, hold->is_costly))
        hold_try(hold);
}

void hold_init(struct hold *hold, struct engine *engine, const char *topic)
{
    *hold = (struct hold){ topic, .engine = engine, .review.run = review };
}

/* The name lies behind the hold, so that free() frees both. */
static void add_topic_hold(struct engine *engine, const char *topic)
{
    size_t size = strlen(topic) + 1;
    struct hold *hold = memory_zeroed(1, sizeof *hold + size);
    hold_init(hold, engine, memcpy(hold + 1, topic, size));
    map_put(&engine->topic_holds, slice_of(topic), hold);
}

void holds_follow_policies(struct engine *engine)
{
    MAP_FOR_EACH(hold, &engine->topic_holds, struct hold) {
        const struct policy *policy = policies_find(engine->policies, hold->topic);
        if (policy && policy->binding) {
            hold_try(hold);
            continue;
        }
        if (hold->runs > 0)
            lift(hold);
        free(map_remove(&engine->topic_holds, slice_of(hold->topic)));
    }
    for (size_t i = 0; i < engine->policies->count; i++) {
        const struct policy *policy = &engine->policies->items[i];
        if (policy->binding && !map_get(&engine->topic_holds, slice_of(policy->topic)))
            add_topic_hold(engine, policy->topic);
    }
}

void hold_leave(struct run *run)
{
    struct hold *hold = TAKE(run->held.hold);
    if (hold && --hold->runs == 0)
        task_cancel(&hold->review);
}

static void join(struct run *run, struct hold *hold)
{
    if (run->held.hold == hold)
        return;
    hold_leave(run);
    run->held.hold = hold;
    if (hold->runs++ > 0)
        return;
    hold->cause = (struct error){ 0 };
    hold->shows_after_ms = -1;
    hold->since_ms = engine_now_ms(run->engine);
    engine_post_after(run->engine, &hold->review, REVIEW_INTERVAL_MS);
}

/* A held run has no result that could show this. */
static void log_output(const struct run *run, const char *subject, const struct capture *output,
                       const struct capture *errors)
{
    const struct capture *last = errors->bytes.size > 0 ? errors : output;
    AUTO_BUFFER struct buffer clean =
        secrets_redact(&run->preparation.secrets, buffer_slice(&last->bytes), true);
    struct slice text = buffer_slice(&clean);
    if (text.size == 0)
        return;
    AUTO_BUFFER struct buffer shown = { 0 };
    size_t start = text.size > LOGGED_OUTPUT_BYTES ? text.size - LOGGED_OUTPUT_BYTES : 0;
    text_add_printable(&shown, text_trim(slice_from(text, start)));
    engine_log(run->engine, WARNING, "the %s's output ended with: %s", subject,
               buffer_text(&shown));
}

static void note_cause(struct hold *hold, const struct run *run, const struct error *cause)
{
    const struct attempt *attempt = &run->attempt;
    if (hold->topic && !text_equal(hold->cause.message, cause->message)) {
        engine_log(run->engine, WARNING, "the topic %s is held until this is mended (%s): %s",
                   hold->topic, error_name(cause->code), cause->message);
        log_output(run, "build", &run->preparation.tree.output, &run->preparation.tree.errors);
        log_output(run, "load", &run->residency.output, &run->residency.errors);
    } else if (!hold->topic && hold->cause.number != cause->number) {
        engine_log(run->engine, WARNING, "runs wait for the --state-dir: %s", cause->message);
    }
    hold->cause = *cause;
    hold->unit_hash = run->held.unit_hash;
    hold->is_costly = !hold->topic || attempt->was_executed || cause->code == ERR_LOAD_FAILED ||
                      run->preparation.tree.failure.code != ERR_NONE;
    hold->shows_after_ms = attempt->was_executed ? attempt->execution.outcome.wall_us / 1000 : -1;
    hold->tried_ms = engine_now_ms(run->engine);
}

static struct next try_again(struct run *run)
{
    if (run->cancellation)
        hold_leave(run);
    return go_to(admit_begin);
}

static uint64_t hash_unit(const struct request *request)
{
    AUTO_FREE char *unit = string_format("%s@%" PRId64, request->unit_id ? request->unit_id : "",
                                         request->unit_version);
    return short_hash(slice_of(unit));
}

struct next hold_run(struct run *run, struct hold *hold, const struct error *cause)
{
    join(run, hold);
    run->held.unit_hash = hold->topic ? hash_unit(&run->admission.request) : 0;
    if (cause)
        note_cause(hold, run, cause);
    run->held.is_kept_back = !cause;
    run->held.since_ms = engine_now_ms(run->engine);
    suspect_acquit(run, false);
    run_forget_attempt(run);
    run_note_cancel(run);
    if (run->cancellation)
        return go_to(try_again);
    return parking_wait(run, hold->topic ? WAIT_OPERATOR : WAIT_DISK, "", try_again);
}

/* NULL unless a fault would hold the run. `once` has nobody to mend a fault, and a dry run is there
 * to show it. A reload may have unbound the topic since the run was admitted. */
static struct hold *topic_hold_of(const struct run *run)
{
    struct engine *engine = run->engine;
    if (!run->policy->binding || !engine->journal || run->admission.request.is_dry)
        return NULL;
    return map_get(&engine->topic_holds, slice_of(run->policy->topic));
}

struct next hold_topic(struct run *run, const struct error *cause)
{
    /* A fault that an older config has caused may be mended already. */
    if (admit_is_outdated(run))
        return go_to(admit_again);
    return hold_run(run, topic_hold_of(run), cause);
}

bool hold_keeps_back(const struct run *run)
{
    const struct hold *hold = topic_hold_of(run);
    return hold && hold->runs > 0 && run->held.hold != hold && !run->cancellation;
}

bool hold_is_due_for(const struct run *run, const struct error *cause)
{
    return topic_hold_of(run) && fault_is_operators(cause->code);
}

/* Of the steps before the command, only the one that writes the input depends on the record. A
 * small input fits any sandbox, and a large one is to blame only if it ran out of room or time. */
static bool failed_on_input(const struct plan *plan, const struct outcome *outcome)
{
    for (size_t i = 0; i < outcome->step_count; i++) {
        const struct step *step = &plan->steps[i];
        const struct step_exit *exit = &outcome->steps[i].exit;
        if (step->spec.kind == STEP_STAGE && exit->code != 0 && exit->error.code == ERR_NONE)
            return text_equal(step->spec.argv.items[0], INPUT_FILE_NAME) &&
                   step->input.size > TEXTS_BYTES_MAX &&
                   (exit->code == HELPER_EXIT_NO_ROOM || exit->signal != 0);
    }
    return false;
}

static bool find_fault_in_sandbox(const struct run *run, struct error *ret_cause)
{
    const struct plan *plan = &run->preparation.plan;
    const struct outcome *outcome = &run->attempt.execution.outcome;
    return run->attempt.was_executed && execute_progress(run) == PROGRESS_NEVER_STARTED &&
           verdict_of_steps(plan, outcome, false, ret_cause) < 0 &&
           hold_is_due_for(run, ret_cause) && !failed_on_input(plan, outcome);
}

void hold_note_opening(struct run *run)
{
    if (run->held.hold && run->held.hold->shows_after_ms < 0)
        lift(run->held.hold);
}

bool hold_note_end(struct run *run)
{
    struct hold *hold = run->held.hold;
    if (!run->cancellation && find_fault_in_sandbox(run, &(struct error){ 0 }))
        return true;
    if (hold && execute_progress(run) != PROGRESS_NEVER_STARTED) {
        lift(hold);
    } else if (hold) {
        hold_leave(run); /* Its end says nothing about the fault. */
        hold_try(hold);
    }
    return false;
}

struct next hold_for_sandbox_fault(struct run *run)
{
    struct error cause = { 0 };
    find_fault_in_sandbox(run, &cause);
    return hold_topic(run, &cause);
}
