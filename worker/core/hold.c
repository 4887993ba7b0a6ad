/* A held run keeps its record, and with that its key and its partition's offset, but no slot, claim
 * or lease. Now and then one run of a hold is tried, from the start. If it gets past the fault, the
 * hold is lifted. While a topic is held, its new runs join the hold without a try of their own. */
#include "worker/core/hold.h"

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/core/fault.h"
#include "worker/core/run.h"
#include "worker/plan/input.h"

#define REVIEW_INTERVAL_MS 250
#define BUILD_LOG_BYTES KIB

static bool is_waiting_in(const struct run *run, const struct hold *hold)
{
    return run->hold == hold && !run->is_tried;
}

/* A topic's first record goes first. The runs that need the disk take turns, as the files of one
 * may never fit. */
static struct run *next_to_try(const struct hold *hold)
{
    struct run *next = NULL;
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (is_waiting_in(run, hold) && (!next || (!hold->topic && run->held_ms < next->held_ms)))
            next = run;
    return next;
}

/* A cancellation or a handover may have woken it already. */
static void wake(struct run *run)
{
    if (run->is_parked && run->resume_at == STAGE_HELD)
        run_wake(run);
}

void hold_try(struct hold *hold)
{
    struct run *run = next_to_try(hold);
    hold->tried_ms = clock_monotonic_ms();
    if (run)
        wake(run);
}

void hold_try_kept_back(struct hold *hold)
{
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (run->hold == hold && run->is_kept_back)
            wake(run);
}

void hold_lift(struct hold *hold)
{
    if (hold->runs > 0 && hold->topic)
        log_info("the topic %s goes on", hold->topic);
    else if (hold->runs > 0)
        log_info("the runs that waited for the disk go on");
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine) {
        if (run->hold != hold)
            continue;
        wake(run);
        run_leave_hold(run);
    }
}

/* A sandbox tells of a command that did not start, but not of one that did. So a try counts as
 * started once it has clearly outlasted the last one that failed. */
static bool has_started_a_run(const struct hold *hold)
{
    int64_t enough_ms = 2 * hold->shows_after_ms + FAULT_WAIT_LEAST_MS;
    LIST_FOR_EACH(run, &hold->engine->runs, struct run, in_engine)
        if (run->hold == hold && run->execution.slot &&
            clock_unix_ms() - run->started_ms > enough_ms)
            return true;
    return false;
}

static void review(struct task *task)
{
    struct hold *hold = CONTAINER_OF(task, struct hold, review);
    int64_t now_ms = clock_monotonic_ms();
    bool is_hopeless = !hold->topic && disk_is_failing(&hold->engine->disk);
    loop_post_after(hold->engine->loop, task, REVIEW_INTERVAL_MS);
    if (hold->shows_after_ms >= 0 && has_started_a_run(hold))
        hold_lift(hold);
    else if (!is_hopeless &&
             now_ms - hold->tried_ms >= fault_wait_ms(now_ms - hold->since_ms, hold->is_costly))
        hold_try(hold);
}

void hold_init(struct hold *hold, struct engine *engine, const char *topic)
{
    *hold = (struct hold){ topic, .engine = engine, .review.run = review };
}

void run_leave_hold(struct run *run)
{
    struct hold *hold = TAKE(run->hold);
    run->is_tried = false;
    if (hold && --hold->runs == 0)
        task_cancel(&hold->review);
}

static void join(struct run *run, struct hold *hold)
{
    if (run->hold == hold)
        return;
    run_leave_hold(run);
    run->hold = hold;
    if (hold->runs++ > 0)
        return;
    hold->cause = (struct error){ 0 };
    hold->shows_after_ms = -1;
    hold->since_ms = clock_monotonic_ms();
    loop_post_after(run->engine->loop, &hold->review, REVIEW_INTERVAL_MS);
}

static enum stage wait_in(struct run *run, struct hold *hold)
{
    join(run, hold);
    run->is_tried = false;
    run->held_ms = clock_monotonic_ms();
    run_acquit(run, false);
    run_rewind(run);
    run_note_cancel(run);
    return run->cancellation || run_is_unwanted(run) ? STAGE_HELD : run_park(run, STAGE_HELD);
}

enum stage run_keep_back(struct run *run, struct hold *hold)
{
    run->is_kept_back = true;
    return wait_in(run, hold);
}

