#include "worker/core/guard.h"

#include <stdlib.h>

#include "shared/record/rerun.h"
#include "worker/core/describe.h"
#include "worker/core/key_lease.h"
#include "worker/core/run.h"

#define OWNER_POLL_LONGEST_MS 500
#define RENEWALS_PER_LEASE 3
#define RECEIPTS_SUBJECT "receipts"

static int64_t starts_before_rerun(const struct run *run)
{
    return run->provenance.opened ? rerun_read(run->ticket->record).starts : 0;
}

/* Calls to the receipt. */

static void send_action(struct run *run, enum receipt_action action, struct receipt_reply *reply,
                        struct task *done)
{
    bool is_claim = action == RECEIPT_CLAIM || action == RECEIPT_RECLAIM;
    AUTO_FREE char *about = is_claim ? describe_operation(run) : NULL;
    struct receipt_request request = {
        .action = action,
        .operation_key = run->admission.operation_key.text,
        .request_hash = run->admission.request_hash.text,
        .owner = run->guard.owner.text,
        .run_id = run->id,
        .payload = slice_of(about ? about : ""),
        .attempt = run->attempt.was_executed ? run->guard.attempt : 0,
        .reopens = is_claim || action == RECEIPT_PEEK ? starts_before_rerun(run) : 0,
        .wait_ms = run->conclusion.retry_wait_ms,
    };
    if (action == RECEIPT_COMPLETE) {
        request.payload = buffer_slice(&run->conclusion.result);
        request.commit = prepare_commit(run);
    }
    run->engine->receipts->call(run->engine->receipts, &request, reply, done);
}

static struct next call(struct run *run, enum receipt_action action, run_step *then)
{
    run->guard.asked = action;
    send_action(run, action, &run->guard.reply, &run->task);
    return run_wait(run, WAIT_REPLY, then);
}

static struct next await_redis(struct run *run, enum wait wait, run_step *then)
{
    run->engine->receipts->await(run->engine->receipts, run->guard.asked, &run->task);
    return wait == WAIT_REDIS ? parking_wait(run, wait, RECEIPTS_SUBJECT, then)
                              : run_wait(run, wait, then);
}

bool guard_is_backed_up(const struct run *run)
{
    return run->admission.is_guarded && parking_is_backed_up(run, WAIT_REDIS, RECEIPTS_SUBJECT);
}

struct next guard_queue(struct run *run)
{
    return parking_wait(run, WAIT_REDIS, RECEIPTS_SUBJECT, prepare_next);
}

/* After ANSWER_BUSY or ANSWER_UNAVAILABLE: waits until it is worth asking again. */
static struct next await_receipt(struct run *run, run_step *then)
{
    if (run->guard.reply.answer == ANSWER_UNAVAILABLE)
        return await_redis(run, WAIT_REDIS, then);
    run_poll_later(run, OWNER_POLL_LONGEST_MS);
    return parking_wait(run, WAIT_OWNER, run->admission.operation_key.text, then);
}

static bool has_to_ask_again(const struct run *run)
{
    return run->guard.reply.answer == ANSWER_UNAVAILABLE || run->guard.reply.answer == ANSWER_BUSY;
}

static struct claimant claimant_of(const struct run *run)
{
    return (struct claimant){
        .is_refused = run->refusal.code != ERR_NONE,
        .is_idempotent = run->admission.is_idempotent,
        .may_claim = run_has_slot(run) || run_claims_early(run),
    };
}

/* The claim's name ties its `started` record to the `released` one, or to a later claim that found
 * it lapsed. A `started` record with neither may have run. */
static struct json *claim_event(const struct run *run, const char *name)
{
    struct json *event = describe_event(run, name);
    json_put_string(event, "claim", run->guard.owner.text);
    return event;
}

/* The `released` record goes first, or a crash in between would leave a start on the trail that
 * nothing takes back. `again` is the step that calls this. */
static struct next release(struct run *run, run_step *again, run_step *then)
{
    if (run->guard.is_release_audited)
        return call(run, RECEIPT_RELEASE, then);
    run->guard.is_release_audited = true;
    return run_audit(run, claim_event(run, "released"), again);
}

/* From the claim to the start. */

static run_step give_claim_back, start;

static struct next claim_in_slot(struct run *run)
{
    if (run_has_slot(run) || run_is_refused(run))
        return go_to(guard_begin);
    return run_await_slot(run, claim_in_slot);
}

