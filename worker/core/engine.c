#include "worker/core/engine.h"

#include <stdlib.h>

#include "worker/core/run.h"

void engine_init(struct engine *engine)
{
    scheduler_init(&engine->scheduler);
    parking_init(&engine->parking);
    engine->window.seed = short_hash(slice_of(engine->ports->random_token().text));
    engine->window.hash_run_id = ticket_hash_run_id;
    engine->window.pauses = &engine->pauses;
    disk_init(&engine->disk, engine);
    engine->policies = &engine->generation->policies;
    holds_follow_policies(engine);
    scheduler_follow_policies(engine);
}

void engine_done(struct engine *engine)
{
    engine->kept_sandboxes.is_over = true;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        run->is_accused = false; /* The count stands: the run may be what has ended this worker. */
        run_free(run);
    }
    batches_done(engine);
    sandbox_pool_done(engine);
    residents_done(engine);
    kept_workspaces_done(engine);
    scheduler_done(&engine->scheduler);
    parking_done(&engine->parking);
    task_cancel(&engine->cancel_sweep);
    task_cancel(&engine->presence.task);
    survey_done(&engine->survey);
    map_clear(&engine->topic_holds, free);
    disk_done(&engine->disk);
    key_order_done(&engine->key_order);
    schema_cache_done(&engine->schemas);
    meter_done(&engine->meter);
    ticker_done(&engine->ticker);
    cancels_done(&engine->cancels);
    pauses_done(&engine->pauses);
    window_done(&engine->window);
}

void engine_reload(struct engine *engine, struct generation *generation)
{
    engine->generation = generation;
    engine->policies = &generation->policies;
    holds_follow_policies(engine);
    engine_set_schedules(engine, &generation->schedules);
    scheduler_follow_policies(engine);
    sandbox_pool_check_config(engine);
    schema_cache_outdate(&engine->schemas);
    /* These runs may be waiting for a unit, a limit or a format that the new config no longer has.
     */
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->wait == WAIT_BUILD || run->wait == WAIT_THROTTLE ||
            run->wait == WAIT_CONCURRENCY || run->wait == WAIT_SCHEMA)
            run_interrupt(run);
    engine_wake(engine);
}

void engine_wake(struct engine *engine)
{
    engine_post(engine, &engine->parking.review);
    engine_post(engine, &engine->scheduler.task);
    engine_post(engine, engine->on_progress);
}

void engine_reconsider(struct engine *engine)
{
    keep_alive_reconsider(engine);
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine) {
        bool is_closed = run->ticket->partition->state >= PARTITION_CLOSED;
        if (is_closed)
            suspect_acquit(run, false); /* Before the next owner looks. */
        if (run_is_unwanted(run))
            run_interrupt(run);
        if (engine->is_stopping || (is_closed && !run->admission.is_guarded))
            execute_stop(run);
    }
    engine_wake(engine);
}

void engine_stop_unguarded(struct engine *engine, const struct ticket *only)
{
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (!run->admission.is_guarded && (!only || run->ticket == only))
            execute_stop(run);
}

void engine_stop(struct engine *engine)
{
    engine->is_stopping = true;
    sandbox_pool_drain(engine);
    engine_reconsider(engine);
}

size_t engine_count_unsettled(const struct engine *engine)
{
    size_t count = 0;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        count += run->guard.duty == DUTY_SETTLE && run->attempt.was_executed;
    return count;
}

int64_t engine_longest_publishing_ms(const struct engine *engine)
{
    int64_t now_ms = engine_now_ms(engine);
    int64_t oldest_ms = now_ms;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->publication.size > 0 && run->publication.began_ms < oldest_ms)
            oldest_ms = run->publication.began_ms;
    return now_ms - oldest_ms;
}
