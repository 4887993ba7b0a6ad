/* The stages that deal with a run's receipt.
 *
 * A unit starts only after its claim, its sealed `started` record and the receipt's own `started`,
 * in that order. So whatever may have happened is on the audit trail, even if Redis is lost. */

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "worker/core/run.h"

#define BUSY_WAIT_LONGEST_MS 500
#define RENEWALS_PER_LEASE 3

static void send_action(struct run *run, enum receipt_action action, struct receipt_reply *reply,
                        struct task *done)
{
    struct engine *engine = run->engine;
    size_t executing = sandboxes_count_busy(engine->sandboxes);
    struct receipt_request request = {
        .action = action,
        .operation_key = run->operation_key.text,
        .request_hash = run->request_hash.text,
        .owner = run->owner.text,
        .run_id = run->id,
        .payload = action == RECEIPT_COMPLETE ? buffer_slice(&run->result_bytes)
                   : action == RECEIPT_CLAIM || action == RECEIPT_RECLAIM ? slice_of(run->about)
                                                                          : slice_of(""),
        .attempt = run->was_executed ? run->attempt : 0,
        .wait_ms = run->retry_wait_ms,
        .can_wait =
            lead_can_gather(&engine->lead, executing, engine->slots) && engine_is_crowded(engine),
    };
    if (action == RECEIPT_COMPLETE && run_has_commit(run)) {
        const struct run_files *run_files = run->run_files;
        request.commit = (struct commit){ run_files->lease.key, run_files->lease.owner.text,
                                          &run_files->next_head };
    }
    engine->receipts->call(engine->receipts, &request, reply, done);
}

static enum stage call(struct run *run, enum receipt_action action, enum stage then)
{
    run->asked = action;
    send_action(run, action, &run->reply, &run->task);
    return run_later(run, then);
}

static void await_receipts(struct run *run)
{
    run->engine->receipts->await(run->engine->receipts, run->asked, &run->task);
}

static void audit(struct run *run, const char *name, struct task *done)
{
    AUTO_JSON struct json *event = run_event(run, name);
    sink_audit(run->engine->sink, event, done);
}

static struct claimant claimant_of(const struct run *run)
{
    return (struct claimant){
        .is_refused = run->refusal.code != ERR_NONE,
        .is_idempotent = run->unit && unit_is_idempotent(run->unit),
        .has_slot = run->has_slot,
    };
}

/* A claim's name ties its `started` record to the `released` one, or to a later claim that found it
 * lapsed. What is left may have run. */
static struct json *claim_event(const struct run *run, const char *name)
{
    struct json *event = run_event(run, name);
    json_put_string(event, "claim", run->owner.text);
    return event;
}

static enum stage announce(struct run *run)
{
    AUTO_STRINGS struct strings lapsed = { 0 };
    strings_add_split(&lapsed, buffer_text(&run->reply.result), ' ');
    AUTO_JSON struct json *event = claim_event(run, "started");
    if (lapsed.count > 0)
        json_add(event, "lapsed_claims", json_new_strings(&lapsed));
    json_put_boolean(event, "idempotent", claimant_of(run).is_idempotent);
    sink_audit(run->engine->sink, event, &run->task);
    return run_later(run, STAGE_START);
}

/* The record goes first, or a crash in between would leave a start on the trail that nothing takes
 * back. `again` is the stage that calls this. */
static enum stage release(struct run *run, enum stage again, enum stage then)
{
    if (run->asked == RECEIPT_RELEASE)
        return call(run, RECEIPT_RELEASE, then);
    run->asked = RECEIPT_RELEASE;
    AUTO_JSON struct json *event = claim_event(run, "released");
    sink_audit(run->engine->sink, event, &run->task);
    return run_later(run, again);
}

static enum receipt_move next_move(const struct run *run)
{
    struct claimant claimant = claimant_of(run);
    return receipt_move(&claimant, run->reply.answer);
}

/* Posts the run's task when it is worth asking again. */
static void await_turn(struct run *run, enum receipt_move move)
{
    if (move == MOVE_AWAIT_OWNER)
        run_post_patiently(run, BUSY_WAIT_LONGEST_MS);
    else
        await_receipts(run);
}

/* Files and a lease are too much to hold for long, so a run that has them starts over. */
static enum stage wait_to_claim(struct run *run, enum receipt_move move)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    await_turn(run, move);
    request_shed(&run->request);
    run_drop_run_files(run);
    if (!run->request.moves_files || run_is_refused(run))
        return run_park(run, STAGE_CLAIM);
    plan_done(&run->plan);
    secrets_done(&run->secrets);
    return run_park(run, STAGE_PEEK);
}

