/* The first stage, which finds the record that keeps killing workers.
 *
 * After a worker's death, the next owner of its partitions counts a death against each of the first
 * records before it touches it, and takes that back once it has survived. Those whose count stands
 * run one at a time, so that only the culprit's goes on to rise. */
#include <inttypes.h>

#include "worker/run/run.h"

enum stage stage_vet(struct run *run)
{
    struct engine *engine = run->engine;
    const struct past *past = &run->ticket->past;
    if (run_is_unwanted(run))
        return STAGE_GIVE_UP;
    if (past->deaths >= DEATHS_TO_RUN_ALONE && past->deaths < DEATHS_TO_REFUSE) {
        if (engine->loner && engine->loner != run) {
            list_append(&engine->loners, &run->task.link);
            return run_park(run, STAGE_VET);
        }
        engine->loner = run;
    }
    if (!run->has_slot && !run->cancellation)
        return run_with_slot(run, STAGE_VET);
    if (!past->is_watched)
        return STAGE_DECODE;

    run->is_marked = true;
    journal_mark(engine->journal, run->ticket, past->deaths + 1, &run->task);
    return run_later(run, STAGE_DECODE);
}

void run_acquit(struct run *run, bool has_ended)
{
    struct engine *engine = run->engine;
    if (has_ended)
        run->ticket->past.deaths = 0;
    if (run->is_marked)
        journal_mark(engine->journal, run->ticket, run->ticket->past.deaths, NULL);
    run->is_marked = false;
    if (engine->loner == run) {
        engine->loner = NULL;
        loop_post_all(engine->loop, &engine->loners);
    }
}

int run_check_deaths(const struct run *run, int64_t limit, struct error *err)
{
    int64_t deaths = run->ticket->past.deaths;
    if (deaths < limit)
        return 0;
    return error_set(err, ERR_TOO_MANY_CRASHES,
                     "%" PRId64 " workers in a row died with this request in hand, so it is a dead "
                     "letter; find the cause, then `runfleet dead redrive` it",
                     deaths + 1);
}
