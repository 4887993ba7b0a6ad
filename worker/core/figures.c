/* What the engine can tell about its runs, in numbers. */
#include "shared/base/clock.h"
#include "worker/core/run.h"

void run_count_attempt(const struct run *run)
{
    struct meter *meter = &run->engine->meter;
    int64_t sent_ms = run->ticket->record->timestamp_ms;
    lead_note_end(&run->engine->lead, clock_monotonic_ms());
    histogram_add(&meter->duration, (double)run->execution.outcome.wall_us / 1e6);
    if (run->attempt == 1 && sent_ms > 0)
        histogram_add(&meter->queue_wait, (double)(run->started_ms - sent_ms) / 1e3);
    if (*run->tree_request.key.text)
        ++*(run->tree_request.caused_build ? &meter->cache_misses : &meter->cache_hits);
}

static void note_waiting(const struct ticket *ticket, struct waiting *waiting)
{
    int64_t sent_ms = ticket->record->timestamp_ms;
    waiting->count++;
    if (sent_ms > 0 && sent_ms < waiting->oldest_ms)
        waiting->oldest_ms = sent_ms;
}

struct waiting engine_waiting(const struct engine *engine)
{
    struct waiting waiting = { .oldest_ms = INT64_MAX };
    LIST_FOR_EACH(partition, &engine->window.all, struct partition, in_all)
        LIST_FOR_EACH(ticket, &partition->unfinished, struct ticket, in_unfinished)
            if (!ticket->is_out)
                note_waiting(ticket, &waiting);
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->is_parked && run->retry_at_ms == 0)
            note_waiting(run->ticket, &waiting);
    return waiting;
}

int64_t engine_longest_publishing_ms(const struct engine *engine)
{
    int64_t now_ms = clock_monotonic_ms();
    int64_t oldest_ms = now_ms;
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->recorded_ms > 0 && run->recorded_ms < oldest_ms)
            oldest_ms = run->recorded_ms;
    return now_ms - oldest_ms;
}
