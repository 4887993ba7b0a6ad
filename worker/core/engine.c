#include "worker/core/engine.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "worker/core/run.h"

/* Results that Kafka has not taken pile up no further than this: no new run begins. */
#define UNPUBLISHED_RUNS_MAX 4096
#define UNPUBLISHED_BYTES_MAX (32 * MIB)
/* A rejection gives its slot back at once, so slots alone would not limit a turn. */
#define BEGINNINGS_PER_TURN 128
#define FIRST_WAIT_MS 5
#define ASIDE_MS 15

static void advance(struct run *run, enum stage stage)
{
    static enum stage (*const stages[])(struct run *) = {
#define X(name, function) [name] = function,
        RUN_STAGES(X)
#undef X
    };
    while (stage < STAGE_LATER) {
        log_set_run(run->is_identified ? run->id : NULL);
        stage = stages[stage](run);
    }
    log_set_run(NULL);
    if (stage == STAGE_LATER)
        return;

    struct engine *engine = run->engine;
    run_acquit(run, stage == STAGE_FINISHED);
    if (stage == STAGE_FINISHED)
        ticket_finish(TAKE(run->ticket));
    run_free(run);
    engine_wake(engine);
}

static void resume(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, task);
    run->is_parked = false;
    if (run->was_granted && run_accuse(run))
        return;
    run->was_granted = false;
    advance(run, run->resume_at);
}

void run_go_ahead(struct run *run)
{
    struct engine *engine = run->engine;
    int64_t now_ms = clock_monotonic_ms();
    if (!run->has_slot || engine->window.turns.count == 0 || run->stale_at_ms > 0 ||
        run->run_files || run_is_large(run) || run->ticket->past.is_watched ||
        !lead_has_room(&engine->lead, now_ms))
        return;
    run->is_ahead = true;
    run->stale_at_ms = now_ms + LEAD_STALE_MS;
    engine->lead.ahead++;
    run_release_slot(run);
}

void run_fall_in(struct run *run)
{
    run->engine->lead.ahead -= run->is_ahead;
    run->is_ahead = false;
}

static void take_slot(struct run *run)
{
    run_fall_in(run);
    run->has_slot = true;
    run->engine->slots_taken++;
}

void run_begin(struct engine *engine, struct ticket *ticket)
{
    struct run *run = NEW(struct run);
    run->engine = engine;
    run->ticket = ticket;
    run->provenance =
        provenance_find(engine->policies, engine->deferred_topic.text, ticket->record);
    run->policy = run->provenance.answered_under;
    run->task.run = resume;
    run->received_ms = clock_unix_ms();
    run_rewind(run);
    list_append(&engine->runs, &run->in_engine);
    engine_show_soon(engine);
    take_slot(run);
    advance(run, STAGE_VET);
}

void run_rewind(struct run *run)
{
    run_fall_in(run);
    run_drop_run_files(run);
    json_free(run->unloaded);
    request_done(&run->request);
    unit_free(run->inline_unit);
    free(run->about);
    buffer_done(&run->reply.result);
    tree_request_done(&run->tree_request);
    secrets_done(&run->secrets);
    plan_done(&run->plan);
    outcome_done(&run->execution.outcome);
    buffer_done(&run->result_bytes);
    json_free(run->finished_event);

    size_t kept = offsetof(struct run, request);
    memset((char *)run + kept, 0, sizeof *run - kept);
    run->retry_wait_ms = -1;
    run->earlier_attempts = run->ticket ? run->ticket->past.attempts : 0;
}

void run_free(struct run *run)
{
    struct engine *engine = run->engine;
    run_release_slot(run);
    run_leave_hold(run);
    engine->unpublished_runs -= run->unpublished_bytes > 0;
    engine->unpublished_bytes -= run->unpublished_bytes;
    link_remove(&run->in_engine);
    link_remove(&run->in_slot_queue);
    task_cancel(&run->task);
    task_cancel(&run->renewal);
    if (run->ticket)
        ticket_give_up(TAKE(run->ticket));

    broadcast_end(run->broadcast, NULL);
    run_rewind(run);
    provenance_done(&run->provenance);
    free(run->id);
    json_free(run->cancellation);
    free(run);
}

enum stage run_later(struct run *run, enum stage stage)
{
    run->resume_at = stage;
    return STAGE_LATER;
}

enum stage run_park(struct run *run, enum stage stage)
{
    run_release_slot(run);
    run->is_parked = true;
    return run_later(run, stage);
}

static void take_up(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, take_up);
    loop_post_all(engine->loop, &engine->aside);
}

enum stage run_put_aside(struct run *run, enum stage stage)
{
    struct engine *engine = run->engine;
    run_release_slot(run);
    list_append(&engine->aside, &run->task.link);
    if (!task_is_waiting(&engine->take_up))
        loop_post_after(engine->loop, &engine->take_up, ASIDE_MS);
    return run_later(run, stage);
}

void run_wake(struct run *run)
{
    link_remove(&run->in_slot_queue);
    loop_post(run->engine->loop, &run->task);
}

enum stage run_with_slot(struct run *run, enum stage stage)
{
    if (run->has_slot)
        return stage;
    list_append(run_is_suspect(run) ? &run->engine->suspects : &run->engine->slot_queue,
                &run->in_slot_queue);
    loop_post(run->engine->loop, &run->engine->schedule);
    return run_park(run, stage);
}

void run_release_slot(struct run *run)
{
    if (!run->has_slot)
        return;
    run->has_slot = false;
    run->engine->slots_taken--;
    if (run->engine->suspect == run)
        run->engine->suspect = NULL;
    /* Whatever happens while it has no slot is not its doing. */
    if (run->is_marked && run->ticket && run->ticket->past.deaths > 0)
        run_acquit(run, false);
    loop_post(run->engine->loop, &run->engine->schedule);
}

