#include "worker/core/key_chain.h"

#include "worker/core/run.h"

void key_chain_link(struct run *before, struct run *run)
{
    before->chain.after = run;
    run->chain = (struct key_chain){ .before = before, .was_taken_ahead = true };
}

bool key_chain_is_ahead(const struct run *run)
{
    return run->chain.was_taken_ahead &&
           (run->chain.before || ticket_entry(run->ticket)->is_blocked);
}

struct next key_chain_put_back(struct run *run)
{
    if (run_is_unwanted(run))
        return go_to(run_leave);
    ticket_return_to_key(parking_dissolve(run));
    return go_to(NULL);
}

static void end_wait_for_turn(struct run *run)
{
    if (run->chain.awaits_turn)
        engine_post(run->engine, &run->task);
    run->chain.awaits_turn = false;
}

static void cut(struct run *run)
{
    struct run *before = TAKE(run->chain.before);
    if (before) {
        before->chain.after = NULL;
        before->chain.is_closed = !run->admission.is_skipped;
        run->chain.is_cut_off = true;
    }
    for (struct run *behind; (behind = TAKE(run->chain.after)); run = behind) {
        behind->chain.before = NULL;
        behind->chain.is_cut_off = true;
        end_wait_for_turn(behind);
        if (behind->wait == WAIT_BATCH)
            run_interrupt(behind);
    }
}

void key_chain_note_stop(struct run *run)
{
    if (run->conclusion.sequel != SEQUEL_PUBLISH && !run->admission.is_skipped)
        cut(run);
}

/* A cancelled request is answered out of its turn anyway. The ledger of a partition that is handed
 * over no longer tells who is ahead. */
bool key_chain_holds_back(const struct run *run)
{
    if (run->chain.before)
        return true;
    return run->chain.is_cut_off && !run->attempt.was_executed && !run->cancellation &&
           (key_chain_is_ahead(run) || run_is_unwanted(run));
}

struct next key_chain_await_turn(struct run *run, run_step *then)
{
    if (!run->chain.before)
        return go_to(key_chain_put_back);
    run->chain.awaits_turn = true;
    return run_wait(run, WAIT_KEY, then);
}

void key_chain_pass_turn(struct run *run)
{
    struct run *next = TAKE(run->chain.after);
    if (!next)
        return;
    next->chain.before = NULL;
    end_wait_for_turn(next);
}

void key_chain_done(struct run *run)
{
    cut(run);
}
