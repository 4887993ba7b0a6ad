#include "worker/core/run.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "worker/core/describe.h"

#define FIRST_POLL_MS 5

static void advance(struct run *run, run_step *step)
{
    const struct ports *ports = run->engine->ports;
    while (step) {
        ports->log.set_run(run->id);
        step = step(run).step;
    }
    ports->log.set_run(NULL);
}

static void resume(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, task);
    enum wait wait = run->wait;
    run->wait = WAIT_NOTHING;
    ticket_end_wait(run->ticket);
    if (wait == WAIT_MEMORY)
        ticket_note_wait(run->ticket, WAIT_NOTHING, NULL, false);
    scheduler_stop_waiting(run);
    if (wait_is_long(wait) && run_is_unwanted(run))
        advance(run, run_give_up);
    else if ((wait == WAIT_SLOT || wait == WAIT_MEMORY) && suspect_accuse(run))
        run_wait(run, WAIT_REPLY, run->resume_at);
    else
        advance(run, run->resume_at);
}

static struct run *run_new(struct engine *engine, struct ticket *ticket)
{
    struct run *run = NEW(struct run);
    run->engine = engine;
    run->ticket = ticket;
    run->provenance =
        provenance_find(engine->policies, engine->deferred_topic.text, ticket->record);
    run->policy = run->provenance.answered_under;
    run->received_ms = engine_unix_ms(engine);
    run->task.run = resume;
    list_append(&engine->runs, &run->in_engine);
    return run;
}

void run_begin_behind(struct run *before, struct ticket *ticket)
{
    struct run *run = run_new(before->engine, ticket);
    key_chain_link(before, run);
    scheduler_add_ahead(run);
    advance(run, admit_begin);
}

void run_begin(struct engine *engine, struct ticket *ticket)
{
    struct run *run = run_new(engine, ticket);
    if (ticket->partition->fanouts.count > 0 && ticket_entry(ticket)->awaits_elements) {
        advance(run, element_end_parent);
        return;
    }
    element_identify(run);
    scheduler_add(run);
    presence_update_soon(engine);
    advance(run, admit_begin);
}

void run_forget_attempt(struct run *run)
{
    key_chain_done(run);
    throttling_done(run);
    batch_member_done(run);
    publish_done(run);
    conclude_done(run);
    execute_done(run);
    guard_done(run);
    resident_done(run);
    prepare_done(run);
    admit_done(run);
    run_schemas_done(run);
    run->refusal.code = ERR_NONE;
    run->poll_ms = 0;
}

void run_free(struct run *run)
{
    scheduler_remove(run);
    hold_leave(run);
    link_remove(&run->in_engine);
    task_cancel(&run->task);
    if (run->ticket)
        ticket_give_up(TAKE(run->ticket));
    if (run->broadcast)
        run->engine->ports->live.end(run->broadcast, NULL);
    run_forget_attempt(run);
    delay_done(run);
    provenance_done(&run->provenance);
    json_free(run->cancellation);
    free(run->parent);
    free(run->id);
    free(run);
}

struct next run_wait(struct run *run, enum wait wait, run_step *then)
{
    run->wait = wait;
    run->resume_at = then;
    if (wait_frees_slot(wait)) {
        scheduler_remove(run);
        throttling_release(run);
    }
    if (run_is_unwanted(run))
        run_interrupt(run);
    return go_to(NULL);
}

void run_interrupt(struct run *run)
{
    if (wait_is_long(run->wait))
        engine_post(run->engine, &run->task);
}

struct next run_await_slot(struct run *run, run_step *then)
{
    if (run->member.has_joined && !run->member.batch)
        return go_to(batch_begin_again);
    enum wait wait = scheduler_ask_for_slot(run);
    if (wait != WAIT_NOTHING) {
        admit_drop_input(run);
        suspect_note_pause(run);
    }
    if (wait == WAIT_MEMORY)
        run_note_lack_of_memory(run);
    return run_wait(run, wait == WAIT_MEMORY ? wait : WAIT_SLOT, then);
}