static void compute(struct chore *chore)
{
    struct run *run = CONTAINER_OF(chore, struct run, chore);
    log_set_run(run->id);
    run->computation(run);
    log_set_run(NULL);
}

enum stage run_delegate(struct run *run, struct pool *pool, void (*computation)(struct run *run),
                        enum stage stage)
{
    run->computation = computation;
    run->chore = (struct chore){ .work = compute, .done = &run->task };
    pool_submit(pool, &run->chore);
    return run_later(run, stage);
}

enum stage run_compute(struct run *run, void (*computation)(struct run *run), bool is_heavy,
                       enum stage stage)
{
    if (is_heavy)
        return run_delegate(run, run->engine->pool, computation, stage);
    computation(run);
    return stage;
}

void run_post_patiently(struct run *run, int64_t longest_ms)
{
    run->patience_ms = run->patience_ms * 3 / 2 + FIRST_WAIT_MS;
    if (run->patience_ms > longest_ms)
        run->patience_ms = longest_ms;
    loop_post_after(run->engine->loop, &run->task, run->patience_ms);
}

bool run_is_unwanted(const struct run *run)
{
    return run->ticket->partition->state != PARTITION_ACTIVE;
}

bool engine_is_congested(const struct engine *engine)
{
    return engine->unpublished_runs >= UNPUBLISHED_RUNS_MAX ||
           engine->unpublished_bytes >= UNPUBLISHED_BYTES_MAX;
}

bool engine_is_crowded(struct engine *engine)
{
    int64_t now_ms = clock_monotonic_ms();
    return lead_is_brisk(&engine->lead, now_ms) && load_has_queue(&engine->load, now_ms);
}

static bool has_free_slot(const struct engine *engine)
{
    return engine->slots_taken < engine->slots && !engine_is_reserved(engine);
}

static void grant_slot(struct run *run)
{
    take_slot(run);
    run->is_parked = false;
    run->was_granted = true;
    loop_post(run->engine->loop, &run->task);
}

/* Borrows a free slot for each. It stops at the first run that keeps it, and so passes the queue.
 */
static void top_up_lead(struct engine *engine)
{
    int64_t now_ms = clock_monotonic_ms();
    if (engine->has_passed_queue || !lead_runs_low(&engine->lead, now_ms))
        return;
    while (has_free_slot(engine) && !engine_is_congested(engine) && !engine->has_passed_queue &&
           engine->window.turns.count > 0 && lead_has_room(&engine->lead, now_ms)) {
        size_t ahead = engine->lead.ahead;
        run_begin(engine, window_take(&engine->window));
        engine->has_passed_queue = engine->lead.ahead == ahead;
    }
}

static void schedule(struct task *task)
{
    struct engine *engine = CONTAINER_OF(task, struct engine, schedule);
    struct run *suspect = engine_next_suspect(engine);
    if (suspect) {
        take_up(&engine->take_up); /* Before it can be blamed for them. */
        grant_slot(suspect);
    }
    top_up_lead(engine);
    while (has_free_slot(engine) && engine->slot_queue.first)
        grant_slot(LIST_POP(&engine->slot_queue, struct run, in_slot_queue));
    engine->has_passed_queue &= engine->slot_queue.first != NULL;
    for (size_t count = 1; has_free_slot(engine) && !engine_is_congested(engine); count++) {
        struct ticket *ticket = window_take(&engine->window);
        if (!ticket)
            break;
        run_begin(engine, ticket);
        if (count == BEGINNINGS_PER_TURN) {
            loop_post_after(engine->loop, task, 0);
            break;
        }
    }
}

void engine_init(struct engine *engine)
{
    engine->schedule.run = schedule;
    engine->take_up.run = take_up;
    load_init(&engine->load);
    disk_init(&engine->disk, engine);
    engine->topic_holds = memory_zeroed(engine->policies->count + 1, sizeof *engine->topic_holds);
    for (size_t i = 0; i < engine->policies->count; i++)
        hold_init(&engine->topic_holds[i], engine, engine->policies->items[i].topic);
}

void engine_list_topics(const struct engine *engine, struct strings *topics)
{
    for (size_t i = 0; i < engine->policies->count; i++)
        strings_add(topics, engine->policies->items[i].topic);
}

void engine_wake(struct engine *engine)
{
    loop_post(engine->loop, &engine->schedule);
    loop_post(engine->loop, engine->on_progress);
}

void engine_reconsider(struct engine *engine)
{
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        bool is_closed = run->ticket->partition->state >= PARTITION_CLOSED;
        if (is_closed)
            run_acquit(run, false); /* Before the next owner looks. */
        if (run->is_parked && run_is_unwanted(run))
            run_wake(run);
        else if (engine->is_stopping || (is_closed && run->guard == GUARD_NONE))
            sandbox_stop(&run->execution);
    }
    engine_wake(engine);
}

void engine_stop(struct engine *engine)
{
    engine->is_stopping = true;
    engine_reconsider(engine);
}

void engine_done(struct engine *engine)
{
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        run->is_marked = false; /* It may be what has ended this worker. */
        run_free(run);
    }
    task_cancel(&engine->schedule);
    task_cancel(&engine->take_up);
    task_cancel(&engine->sweep);
    task_cancel(&engine->show);
    free(engine->topic_holds);
    disk_done(&engine->disk);
    load_done(&engine->load);
    meter_done(&engine->meter);
    cancels_done(&engine->cancels);
    window_done(&engine->window);
}
