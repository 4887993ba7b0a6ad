#include <stdlib.h>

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
    if (topic)
        engine_log_pause(engine, topic);
}
