#include "worker/process/host.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/member.h"
#include "worker/core/budget.h"
#include "worker/environment/registry.h"
#include "worker/kafka/schedule_log.h"
#include "worker/live/broadcast.h"
#include "worker/process/exposure.h"
#include "worker/process/launch.h"
#include "worker/process/ports.h"
#include "worker/process/privilege.h"
#include "worker/redis/journal.h"

#define SLOTS_PER_BUILD 4
#define POOL_THREADS 4

static char *name_worker(const struct settings *settings)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    const char *given = settings_text(settings, SETTING_WORKER_NAME);
    if (given)
        return string_format("%.*s", REQUEST_ID_BYTES_MAX, given);
    gethostname(host_name, HOST_NAME_MAX);
    return string_format("%s-%d", host_name, getpid());
}

static bool has_containers(const struct settings *settings)
{
    return text_equal(settings_text(settings, SETTING_BACKEND), "docker");
}

char *host_python(const struct settings *settings)
{
    if (!has_containers(settings))
        return backend_python(settings);
    return string_copy(settings->given[SETTING_PYTHON] ? settings_text(settings, SETTING_PYTHON)
                                                       : "python3");
}

static int find_python(const struct settings *settings, struct host *host, struct error *err)
{
    const char *given = settings_text(settings, SETTING_PYTHON);
    host->python = host_python(settings);
    if (!has_containers(settings) && settings->given[SETTING_PYTHON] &&
        access(host->python, X_OK) < 0)
        return error_errno(err, ERR_USAGE, "run --python %s, which must be a path", given);
    return 0;
}

static int settle_capacity(const struct settings *settings, struct host *host, struct error *err)
{
    struct scheduler *scheduler = &host->engine.scheduler;
    scheduler->memory.total_mb = settings_text(settings, SETTING_MEMORY_MB)
                                     ? settings_integer(settings, SETTING_MEMORY_MB)
                                     : host->backend.room_bytes / (int64_t)MIB;
    if (scheduler->memory.total_mb == 0)
        return error_set(err, ERR_USAGE,
                         "the backend reports no memory for runs; give --memory-mb");
    return scheduler->has_one_topic
               ? 0
               : policies_check_reservations(host_policies(host), host->engine.slots, err);
}

static int start_environments(const struct settings *settings, struct host *host, struct error *err)
{
    struct engine *engine = &host->engine;
    host->environments = (struct environments){
        .loop = engine->loop,
        .sandboxes = engine->sandboxes,
        .store = &host->store,
        .worker_name = host->worker_name,
        .python = host->python,
        .toolchain = settings_text(settings, SETTING_TOOLCHAIN),
        .generation = &host->config->generation,
        .disk_budget = (size_t)settings_integer(settings, SETTING_DISK_CACHE_MB) * MIB,
        .builds_at_once = (engine->slots + SLOTS_PER_BUILD - 1) / SLOTS_PER_BUILD,
        .memory = &engine->scheduler.memory,
        .on_memory_freed = &engine->scheduler.task,
        .engine = engine,
    };
    return environments_start(&host->environments, err);
}

static int start_engine(const struct settings *settings, struct host *host, struct error *err)
{
    struct engine *engine = &host->engine;
    size_t size = (size_t)settings_integer(settings, SETTING_WINDOW);
    engine->window.size = size > 2 * engine->slots ? size : 2 * engine->slots;
    size_t budget = engine->slots * BUDGET_BYTES_PER_SLOT;
    engine->window.budget =
        (budget > BUDGET_BYTES_LEAST ? budget : BUDGET_BYTES_LEAST) - MEMBER_QUEUE_BYTES;
    engine->ports = &worker_ports;
    engine->generation = &host->config->generation;
    engine->environments = &host->environments;
    engine->transfers = &host->transfers;
    engine->worker_name = host->worker_name;
    engine->python = host->python;
    engine->has_containers = has_containers(settings);
    engine->dead_topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_DEAD);
    engine->deferred_topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_DEFERRED);
    engine->delayed_topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_DELAYED);
    engine_init(engine);
    if (loop_new(&engine->loop, err) < 0 ||
        pool_new(engine->loop, POOL_THREADS, &engine->pool, err) < 0)
        return -1;
    host->schema_fetcher.loop = engine->loop;
    engine->schema_fetcher = &host->schema_fetcher;
    engine->sandboxes = sandboxes_new(engine->loop, host->backend.control_fd);
    host->transfers =
        (struct transfers){ engine->loop, &host->store, .cache = &host->environments.tree_cache };
    return start_environments(settings, host, err) < 0 ? -1
                                                       : transfers_start(&host->transfers, err);
}

