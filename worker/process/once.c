/* `runfleet-worker once`: the same pipeline, between standard input and standard output. */
#include <unistd.h>

#include "worker/process/host.h"
#include "worker/stdio/lines.h"
#include "worker/stdio/memory_limiter.h"
#include "worker/stdio/memory_receipts.h"
#include "worker/stdio/printer.h"

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(host_done) struct host host = { .engine.scheduler.has_one_topic = true };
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
    lines_start(&lines);
    int status = loop_run(engine->loop, err);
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
