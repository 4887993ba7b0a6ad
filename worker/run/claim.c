/* The stages that deal with a run's receipt.
 *
 * A unit starts only after its claim, its sealed `started` record and the receipt's own `started`,
 * in that order. So whatever may have happened is on the audit trail, even if Redis is lost. */
#include "worker/plan/verdict.h"
#include "worker/run/run.h"

#define BUSY_WAIT_FIRST_MS 5
#define BUSY_WAIT_LONGEST_MS 500
#define RENEWALS_PER_LEASE 3

static void send_action(struct run *run, enum receipt_action action, struct receipt_reply *reply,
                        struct task *done)
{
    const struct receipt_request request = {
        .action = action,
        .operation_key = run->operation_key.text,
        .request_hash = run->request_hash.text,
        .owner = run->owner.text,
        .run_id = run->id,
        .result = action == RECEIPT_COMPLETE ? buffer_slice(&run->result_bytes) : slice_of(""),
    };
    run->engine->receipts->call(run->engine->receipts, &request, reply, done);
}

static enum stage call(struct run *run, enum receipt_action action, enum stage then)
{
    send_action(run, action, &run->reply, &run->task);
    return run_later(run, then);
}

static enum stage await_receipts(struct run *run, enum stage then)
{
    run->engine->receipts->await(run->engine->receipts, &run->task);
    return run_park(run, then);
}

static void audit(struct run *run, const char *name, struct task *done)
{
    AUTO_JSON struct json *event = run_event(run, name);
    sink_audit(run->engine->sink, event, done);
}

/* What has run before needs no build, and no files. */
enum stage stage_peek(struct run *run)
{
    run->has_peeked = true;
    return call(run, RECEIPT_PEEK, STAGE_PEEKED);
}

enum stage stage_peeked(struct run *run)
{
    enum receipt_answer answer = run->reply.answer;
    bool is_settled = answer == ANSWER_COMPLETED || answer == ANSWER_CONFLICT ||
                      (answer == ANSWER_AMBIGUOUS && !unit_is_idempotent(run->unit));
    return is_settled ? STAGE_CLAIMED : STAGE_PREPARE;
}

enum stage stage_claim(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    run_check_deadline(run);
    bool is_refused = run->refusal.code != ERR_NONE;
    if (run->guard == GUARD_NONE)
        return is_refused ? STAGE_CONCLUDE : STAGE_EXECUTE;

    if (!*run->owner.text)
        run->owner = token_new();
    /* A run that has waited has no slot. It only looks, until there is something to claim. */
    if (is_refused || !run->has_slot)
        return call(run, RECEIPT_PEEK, STAGE_CLAIMED);
    bool may_repeat = run->unit && unit_is_idempotent(run->unit);
    return call(run, may_repeat ? RECEIPT_RECLAIM : RECEIPT_CLAIM, STAGE_CLAIMED);
}

static enum stage wait_for_owner(struct run *run)
{
    run->patience_ms = run->patience_ms * 3 / 2 + BUSY_WAIT_FIRST_MS;
    if (run->patience_ms > BUSY_WAIT_LONGEST_MS)
        run->patience_ms = BUSY_WAIT_LONGEST_MS;
    loop_post_after(run->engine->loop, &run->task, run->patience_ms);
    return run_park(run, STAGE_CLAIM);
}

enum stage stage_claimed(struct run *run)
{
    bool is_refused = run->refusal.code != ERR_NONE;
    switch (run->reply.answer) {
    case ANSWER_YOURS:
        run->guard = GUARD_CLAIMED;
        run->attempt = run->reply.starts + 1;
        audit(run, "started", &run->task);
        return run_later(run, STAGE_START);
    case ANSWER_ABSENT:
        return is_refused ? STAGE_CONCLUDE : run_with_slot(run, STAGE_CLAIM);
    case ANSWER_COMPLETED:
        run->is_replay = true;
        return STAGE_CONCLUDE;
    case ANSWER_AMBIGUOUS:
        if (!is_refused && run->unit && unit_is_idempotent(run->unit))
            return run_with_slot(run, STAGE_CLAIM);
        run->attempt = run->reply.starts;
        error_record(&run->refusal, ERR_WORKER_LOST, 0,
                     "the run started, and its worker was lost before it ended. Its effect may or "
                     "may not have happened, so it is not started again; check the target");
        return STAGE_CONCLUDE;
    case ANSWER_CONFLICT:
        error_record(&run->refusal, ERR_IDEMPOTENCY_CONFLICT, 0,
                     "another request has used this idempotency key, which is the run_id unless "
                     "given; send the same input again, or use a new key");
        return STAGE_CONCLUDE;
    case ANSWER_BUSY:
    case ANSWER_NOT_YOURS:
    case ANSWER_UNAVAILABLE:
        break;
    }
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    return run->reply.answer == ANSWER_UNAVAILABLE ? await_receipts(run, STAGE_CLAIM)
                                                   : wait_for_owner(run);
}

enum stage stage_start(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    run_check_deadline(run);
    if (run->refusal.code != ERR_NONE)
        return STAGE_CONCLUDE;
    if (!run->has_slot)
        return run_with_slot(run, STAGE_START);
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
    if (run->reply.answer == ANSWER_UNAVAILABLE)
        return run_is_unwanted(run) ? STAGE_GIVE_UP : await_receipts(run, STAGE_START);
    if (run->reply.answer != ANSWER_YOURS) {
        /* The claim ran out while the audit record was under way, and another worker took over. */
        audit(run, "released", NULL);
        run->guard = GUARD_WANTED;
        run->attempt = 0;
        return STAGE_CLAIM;
    }
    run->renewal.run = renew;
    schedule_renewal(run);
    return STAGE_EXECUTE;
}

static enum receipt_action settlement(const struct run *run)
{
    if (!run->was_executed)
        return RECEIPT_RELEASE;
    switch (verdict_progress(&run->plan, &run->execution.outcome)) {
    case PROGRESS_NEVER_STARTED:
        return RECEIPT_RELEASE;
    case PROGRESS_UNKNOWN:
        return RECEIPT_FORSAKE;
    case PROGRESS_ENDED:
        break;
    }
    return RECEIPT_COMPLETE;
}

enum stage stage_settle(struct run *run)
{
    run_release_slot(run);
    task_cancel(&run->renewal);
    if (run->guard != GUARD_CLAIMED)
        return STAGE_RECORD;
    return call(run, settlement(run), STAGE_SETTLED);
}

/* The outcome is kept until Redis has it, whatever becomes of the partition. */
enum stage stage_settled(struct run *run)
{
    if (run->reply.answer == ANSWER_UNAVAILABLE) {
        run->engine->receipts->await(run->engine->receipts, &run->task);
        return run_later(run, STAGE_SETTLE);
    }
    run->guard = GUARD_SETTLED;
    if (settlement(run) == RECEIPT_RELEASE)
        audit(run, "released", NULL);
    return run->result ? STAGE_RECORD : STAGE_GIVE_UP;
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