int host_take_step(const struct settings *settings, struct host *host, enum host_step step,
                   struct error *err)
{
    const char *units = settings_text(settings, SETTING_UNITS);
    switch (step) {
    case HOST_POLICIES:
        signal(SIGPIPE, SIG_IGN);
        host->config = config_new();
        host->config->takes_decoded_records = host->reads_file;
        return config_read_policies(host->config, settings, err);
    case HOST_PYTHON:
        return find_python(settings, host, err);
    case HOST_SLOTS:
        host->engine.slots = backend_count_of(settings, SETTING_SLOTS);
        return privilege_reserve_descriptors(host->engine.slots, err);
    case HOST_STORE:
        return store_open(settings_text(settings, SETTING_STATE_DIR), &host->store, err);
    case HOST_BACKEND:
        return launch_backend(settings, host, err);
    case HOST_CAPACITY:
        return settle_capacity(settings, host, err);
    case HOST_UNITS:
        if (units && config_load_units(host->config, units, &host->store, err) < 0)
            return -1;
        return config_check_schedules(host->config, settings, err);
    case HOST_SECRETS:
        if (exposure_check(settings, host_policies(host), host->python, err) < 0)
            return -1;
        return vault_open(settings_text(settings, SETTING_SECRETS_DIR), host_policies(host),
                          &host->config->vault, err);
    case HOST_USER:
        if (host->can_reload && reader_start(settings, &host->backend, &host->reader, err) < 0)
            return -1;
        backend_seal(&host->backend);
        return privilege_drop(settings_text(settings, SETTING_USER), host->store.fd, err);
    case HOST_ENGINE:
        host->worker_name = name_worker(settings);
        return start_engine(settings, host, err);
    case HOST_STEP_COUNT:
        break;
    }
    abort();
}

int host_open(const struct settings *settings, struct host *host, struct error *err)
{
    for (enum host_step step = 0; step < HOST_STEP_COUNT; step++)
        if (host_take_step(settings, host, step, err) < 0)
            return -1;
    return 0;
}

void host_set_sink(struct host *host, struct sink *sink)
{
    host->engine.sink = host->environments.sink = sink;
}

void host_stop_pool(struct host *host)
{
    server_watch_free(TAKE(host->servers));
    pool_free(TAKE(host->engine.pool));
    schema_fetcher_stop(&host->schema_fetcher);
    transfers_stop(&host->transfers);
    environments_stop(&host->environments);
}

/* Uses the descriptor, as a worker that has given up root may not enter the state folder. In that
 * case the next start removes the empty store. */
static void empty_store(const struct store *store)
{
    AUTO_STRINGS struct strings names = { 0 };
    folder_list(store->fd, &names);
    for (size_t i = 0; i < names.count; i++)
        folder_remove(store->fd, names.items[i]);
    rmdir(store->path);
}

void host_done(struct host *host)
{
    struct engine *engine = &host->engine;
    host_stop_pool(host);
    sandboxes_free(engine->sandboxes);
    engine_done(engine);
    broadcaster_free(engine->broadcaster);
    registry_free(engine->registry);
    schedule_log_free(engine->schedule_log);
    if (engine->sink)
        engine->sink->free(engine->sink);
    if (engine->receipts)
        engine->receipts->free(engine->receipts);
    if (engine->limiter)
        engine->limiter->free(engine->limiter);
    if (host->config) /* A config holds trees, so it goes before their cache. */
        generation_release(&host->config->generation);
    transfers_done(&host->transfers);
    environments_done(&host->environments);
    fleet_cache_free(host->environments.fleet_cache);
    journal_free(engine->journal);
    loop_free(engine->loop);
    reader_done(&host->reader);
    backend_done(&host->backend);
    if (host->backend.is_sidecar)
        empty_store(&host->store);
    store_done(&host->store);
    free(host->worker_name);
    free(host->python);
}