static struct next on_claim_given_back(struct run *run)
{
    struct guard *self = &run->guard;
    if (has_to_ask_again(run))
        return await_receipt(run, give_claim_back);
    self->duty = DUTY_NONE;
    self->owner = (struct token){ "" };
    self->is_release_audited = false;
    return go_to(claim_in_slot);
}

/* Releases the claim, and then asks the receipt afresh. */
static struct next give_claim_back(struct run *run)
{
    key_lease_end(run);
    return release(run, give_claim_back, on_claim_given_back);
}

/* A renewal that fails changes nothing here: the unit runs on, and a late owner may complete. */
static void renew(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, guard.renewal);
    send_action(run, RECEIPT_RENEW, NULL, NULL);
    key_lease_renew(run);
    engine_post_after(run->engine, task, run->engine->receipts->lease_ms / RENEWALS_PER_LEASE);
}

/* A later attempt that is refused gives its claim back and asks the receipt afresh. The answer then
 * tells it to store the refusal there, so that nobody else waits for the retry. */
static bool is_refused_retry(struct run *run)
{
    return run->guard.attempt > 1 && run_is_refused(run);
}

static struct next on_started(struct run *run)
{
    struct guard *self = &run->guard;
    /* Redis may have stored the start although the call failed, and a new claim would take that for
     * a lost run. So the run asks again under the claim that it has. */
    if (has_to_ask_again(run)) {
        key_lease_end(run);
        return await_receipt(run, start);
    }
    /* The claim is too old, was lost by Redis, or was taken over by another worker. */
    if (self->reply.answer != ANSWER_YOURS || is_refused_retry(run) || throttling_lacks_places(run))
        return go_to(give_claim_back);
    self->attempt = self->reply.starts;
    self->renewal.run = renew;
    engine_post_after(run->engine, &self->renewal,
                      run->engine->receipts->lease_ms / RENEWALS_PER_LEASE);
    return go_to(execute_begin);
}

static bool has_lost_admission(const struct run *run)
{
    return admit_is_outdated(run) || admit_is_revoked(run, &(struct error){ 0 });
}

static struct next on_key_lease(struct run *run)
{
    if (!key_lease_is_missing(run))
        return go_to(start);
    run_poll_later(run, OWNER_POLL_LONGEST_MS);
    return run_wait(run, WAIT_REDIS, start);
}

/* A `started` record must not stand for as long as a load may take. */
static struct next on_sandbox_or_timeout(struct run *run)
{
    return go_to(!run_is_refused(run) && resident_is_at_hand(run) ? start : give_claim_back);
}

static struct next start(struct run *run)
{
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (run_is_refused(run))
        return go_to(is_refused_retry(run) ? give_claim_back : conclude_begin);
    if (!run_has_slot(run))
        return run_await_slot(run, start);
    if (!admit_knows_registry(run))
        return run_wait(run, WAIT_REGISTRY, start);
    if (has_lost_admission(run) || throttling_lacks_places(run))
        return go_to(give_claim_back);
    if (!resident_is_at_hand(run))
        return resident_await(run, on_sandbox_or_timeout);
    if (key_lease_is_missing(run))
        return key_lease_take(run, on_key_lease);
    return call(run, RECEIPT_START, on_started);
}

/* A `started` record must not stand for long before a run that has not: a mend of Redis would have
 * to take that run for ambiguous. */
static struct next on_slot_or_timeout(struct run *run)
{
    return go_to(run_has_slot(run) || run_is_refused(run) ? start : give_claim_back);
}

static struct next on_announced(struct run *run)
{
    if (run_has_slot(run) || run_is_refused(run))
        return go_to(start);
    engine_post_after(run->engine, &run->task, EARLY_CLAIM_PATIENCE_MS);
    return run_await_slot(run, on_slot_or_timeout);
}

static struct next announce(struct run *run)
{
    struct guard *self = &run->guard;
    self->duty = DUTY_SETTLE;
    self->attempt = self->reply.starts + 1;
    AUTO_STRINGS struct strings lapsed = { 0 };
    strings_add_split(&lapsed, buffer_text(&self->reply.result), ' ');
    struct json *event = claim_event(run, "started");
    if (lapsed.count > 0)
        json_add(event, "lapsed_claims", json_new_strings(&lapsed));
    json_put_boolean(event, "idempotent", run->admission.is_idempotent);
    return run_audit(run, event, on_announced);
}

/* Up to the claim. */

static enum receipt_move next_move(const struct run *run)
{
    struct claimant claimant = claimant_of(run);
    return receipt_move(&claimant, run->guard.reply.answer);
}

static bool is_wait(enum receipt_move move)
{
    return move == MOVE_AWAIT_OWNER || move == MOVE_AWAIT_RECEIPTS;
}

