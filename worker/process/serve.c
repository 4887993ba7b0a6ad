/* `runfleet-worker`: a member of the fleet, from its start to its orderly end. */
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "worker/core/drain.h"
#include "worker/monitor/monitor.h"
#include "worker/process/reload.h"
#include "worker/process/trial.h"
#include "worker/process/worker_events.h"

/* The time for the last receipts, results and audit records; and again for offsets and notes. */
#define LAST_WORDS_MS 4000
/* The failover of a broker takes 10 to 20 s. */
#define START_PATIENCE_MS (60 * MS_PER_SECOND)
#define COMMIT_POLL_MS 20
#define RUNS_POLL_MS 1000

struct service {
    const struct settings *settings;
    struct services services;
    struct host host;
    struct group *group;
    struct monitor monitor;
    struct reload reload;

    struct watch signals;
    struct drain drain;
    bool spares_guarded; /* Guarded runs that have started may end, however long that takes. */
    int64_t unguarded_end_ms;
    struct task advance;
    struct task audited;
    bool is_audited;
};

static void audit_start(struct service *service)
{
    AUTO_JSON struct json *event =
        worker_event_new("worker_started", &service->host, &service->services);
    worker_event_add_policies(event, &service->host);
    sink_audit(service->host.engine.sink, event, NULL);
}

static void audit_stop(struct service *service)
{
    AUTO_JSON struct json *event =
        worker_event_new("worker_stopped", &service->host, &service->services);
    sink_audit(service->host.engine.sink, event, &service->audited);
}

static void enter_phase(struct service *service)
{
    struct engine *engine = &service->host.engine;
    size_t runs = engine->runs.count;
    switch (service->drain.phase) {
    case DRAIN_NONE:
        break;
    case DRAIN_RUNS:
        log_info("draining %zu runs; another signal stops them at once", runs);
        sandbox_pool_drain(engine);
        group_drain(service->group, &service->advance);
        service->unguarded_end_ms = service->drain.ends_ms;
        if (service->spares_guarded)
            group_depart(service->group);
        break;
    case DRAIN_RESULTS:
        if (runs > 0)
            log_warning("stopping %zu runs; their requests are left to other workers", runs);
        engine_stop(engine);
        break;
    case DRAIN_NOTES:
        if (runs > 0)
            log_warning("ending with %zu runs whose records Kafka or Redis has not acknowledged",
                        runs);
        monitor_sign_off(&service->monitor);
        group_hand_over(service->group);
        audit_stop(service);
        break;
    case DRAIN_OVER:
        loop_stop(engine->loop);
        break;
    }
}

static struct drain_load weigh(const struct service *service)
{
    return (struct drain_load){ {
        [DRAIN_RUNS] = service->host.engine.runs.count,
        [DRAIN_RESULTS] = service->host.engine.runs.count,
        [DRAIN_NOTES] = group_unconfirmed(service->group) + !service->is_audited,
    } };
}

/* Extends the drain while guarded runs go on, so the last has the usual time for its result. */
static void wait_for_guarded(struct service *service, int64_t now_ms)
{
    struct engine *engine = &service->host.engine;
    if (engine_count_unsettled(engine) > 0)
        drain_extend(&service->drain, now_ms);
    if (now_ms >= service->unguarded_end_ms)
        engine_stop_unguarded(engine, NULL);
}

static void advance(struct task *task)
{
    struct service *service = CONTAINER_OF(task, struct service, advance);
    struct drain *drain = &service->drain;
    int64_t now_ms = clock_monotonic_ms();
    if (service->spares_guarded && drain->phase == DRAIN_RUNS)
        wait_for_guarded(service, now_ms);
    for (struct drain_load load; load = weigh(service), drain_step(drain, &load, now_ms);)
        enter_phase(service);
    int64_t left_ms = drain->phase >= DRAIN_NOTES ? COMMIT_POLL_MS : drain->ends_ms - now_ms;
    loop_post_after(service->host.engine.loop, task,
                    left_ms < RUNS_POLL_MS ? left_ms : RUNS_POLL_MS);
}

static void on_signal(struct watch *watch)
{
    struct service *service = CONTAINER_OF(watch, struct service, signals);
    struct signalfd_siginfo signal;
    if (read(watch->fd, &signal, sizeof signal) <= 0)
        return;
    if (signal.ssi_signo == SIGHUP) {
        reload_ask(&service->reload);
        return;
    }
    if (service->drain.phase == DRAIN_NONE) {
        reload_close(&service->reload);
        drain_begin(&service->drain, clock_monotonic_ms());
        enter_phase(service);
    } else {
        service->spares_guarded = false;
        drain_hurry(&service->drain);
    }
    advance(&service->advance);
}