/* What has run before needs no build, and no files. */
enum stage stage_peek(struct run *run)
{
    run->has_peeked = true;
    return call(run, RECEIPT_PEEK, STAGE_PEEKED);
}

enum stage stage_peeked(struct run *run)
{
    enum receipt_move move = next_move(run);
    if (run->request.moves_files && (move == MOVE_AWAIT_OWNER || move == MOVE_AWAIT_RECEIPTS))
        return wait_to_claim(run, move);
    bool is_settled =
        move == MOVE_REPLAY || move == MOVE_REPORT_CONFLICT || move == MOVE_REPORT_AMBIGUOUS;
    return is_settled ? STAGE_CLAIMED : STAGE_PREPARE;
}

/* An agent's turn is on the trail from its start, even if no receipt guards it. */
static enum stage start_unguarded(struct run *run)
{
    if (!unit_is_agent(run->unit))
        return STAGE_EXECUTE;
    run->attempt = run->earlier_attempts + 1;
    audit(run, "started", &run->task);
    return run_later(run, STAGE_ANNOUNCED);
}

/* Kafka may have taken long over an agent's `started` record, so its unit is looked at again. */
enum stage stage_announced(struct run *run)
{
    if (run_is_unwanted(run) || run_is_refused(run))
        return STAGE_EXECUTE;
    if (!run_knows_registry(run))
        return run_later(run, STAGE_ANNOUNCED);
    if (!run_is_revoked(run, &(struct error){ 0 }))
        return STAGE_EXECUTE;
    audit(run, "released", &run->task);
    return run_later(run, STAGE_CLAIM);
}

enum stage stage_claim(struct run *run)
{
    request_shed(&run->request);
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    enum stage detour = run_recheck_unit(run);
    if (detour != STAGE_CLAIM)
        return detour;
    if (run->request.is_dry && !run_is_refused(run))
        error_record(&run->refusal, ERR_DRY_RUN, 0,
                     "the request is admitted, and did not run as it is a dry run");
    bool is_refused = run_is_refused(run);
    if (run->guard == GUARD_NONE)
        return is_refused ? STAGE_CONCLUDE : start_unguarded(run);

    if (!*run->owner.text)
        run->owner = token_new();
    struct claimant claimant = claimant_of(run);
    if (!is_refused)
        run_go_ahead(run);
    return call(run, receipt_question(&claimant), STAGE_CLAIMED);
}

enum stage stage_claimed(struct run *run)
{
    enum receipt_move move = next_move(run);
    if (move != MOVE_AWAIT_RECEIPTS && move != MOVE_AWAIT_OWNER &&
        run->reply.starts > run->earlier_attempts)
        run->earlier_attempts = run->reply.starts;
    if (move != MOVE_ANNOUNCE)
        run_fall_in(run);

    switch (move) {
    case MOVE_ANNOUNCE:
        run->guard = GUARD_CLAIMED;
        run->attempt = run->reply.starts + 1;
        return announce(run);
    case MOVE_CLAIM:
        return run_is_refused(run) ? STAGE_CLAIM : run_with_slot(run, STAGE_CLAIM);
    case MOVE_REFUSE:
        break;
    case MOVE_END_RETRIES:
        run->guard = GUARD_RETRYING;
        break;
    case MOVE_REPLAY:
        run->is_replay = true;
        break;
    case MOVE_REPORT_AMBIGUOUS:
        if (run->refusal.code == ERR_TOO_MANY_CRASHES && claimant_of(run).is_idempotent)
            break;
        error_record(&run->refusal, ERR_WORKER_LOST, 0,
                     "the run started, and its worker was lost before it ended. Its effect may or "
                     "may not have happened, so it is not started again; check the target, then "
                     "`runfleet receipt resolve` it");
        break;
    case MOVE_REPORT_CONFLICT:
        run->earlier_attempts = 0;
        error_record(&run->refusal, ERR_IDEMPOTENCY_CONFLICT, 0,
                     "another request has used this idempotency key, which is the run_id unless "
                     "given; send the same input again, or use a new key");
        break;
    case MOVE_AWAIT_OWNER:
    case MOVE_AWAIT_RECEIPTS:
        return wait_to_claim(run, move);
    }
    return STAGE_CONCLUDE;
}

/* Such a run gives its claim back and asks its receipt anew, which then ends the retries. */
static bool is_refused_retry(struct run *run)
{
    return run->attempt > 1 && run_is_refused(run);
}