/* Files and a lease are too much to hold for long, so a run that has them prepares again. */
static struct next wait_to_claim(struct run *run)
{
    admit_drop_input(run);
    if (!run->admission.request.moves_files)
        return await_receipt(run, guard_begin);
    prepare_drop_files(run);
    run->guard.has_peeked = false;
    return await_receipt(run, prepare_next);
}

static struct next on_answer(struct run *run)
{
    struct guard *self = &run->guard;
    enum receipt_move move = next_move(run);
    if (!is_wait(move))
        self->known_starts = self->reply.starts;

    switch (move) {
    case MOVE_AWAIT_OWNER:
    case MOVE_AWAIT_RECEIPTS:
        return wait_to_claim(run);
    case MOVE_ANNOUNCE:
        return go_to(announce);
    case MOVE_CLAIM:
        return go_to(claim_in_slot);
    case MOVE_REFUSE:
        break;
    case MOVE_END_RETRIES:
        self->duty = DUTY_END_RETRIES;
        break;
    case MOVE_REPLAY:
        self->is_replay = true;
        break;
    case MOVE_REPORT_AMBIGUOUS:
        if (run->refusal.code == ERR_TOO_MANY_CRASHES && run->admission.is_idempotent)
            break;
        error_record(&run->refusal, ERR_WORKER_LOST, 0,
                     "the run started, and its worker was lost before it ended. Its effect may or "
                     "may not have happened, so it is not started again; check the target, then "
                     "`runfleet receipt resolve` it");
        break;
    case MOVE_REPORT_CONFLICT:
        error_record(&run->refusal, ERR_IDEMPOTENCY_CONFLICT, 0,
                     "another request has used this idempotency key, which is the run_id unless "
                     "given; send the same input again, or use a new key. If that request has not "
                     "succeeded, `runfleet receipt resolve --permit` lets this one take its place");
        break;
    }
    return go_to(conclude_begin);
}

static struct next ask(struct run *run)
{
    if (!*run->guard.owner.text)
        run->guard.owner = run->engine->ports->random_token();
    struct claimant claimant = claimant_of(run);
    return call(run, receipt_question(&claimant), on_answer);
}

/* A build serves other runs too, so it goes ahead even if the receipt gives no answer yet. */
static struct next on_peeked(struct run *run)
{
    enum receipt_move move = next_move(run);
    bool may_prepare = move == MOVE_CLAIM || (is_wait(move) && !run->admission.request.moves_files);
    return go_to(may_prepare ? prepare_next : on_answer);
}

struct next guard_peek(struct run *run)
{
    run->guard.has_peeked = true;
    return call(run, RECEIPT_PEEK, on_peeked);
}

/* Kafka may have taken long over an agent's `started` record, so its unit is looked at again. */
static struct next on_agent_announced(struct run *run)
{
    if (run_is_unwanted(run) || run_is_refused(run))
        return go_to(execute_begin);
    if (!admit_knows_registry(run))
        return run_wait(run, WAIT_REGISTRY, on_agent_announced);
    if (!has_lost_admission(run) && !throttling_lacks_places(run))
        return go_to(execute_begin);
    return run_audit(run, describe_event(run, "released"), guard_begin);
}

/* An agent's turn is on the trail from its start, even if no receipt guards it. */
static struct next start_unguarded(struct run *run)
{
    run->guard.attempt = guard_earlier_attempts(run) + 1;
    run->ticket->partition->may_repeat_keys |= run->ticket->record->key.size > 0;
    if (!unit_is_agent(run->admission.unit))
        return go_to(execute_begin);
    return run_audit(run, describe_event(run, "started"), on_agent_announced);
}

struct next guard_start_over(struct run *run)
{
    throttling_release(run);
    task_cancel(&run->guard.renewal);
    return go_to(run->guard.duty == DUTY_SETTLE ? give_claim_back : guard_begin);
}

/* What has run before needs no resident, so the receipt is asked before one is loaded. */
static struct next await_sandbox(struct run *run)
{
    if (!run->admission.is_guarded || run->guard.has_peeked || !resident_needs_first_load(run))
        return resident_await(run, guard_begin);
    prepare_drop_files(run);
    return go_to(guard_peek);
}

struct next guard_begin(struct run *run)
{
    const struct request *request = &run->admission.request;
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (admit_is_outdated(run))
        return go_to(admit_again);
    if (!run_is_refused(run) && !keep_alive_check(run)) {
        prepare_drop_files(run);
        return go_to(prepare_next);
    }
    if (run_is_refused(run))
        return go_to(guard_refuse);
    if (!admit_knows_registry(run))
        return run_wait(run, WAIT_REGISTRY, guard_begin);

