/* The stages between an attempt that failed and the next. The run keeps its record's key meanwhile,
 * but no slot, and hardly any memory: the next attempt starts from the record again. */
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/unit/retry.h"

#include "worker/core/run.h"

int64_t run_retry_wait(const struct run *run)
{
    const struct json *retry = run->unit ? json_get(run->unit->extras, "retry") : NULL;
    const char *reason = json_get_string(run->finished_event, "reason");
    bool is_unguarded = run->guard == GUARD_NONE;
    bool was_short =
        is_unguarded && run->was_executed && text_equal(reason, error_name(ERR_HOST_OUT_OF_MEMORY));
    if (run->cancellation || !(retry || was_short))
        return -1;
    const struct setback setback = {
        .reason = reason,
        .attempt = run->attempt,
        .left_ms = run->request.deadline_ms - clock_unix_ms(),
        .chance = (uint32_t)strtoull(token_new().text + 24, NULL, 16),
    };
    if (was_short) /* It need not have got past the staging of its files. */
        return retry_after_shortage(&setback);
    /* A request can give a side effect to a unit that is retried for having none. */
    if (run_progress(run) == PROGRESS_NEVER_STARTED ||
        !(is_unguarded || unit_is_idempotent(run->unit)))
        return -1;
    return retry_decide(retry, &setback);
}

enum stage stage_retry(struct run *run)
{
    AUTO_JSON struct json *event = run_event(run, "retrying");
    static const char *const copied[] = { "status", "reason", "exit_code",
                                          "signal", "usage",  "content" };
    for (size_t i = 0; i < ARRAY_LENGTH(copied); i++)
        if (json_get(run->finished_event, copied[i]))
            json_put(event, copied[i], json_remove(run->finished_event, copied[i]));
    run->retry_at_ms = clock_unix_ms() + run->retry_wait_ms;
    json_put_string(event, "retry_at", clock_format(run->retry_at_ms).text);

    ticket_count_attempts(run->ticket, run->attempt);
    run_acquit(run, true);
    run_rewind(run);
    engine_wake(run->engine);
    sink_audit(run->engine->sink, event, &run->task);
    return run_later(run, STAGE_BACK_OFF);
}

enum stage stage_back_off(struct run *run)
{
    run_note_cancel(run);
    if (run->cancellation || run_is_unwanted(run))
        return STAGE_VET;
    loop_post_after(run->engine->loop, &run->task, run->retry_at_ms - clock_unix_ms());
    return run_park(run, STAGE_VET);
}