static void on_audited(struct task *task)
{
    CONTAINER_OF(task, struct service, audited)->is_audited = true;
}

/* Before any thread starts, so that they all inherit the mask. */
static int catch_signals(struct service *service, struct error *err)
{
    sigset_t heeded;
    sigemptyset(&heeded);
    sigaddset(&heeded, SIGTERM);
    sigaddset(&heeded, SIGINT);
    sigaddset(&heeded, SIGHUP);
    sigprocmask(SIG_BLOCK, &heeded, NULL);
    service->signals.fd = signalfd(-1, &heeded, SFD_NONBLOCK | SFD_CLOEXEC);
    return service->signals.fd < 0 ? error_errno(err, ERR_SYSTEM, "catch signals") : 0;
}

/* The signals that stop a worker are blocked, and read only once it has started. */
static bool is_asked_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT));
}

static int watch_servers(struct service *service, struct error *err)
{
    const struct engine *engine = &service->host.engine;
    const struct server_sources sources =
        services_sources(&service->services, settings_text(service->settings, SETTING_FLEET));
    return server_watch_start(service->host.servers, engine->loop, engine->sandboxes, &sources,
                              err);
}

/* Only the start waits long for Kafka. Later, a call that blocks would hold up a stop. */
static int connect_services(struct service *service, struct error *err)
{
    struct services *services = &service->services;
    services->patience.limit_ms = START_PATIENCE_MS;
    services->patience.is_interrupted = is_asked_to_stop;
    services->kafka.patience = &services->patience;
    int status =
        services_connect(service->settings, services, &service->host, &service->group, err);
    if (status == 0)
        status = watch_servers(service, err);
    services->patience.limit_ms = KAFKA_PATIENCE_MS;
    return status;
}

static int serve(struct service *service, struct error *err)
{
    struct host *host = &service->host;
    if (services_read(service->settings, &service->services, err) < 0 ||
        catch_signals(service, err) < 0 || host_open(service->settings, host, err) < 0 ||
        trial_of_sandbox(host, err) < 0 ||
        monitor_open(&service->monitor, &host->engine,
                     settings_text(service->settings, SETTING_METRICS_LISTEN), err) < 0 ||
        connect_services(service, err) < 0)
        return -1;

    service->reload.worker =
        (struct worker){ service->settings, &service->services, host, service->group };
    loop_watch(host->engine.loop, &service->signals, EPOLLIN);
    monitor_start(&service->monitor, service->group);
    audit_start(service);
    log_info("worker %s serves %s with %zu slots and %" PRId64 " MB of memory", host->worker_name,
             host_policies(host)->items[0].topic, host->engine.slots,
             host->engine.scheduler.memory.total_mb);
    json_reuse_nodes();
    return loop_run(host->engine.loop, err);
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    log_use_timestamps();
    struct service service = {
        .settings = settings,
        .host.can_reload = true,
        .signals = { on_signal, -1 },
        .drain.patience_ms = {
            [DRAIN_RUNS] = settings_integer(settings, SETTING_DRAIN_SECONDS) * MS_PER_SECOND,
            [DRAIN_RESULTS] = LAST_WORDS_MS,
            [DRAIN_NOTES] = LAST_WORDS_MS,
        },
        .spares_guarded = !settings->given[SETTING_DRAIN_SECONDS],
        .advance.run = advance,
        .audited.run = on_audited,
    };
    int status = serve(&service, err);

    /* Runs die before their partitions are free for another worker. */
    sandboxes_free(TAKE(service.host.engine.sandboxes));
    monitor_done(&service.monitor);
    reload_stop(&service.reload);
    host_stop_pool(&service.host);
    reload_done(&service.reload);
    bool has_left = group_leave(service.group);
    listener_free(TAKE(service.services.listener));
    host_done(&service.host);
    if (!has_left) {
        log_warning(
            "Kafka did not confirm that the worker has left; finished runs may be repeated");
        if (status < 0)
            log_error("%s", err->message);
        _exit(status < 0 ? (int)error_exit_status(err) : EXIT_OK);
    }
    fd_close(&service.signals.fd);
    services_done(&service.services);
    return status;
}

const struct command serve_command = {
    "",
    "",
    .summary = "Run the requests on Kafka in sandboxes until SIGTERM, as one of a fleet. SIGHUP "
               "reloads the config.",
    .settings = SETTINGS(SERVICE_SETTINGS, HOST_SETTINGS),
    .run = run,
};