enum stage stage_start(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (is_refused_retry(run))
        return release(run, STAGE_START, STAGE_STARTED);
    if (run_is_refused(run))
        return STAGE_CONCLUDE;
    if (!run->has_slot)
        return run_with_slot(run, STAGE_START);
    if (!run_knows_registry(run))
        return run_later(run, STAGE_START);
    bool is_stale = run->asked != RECEIPT_START && run->stale_at_ms > 0 &&
                    clock_monotonic_ms() > run->stale_at_ms;
    if (is_stale)
        run->stale_at_ms = INT64_MAX;
    if (is_stale || run->asked == RECEIPT_RELEASE || run_is_revoked(run, &(struct error){ 0 }))
        return release(run, STAGE_START, STAGE_STARTED);
    return call(run, RECEIPT_START, STAGE_STARTED);
}

static void schedule_renewal(struct run *run)
{
    loop_post_after(run->engine->loop, &run->renewal,
                    run->engine->receipts->lease_ms / RENEWALS_PER_LEASE);
}

/* A renewal that fails changes nothing here: the unit runs on, and a late owner may complete. */
static void renew(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, renewal);
    send_action(run, RECEIPT_RENEW, NULL, NULL);
    schedule_renewal(run);
}

enum stage stage_started(struct run *run)
{
    /* Redis is away, or has failed the call. It may have stored the start all the same, which a new
     * claim would take for a lost run. So the run asks again under the claim that it has. */
    if (run->reply.answer == ANSWER_UNAVAILABLE || run->reply.answer == ANSWER_BUSY) {
        if (run_is_unwanted(run))
            return STAGE_GIVE_UP;
        await_turn(run, next_move(run));
        return run_park(run, STAGE_START);
    }
    if (run->asked == RECEIPT_RELEASE) {
        run->owner = (struct token){ "" };
        run->guard = GUARD_WANTED;
        return STAGE_CLAIM;
    }
    /* Unless it is refused, its claim is too old, lost by Redis, or taken over by another worker.
     */
    if (run->reply.answer != ANSWER_YOURS || is_refused_retry(run))
        return release(run, STAGE_START, STAGE_STARTED);
    run->renewal.run = renew;
    schedule_renewal(run);
    return STAGE_EXECUTE;
}

static enum receipt_action settlement(const struct run *run)
{
    if (run->guard == GUARD_RETRYING)
        return RECEIPT_COMPLETE;
    if (run->retry_wait_ms >= 0)
        return RECEIPT_DEFER;
    switch (run_progress(run)) {
    case PROGRESS_NEVER_STARTED:
        return RECEIPT_RELEASE;
    case PROGRESS_UNKNOWN:
        return RECEIPT_FORSAKE;
    case PROGRESS_ENDED:
        break;
    }
    return RECEIPT_COMPLETE;
}

static enum stage after_settling(const struct run *run)
{
    if (run->is_to_be_held)
        return STAGE_HOLD;
    if (!run->finished_event)
        return STAGE_GIVE_UP;
    if (run->retry_wait_ms >= 0)
        return STAGE_RETRY;
    return run_has_commit(run) ? STAGE_CATCH_UP : STAGE_RECORD;
}

enum stage stage_settle(struct run *run)
{
    run_release_slot(run);
    task_cancel(&run->renewal);
    if (run->guard != GUARD_CLAIMED && run->guard != GUARD_RETRYING)
        return after_settling(run);
    enum receipt_action action = settlement(run);
    return action == RECEIPT_RELEASE ? release(run, STAGE_SETTLE, STAGE_SETTLED)
                                     : call(run, action, STAGE_SETTLED);
}

/* The outcome is kept until Redis has it, whatever becomes of the partition. */
enum stage stage_settled(struct run *run)
{
    if (run->reply.answer == ANSWER_UNAVAILABLE) {
        await_receipts(run);
        return run_later(run, STAGE_SETTLE);
    }
    if (run->asked == RECEIPT_COMPLETE && run_has_commit(run) &&
        (run->reply.answer == ANSWER_OUTDATED || run->reply.answer == ANSWER_NOT_YOURS))
        return run_compute(run, run_describe_conflict, true, STAGE_SETTLE);
    run->guard = GUARD_SETTLED;
    bool is_overruled = run->asked == RECEIPT_COMPLETE && run->reply.answer == ANSWER_NOT_YOURS &&
                        run->was_executed && !claimant_of(run).is_idempotent;
    if (is_overruled)
        log_warning(
            "run %s has ended as %s after an operator resolved its receipt, which stays as it is",
            run->id, json_get_string(run->finished_event, "status"));
    run->is_overdue = is_overruled || run->reply.answer == ANSWER_OVERDUE;
    return after_settling(run);
}

enum stage stage_give_up(struct run *run)
{
    if (run->guard == GUARD_CLAIMED)
        return STAGE_SETTLE;
    run_release_slot(run);
    if (!run->was_executed)
        return STAGE_LEFT;
    audit(run, "interrupted", &run->task);
    return run_later(run, STAGE_LEFT);
}
