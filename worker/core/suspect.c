#include "worker/core/suspect.h"

#include <inttypes.h>

#include "worker/core/run.h"

bool suspect_is(const struct run *run)
{
    int64_t deaths = run->ticket->past.deaths;
    return deaths >= DEATHS_TO_SUSPECT && deaths < DEATHS_TO_REFUSE;
}

bool suspect_needs_solitude(const struct run *run)
{
    return run->ticket->past.deaths >= DEATHS_TO_ISOLATE;
}

int suspect_check_deaths(const struct run *run, int64_t limit, struct error *err)
{
    int64_t deaths = run->ticket->past.deaths;
    if (deaths < limit)
        return 0;
    return error_set(err, ERR_TOO_MANY_CRASHES,
                     "%" PRId64 " workers died with this request in hand, so it is a dead "
                     "letter; find the cause, then `runfleet dead redrive` it",
                     deaths + 1);
}

static void count_deaths(const struct run *run, int64_t deaths, struct task *done)
{
    run->engine->ports->journal.count_deaths(run->engine->journal, run->ticket, deaths, done);
}

bool suspect_accuse(struct run *run)
{
    struct past *past = &run->ticket->past;
    past->is_watched |= run_has_slot(run) && run->ticket->partition->handover.watched_ends > 0;
    if (!past->is_watched || run->is_accused || !scheduler_is_active(run))
        return false;
    run->is_accused = true;
    count_deaths(run, past->deaths + 1, &run->task);
    return true;
}

void suspect_acquit(struct run *run, bool has_ended)
{
    struct past *past = &run->ticket->past;
    if (run->is_accused || (has_ended && past->deaths > 0))
        count_deaths(run, has_ended ? 0 : past->deaths, NULL);
    if (has_ended)
        past->deaths = 0;
    run->is_accused = false;
}

void suspect_note_pause(struct run *run)
{
    if (run->is_accused && run->ticket->past.deaths > 0)
        suspect_acquit(run, false);
}