void run_note_lack_of_memory(struct run *run)
{
    if (run->wait != WAIT_MEMORY)
        ticket_note_wait(run->ticket, WAIT_MEMORY, NULL, false);
    run->wait = WAIT_MEMORY;
}

struct next run_audit(struct run *run, struct json *event, run_step *then)
{
    sink_audit(run->engine->sink, event, &run->task);
    json_free(event);
    return run_wait(run, WAIT_KAFKA, then);
}

static void work_on_thread(struct chore *chore)
{
    struct run *run = CONTAINER_OF(chore, struct run, chore);
    run->engine->ports->log.set_run(run->id);
    run->offloaded(run);
    run->engine->ports->log.set_run(NULL);
}

static struct chore *make_chore(struct run *run, void (*work)(struct run *run))
{
    run->offloaded = work;
    run->chore = (struct chore){ .work = work_on_thread, .done = &run->task };
    return &run->chore;
}

struct next run_compute(struct run *run, void (*work)(struct run *run), bool is_heavy,
                        run_step *then)
{
    if (!is_heavy) {
        work(run);
        return go_to(then);
    }
    run->engine->ports->offload(run->engine->pool, make_chore(run, work));
    return run_wait(run, WAIT_THREAD, then);
}

struct next run_transfer(struct run *run, void (*work)(struct run *run), run_step *then)
{
    run->engine->ports->files.offload(run->engine->transfers, make_chore(run, work));
    return run_wait(run, WAIT_THREAD, then);
}

void run_poll_later(struct run *run, int64_t longest_ms)
{
    int64_t longer_ms = run->poll_ms * 3 / 2 + FIRST_POLL_MS;
    run->poll_ms = longer_ms < longest_ms ? longer_ms : longest_ms;
    engine_post_after(run->engine, &run->task, run->poll_ms);
}

bool run_is_unwanted(const struct run *run)
{
    return run->ticket->partition->state != PARTITION_ACTIVE;
}

bool run_is_refused(struct run *run)
{
    int64_t deadline_ms = run->admission.request.deadline_ms;
    if (run->refusal.code == ERR_NONE && run->cancellation)
        describe_cancellation(run, &run->refusal);
    if (run->refusal.code == ERR_NONE && engine_unix_ms(run->engine) > deadline_ms)
        error_record(&run->refusal, ERR_DEADLINE_PASSED, 0,
                     "the deadline %s had passed before the run could start",
                     clock_format(deadline_ms).text);
    return run->refusal.code != ERR_NONE;
}

bool run_is_large(const struct run *run)
{
    /* An envelope has the key and the headers too. */
    return kafka_record_bytes(run->ticket->record) > HEAVY_BYTES;
}

struct broadcast *run_broadcast(struct run *run)
{
    const struct engine *engine = run->engine;
    if (!run->broadcast && run->admission.request.live.is_wanted && engine->broadcaster)
        run->broadcast =
            engine->ports->live.open(engine->broadcaster, run->policy->tenant, run->id);
    return run->broadcast;
}

static struct next end(struct run *run, bool is_finished)
{
    struct engine *engine = run->engine;
    suspect_acquit(run, is_finished);
    if (run->parent && run->cancellation) /* The next elements to open may be cancelled too. */
        engine_heed_cancels(engine);
    if (is_finished)
        ticket_finish(TAKE(run->ticket));
    engine->ports->log.set_run(NULL);
    run_free(run);
    engine_wake(engine);
    return go_to(NULL);
}

struct next run_finish(struct run *run)
{
    return end(run, true);
}

struct next run_leave(struct run *run)
{
    return end(run, false);
}

struct next run_give_up(struct run *run)
{
    if (run->guard.duty == DUTY_SETTLE)
        return go_to(guard_settle);
    scheduler_remove(run);
    if (!run->attempt.was_executed)
        return go_to(run_leave);
    return run_audit(run, describe_event(run, "interrupted"), run_leave);
}
