#include "worker/core/key_lease.h"

#include "worker/core/run.h"

static void write_lease(const struct run *run, int64_t lease_ms, bool *ret_is_written,
                        struct task *done)
{
    const struct engine *engine = run->engine;
    engine->ports->journal.lease_key(engine->journal, run->ticket, lease_ms, ret_is_written, done);
}

bool key_lease_is_missing(const struct run *run)
{
    const struct ticket *ticket = run->ticket;
    return run->engine->journal && ticket->partition->may_repeat_keys &&
           ticket->record->key.size > 0 && !run->guard.has_key_lease;
}

struct next key_lease_take(struct run *run, run_step *then)
{
    write_lease(run, run->engine->receipts->lease_ms, &run->guard.has_key_lease, &run->task);
    return run_wait(run, WAIT_REPLY, then);
}

void key_lease_renew(const struct run *run)
{
    if (run->guard.has_key_lease)
        write_lease(run, run->engine->receipts->lease_ms, NULL, NULL);
}

void key_lease_end(struct run *run)
{
    if (run->guard.has_key_lease)
        write_lease(run, 0, NULL, NULL);
    run->guard.has_key_lease = false;
}
