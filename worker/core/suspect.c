/* Finding the record that keeps killing workers.
 *
 * After a worker's death, the next owner of its partitions counts a death against each of the first
 * records before it touches it, and takes that back once it has survived. A record whose count
 * stands is a suspect. Suspects get their slots one at a time, and for its last chance a suspect
 * has the worker to itself, so no other record's doing can condemn it. */
#include <inttypes.h>

#include "worker/core/run.h"

bool run_is_suspect(const struct run *run)
{
    int64_t deaths = run->ticket->past.deaths;
    return deaths >= DEATHS_TO_SUSPECT && deaths < DEATHS_TO_REFUSE;
}

static bool needs_solitude(const struct run *run)
{
    return run && run->ticket->past.deaths >= DEATHS_TO_ISOLATE;
}

struct run *engine_next_suspect(struct engine *engine)
{
    struct run *next = LIST_FIRST(&engine->suspects, struct run, in_slot_queue);
    if (!next || engine->suspect ||
        engine->slots_taken >= (needs_solitude(next) ? 1 : engine->slots))
        return NULL;
    link_remove(&next->in_slot_queue);
    return engine->suspect = next;
}

bool engine_is_reserved(const struct engine *engine)
{
    return needs_solitude(engine->suspect
                              ? engine->suspect
                              : LIST_FIRST(&engine->suspects, struct run, in_slot_queue));
}

bool run_accuse(struct run *run)
{
    const struct past *past = &run->ticket->past;
    if (!past->is_watched || run->is_marked || !run->has_slot || run_is_unwanted(run))
        return false;
    run->is_marked = true;
    journal_mark(run->engine->journal, run->ticket, past->deaths + 1, &run->task);
    return true;
}

void run_acquit(struct run *run, bool has_ended)
{
    struct past *past = &run->ticket->past;
    if (run->is_marked || (has_ended && past->deaths > 0))
        journal_mark(run->engine->journal, run->ticket, has_ended ? 0 : past->deaths, NULL);
    if (has_ended)
        past->deaths = 0;
    run->is_marked = false;
}

enum stage stage_vet(struct run *run)
{
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (run_is_suspect(run) && run->engine->suspect != run)
        run_release_slot(run);
    if (!run->has_slot && !run->cancellation)
        return run_with_slot(run, STAGE_VET);
    return run_accuse(run) ? run_later(run, STAGE_DECODE) : STAGE_DECODE;
}

int run_check_deaths(const struct run *run, int64_t limit, struct error *err)
{
    int64_t deaths = run->ticket->past.deaths;
    if (deaths < limit)
        return 0;
    return error_set(err, ERR_TOO_MANY_CRASHES,
                     "%" PRId64 " workers died with this request in hand, so it is a dead "
                     "letter; find the cause, then `runfleet dead redrive` it",
                     deaths + 1);
}
