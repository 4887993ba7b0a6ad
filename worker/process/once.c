/* `runfleet-worker once`: the same pipeline, between standard input and standard output. */
#include <unistd.h>

#include "worker/core/run_schemas.h"
#include "worker/process/host.h"
#include "worker/stdio/lines.h"
#include "worker/stdio/memory_limiter.h"
#include "worker/stdio/memory_receipts.h"
#include "worker/stdio/printer.h"

/* For the results before a waiting record to be printed. */
#define LAST_RESULTS_MS 50

/* A fleet waits for a schema registry that is away. `once` fails, when its other runs are over. */
struct schema_outage {
    struct engine *engine;
    struct task noticed, confirmed;
};

static void on_outage_noticed(struct task *task)
{
    struct schema_outage *self = CONTAINER_OF(task, struct schema_outage, noticed);
    if (engine_awaits_only_schemas(self->engine) && !task_is_waiting(&self->confirmed))
        loop_post_after(self->engine->loop, &self->confirmed, LAST_RESULTS_MS);
}

static void on_outage_confirmed(struct task *task)
{
    const struct engine *engine = CONTAINER_OF(task, struct schema_outage, confirmed)->engine;
    if (engine_awaits_only_schemas(engine))
        loop_fail(engine->loop, &engine->schemas.failure);
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(host_done)
    struct host host = { .engine.scheduler.has_one_topic = true, .reads_file = true };
    if (host_open(settings, &host, err) < 0)
        return -1;

    struct engine *engine = &host.engine;
    const struct server_sources nobody = { 0 };
    if (server_watch_start(host.servers, engine->loop, engine->sandboxes, &nobody, err) < 0)
        return -1;
    const char *topic = settings_text(settings, SETTING_TOPIC);
    const struct policies *policies = host_policies(&host);
    const struct policy *policy = topic ? policies_find(policies, topic) : policies->items;
    if (!policy)
        return error_set(err, ERR_USAGE, "--topic %s has no policy; add it to `topics`", topic);
    engine->receipts = receipts_new_in_memory(engine->loop);
    engine->limiter = limiter_new_in_memory(engine);
    host_set_sink(&host, sink_new_printer(engine->loop, STDOUT_FILENO));
    struct lines lines = { engine,
                           { policy, .is_topic_named = topic != NULL },
                           STDIN_FILENO,
                           .done = loop_stop_task(engine->loop) };
    struct schema_outage outage = { engine, .noticed.run = on_outage_noticed,
                                    .confirmed.run = on_outage_confirmed };
    engine->schemas.on_outage = &outage.noticed;
    lines_start(&lines);
    int status = loop_run(engine->loop, err);
    task_cancel(&outage.noticed);
    task_cancel(&outage.confirmed);
    lines_done(&lines);
    return status;
}

/* `once` accepts and ignores the flags of a serving worker, so one command line serves both. */
const struct command once_command = {
    "once",
    "",
    .summary =
        "Run the requests on stdin, as `submit --file` reads them, and print their results "
        "in that order. With --topic, also that topic's records, as `topics preview` prints them. "
        "Needs no Kafka, Redis or key.",
    .settings = SETTINGS(SETTING_TOPIC, HOST_SETTINGS, SERVICE_SETTINGS),
    .run = run,
};
