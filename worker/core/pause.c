#include "worker/core/pause.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/run.h"

const struct json *engine_find_pause(const struct engine *engine, const char *topic)
{
    return pauses_find(&engine->pauses, topic);
}

void engine_log_pause(const struct engine *engine, const char *topic)
{
    const struct json *pause = engine_find_pause(engine, topic);
    const char *operator_name = json_get_string(pause, "operator");
    const char *reason = json_get_string(pause, "reason");
    if (pause)
        engine_log(engine, INFO, "the topic %s is paused by %s%s%s", topic,
                   operator_name ? operator_name : "an operator", reason ? ": " : "",
                   reason ? reason : "");
    else
        engine_log(engine, INFO, "the topic %s is resumed", topic);
}

void engine_heed_pause(struct engine *engine, const struct kafka_record *record)
{
    AUTO_FREE char *topic = pauses_apply(&engine->pauses, record);
    if (!topic)
        return;
    engine_log_pause(engine, topic);
    LIST_FOR_EACH(partition, &engine->window.all, struct partition, in_all)
        if (text_equal(partition->topic, topic))
            partition_note_change(partition);
    LIST_FOR_EACH(run, &engine->runs, struct run, in_engine)
        if (run->wait == WAIT_PAUSE && !pause_applies_to(run))
            run_interrupt(run);
    engine_wake(engine);
}

bool pause_applies_to(const struct run *run)
{
    return !run->cancellation && engine_find_pause(run->engine, run->policy->topic);
}

struct next pause_wait(struct run *run)
{
    hold_leave(run);
    suspect_acquit(run, false);
    run_forget_attempt(run);
    return parking_wait(run, WAIT_PAUSE, "", admit_begin);
}