    struct error err;
    if (admit_is_revoked(run, &err)) {
        if (request->unit_version > 0)
            return guard_refuse_with(run, &err);
        return go_to(admit_again); /* It named no version, so it gets the one before. */
    }
    if (request->is_dry) {
        error_record(&err, ERR_DRY_RUN, 0,
                     "the request is admitted, and did not run as it is a dry run");
        return guard_refuse_with(run, &err);
    }
    if (run_has_slot(run) && throttling_lacks_places(run))
        return throttling_take_places(run, guard_begin);
    if (run_has_slot(run) && !resident_is_at_hand(run))
        return go_to(await_sandbox);
    return go_to(run->admission.is_guarded ? ask : start_unguarded);
}

struct next guard_refuse(struct run *run)
{
    admit_drop_input(run);
    if (run_is_unwanted(run))
        return go_to(run_give_up);
    if (admit_is_outdated(run))
        return go_to(admit_again);
    if (hold_is_due_for(run, &run->refusal)) {
        if (!run->cancellation)
            return hold_topic(run, &run->refusal);
        describe_cancellation(run, &run->refusal);
    }
    return go_to(run->admission.is_guarded ? ask : conclude_begin);
}

struct next guard_refuse_with(struct run *run, const struct error *cause)
{
    run->refusal = *cause;
    return go_to(guard_refuse);
}

/* After the conclusion. */

static enum receipt_action settlement(const struct run *run)
{
    if (run->guard.duty == DUTY_END_RETRIES)
        return RECEIPT_COMPLETE;
    if (run->conclusion.sequel == SEQUEL_RETRY)
        return RECEIPT_DEFER;
    switch (execute_progress(run)) {
    case PROGRESS_NEVER_STARTED:
        return RECEIPT_RELEASE;
    case PROGRESS_UNKNOWN:
        return RECEIPT_FORSAKE;
    case PROGRESS_ENDED:
        break;
    }
    return RECEIPT_COMPLETE;
}

/* The outcome is kept until Redis has it, whatever becomes of the partition. */
static struct next on_settled(struct run *run)
{
    struct guard *self = &run->guard;
    enum receipt_answer answer = self->reply.answer;
    bool is_completion = self->asked == RECEIPT_COMPLETE;
    if (answer == ANSWER_UNAVAILABLE)
        return await_redis(run, WAIT_TO_STORE, guard_settle);
    if (is_completion && prepare_commit(run).key &&
        (answer == ANSWER_OUTDATED || answer == ANSWER_NOT_YOURS))
        return go_to(conclude_without_workspace);

    bool is_overruled = is_completion && answer == ANSWER_NOT_YOURS && run->attempt.was_executed &&
                        !run->admission.is_idempotent;
    if (is_overruled)
        engine_log(
            run->engine, WARNING,
            "run %s has ended as %s after an operator resolved its receipt, which stays as it is",
            run->id, json_get_string(run->conclusion.event, "status"));
    self->is_overdue = is_overruled || answer == ANSWER_OVERDUE;
    self->duty = DUTY_NONE;
    return go_to(conclude_end);
}

struct next guard_settle(struct run *run)
{
    scheduler_remove(run);
    throttling_release(run);
    task_cancel(&run->guard.renewal);
    key_lease_end(run);
    if (run->guard.duty == DUTY_NONE)
        return go_to(conclude_end);
    enum receipt_action action = settlement(run);
    return action == RECEIPT_RELEASE ? release(run, guard_settle, on_settled)
                                     : call(run, action, on_settled);
}

void guard_done(struct run *run)
{
    task_cancel(&run->guard.renewal);
    buffer_done(&run->guard.reply.result);
    run->guard = (struct guard){ 0 };
}

int64_t guard_earlier_attempts(const struct run *run)
{
    int64_t noted = run->ticket->past.attempts;
    if (run->refusal.code == ERR_IDEMPOTENCY_CONFLICT)
        return 0; /* The receipt's starts are those of another request. */
    return run->guard.known_starts > noted ? run->guard.known_starts : noted;
}

int64_t guard_budgeted_attempt(const struct run *run)
{
    int64_t before = run->admission.is_guarded ? starts_before_rerun(run) : 0;
    before += run->ticket->excused_attempts;
    return run->guard.attempt > before ? run->guard.attempt - before : run->guard.attempt;
}

struct buffer guard_take_result(struct run *run)
{
    return buffer_take(&run->guard.reply.result);
}