enum stage stage_held(struct run *run)
{
    if (run->cancellation)
        run_leave_hold(run);
    run->is_tried = run->hold != NULL;
    return STAGE_VET;
}

/* No result will show it. */
static void log_build_output(const struct tree_request *tree_request)
{
    const struct capture *last =
        tree_request->errors.bytes.size > 0 ? &tree_request->errors : &tree_request->output;
    struct slice text = buffer_slice(&last->bytes);
    if (text.size == 0)
        return;
    AUTO_BUFFER struct buffer shown = { 0 };
    size_t start = text.size > BUILD_LOG_BYTES ? text.size - BUILD_LOG_BYTES : 0;
    text_add_printable(&shown, text_trim(slice_from(text, start)));
    log_warning("the build's output ended with: %s", buffer_text(&shown));
}

enum stage run_hold(struct run *run, struct hold *hold, const struct error *cause)
{
    join(run, hold);
    bool is_news = hold->topic ? !text_equal(hold->cause.message, cause->message)
                               : hold->cause.number != cause->number;
    if (is_news && hold->topic) {
        log_warning("the topic %s is held until this is mended (%s): %s", hold->topic,
                    error_name(cause->code), cause->message);
        log_build_output(&run->tree_request);
    } else if (is_news) {
        log_warning("runs wait for the --state-dir: %s", cause->message);
    }
    hold->cause = *cause;
    hold->is_costly =
        !hold->topic || run->was_executed || run->tree_request.failure.code != ERR_NONE;
    hold->shows_after_ms = run->was_executed ? run->execution.outcome.wall_us / 1000 : -1;
    hold->tried_ms = clock_monotonic_ms();
    run->is_kept_back = false;
    return wait_in(run, hold);
}

/* NULL unless a fault would hold the run. `once` has nobody to mend it, and a dry run asks for it.
 */
static struct hold *topic_hold_of(const struct run *run)
{
    struct engine *engine = run->engine;
    if (!run->policy->bound_unit || !engine->journal || run->request.is_dry)
        return NULL;
    return &engine->topic_holds[run->policy - engine->policies->items];
}

enum stage run_heed_topic_hold(struct run *run, enum stage stage)
{
    struct hold *hold = topic_hold_of(run);
    if (!hold || hold->runs == 0 || run->hold == hold || run->cancellation)
        return stage;
    return run_keep_back(run, hold);
}

enum stage run_hold_if_refused(struct run *run, enum stage stage)
{
    struct hold *hold = topic_hold_of(run);
    if (!hold || !fault_is_operators(run->refusal.code))
        return stage;
    if (!run->cancellation)
        return run_hold(run, hold, &run->refusal);
    run_describe_cancellation(run, &run->refusal);
    return stage;
}

/* Of the steps before the command, only the one that writes the input depends on the record. A
 * small input fits any sandbox, and a large one is to blame only if it ran out of room or time. */
static bool failed_on_input(const struct run *run)
{
    const struct outcome *outcome = &run->execution.outcome;
    for (size_t i = 0; i < outcome->step_count; i++) {
        const struct step *step = &run->plan.steps[i];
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
    return run->was_executed && run_progress(run) == PROGRESS_NEVER_STARTED &&
           verdict_of_steps(&run->plan, &run->execution.outcome, false, ret_cause) < 0 &&
           fault_is_operators(ret_cause->code) && !failed_on_input(run);
}

void run_note_opening(struct run *run)
{
    if (run->hold && run->hold->shows_after_ms < 0)
        hold_lift(run->hold);
}

void run_note_end(struct run *run)
{
    struct hold *hold = run->hold;
    run->is_to_be_held = topic_hold_of(run) && !run->cancellation &&
                         find_fault_in_sandbox(run, &(struct error){ 0 });
    if (!hold || run->is_to_be_held)
        return;
    if (run_progress(run) != PROGRESS_NEVER_STARTED) {
        hold_lift(hold);
        return;
    }
    run_leave_hold(run); /* Its end says nothing about the fault. */
    hold_try(hold);
}

enum stage stage_hold(struct run *run)
{
    struct error cause = { 0 };
    find_fault_in_sandbox(run, &cause);
    return run_hold(run, topic_hold_of(run), &cause);
}
