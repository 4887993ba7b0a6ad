/* One slot: each OPEN gets a container, and each SPAWN a step in it. If plans join the container,
 * each of them gets a runner, which is a copy of the slot with a guest of its own. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/docker/create_request.h"
#include "worker/sandbox/docker/helper.h"
#include "worker/sandbox/docker/image.h"
#include "worker/sandbox/docker/lock_file.h"
#include "worker/sandbox/docker/network.h"
#include "worker/sandbox/docker/owner.h"
#include "worker/sandbox/docker/pin.h"
#include "worker/sandbox/docker/report.h"
#include "worker/sandbox/docker/setup.h"
#include "worker/sandbox/docker/volume.h"
#include "worker/sandbox/packet.h"

struct container_run {
    const struct helper *helper;
    const struct sandbox_spec *spec;
    struct worker_link worker;
    struct container_config config;
    struct api other_api; /* If the options name an engine. */
    struct layout layout;
    struct json *image;
    struct guest_volume volume;
    struct container container;
    struct network_maker *network_maker;
    struct network network;
    bool is_spoilt; /* It timed out, was stopped or broke down, so its container is not kept. */
    struct sandbox_end end;
};

static void run_done(struct container_run *run)
{
    worker_link_end_step(&run->worker);
    strings_done(&run->worker.denied);
    guest_volume_done(&run->volume);
    json_free(run->image);
    layout_done(&run->layout);
    api_done(&run->other_api);
    container_config_done(&run->config);
}

static int choose_engine(struct container_run *run, struct error *err)
{
    const char *url = json_get_string(run->config.options, "url");
    if (!url || text_equal(url, run->helper->api.url))
        return 0;
    run->container.api = &run->other_api;
    return api_open(&run->other_api, url, err) < 0
               ? -1
               : container_config_check_engine(&run->helper->rules, &run->other_api, err);
}

static int make_volumes(struct container_run *run, const char *hosts, struct error *err)
{
    const struct helper *helper = run->helper;
    const struct api *api = run->container.api;
    const struct volume_maker maker = { api, helper->owner, json_get_string(run->image, "Id") };
    if (lock_file_take_volumes(helper->locks_fd, &run->worker, err) < 0)
        return -1;
    lock_file_note_engine(helper->locks_fd, api->url);
    int status = volume_ensure_guest(&maker, hosts, &run->volume, err);
    if (status > 0 && api != &helper->api) /* It is this image's first run there. */
        owner_sweep(api, helper->owner, false);
    JSON_FOR_EACH(name, json_get(run->config.options, "named_volumes"))
        if (status >= 0)
            status = volume_ensure_named(&maker, json_string(name), err);
    lock_file_release_volumes(helper->locks_fd);
    return status < 0 ? -1 : 0;
}

static int make_container(struct container_run *run, struct error *err)
{
    struct rlimit processes = { 0 };
    getrlimit(RLIMIT_NPROC, &processes);
    const struct create_request request = {
        run->container.api, run->spec,  &run->config,
        &run->layout,       run->image, (int64_t)processes.rlim_max,
    };
    AUTO_JSON struct json *body = NULL;
    AUTO_FREE char *hosts = create_request_hosts_file(&request);
    if ((run->container.api->is_podman && layout_cover_inner_mounts(&run->layout, err) < 0) ||
        layout_cover_volumes(&run->layout, run->image, err) < 0 ||
        create_request_build(&request, &body, err) < 0 || make_volumes(run, hosts, err) < 0)
        return -1;
    run->container.volume = &run->volume;
    run->container.guest_job = create_request_guest_job(&run->layout);
    return container_open(&run->container, body, err);
}

static int open_network(struct container_run *run, struct error *err)
{
    if (!run->config.has_filtered_network)
        return 0;
    if (container_network_open(run->network_maker, &run->container, &run->worker.denied,
                               &run->network, err) < 0)
        return -1;
    run->worker.netns = &run->network.netns;
    return 0;
}

/* The network goes first, while the guest of a named container still keeps the next run out. */
static void close_container(struct container_run *run, bool has_ended_well)
{
    bool had_network = TAKE(run->worker.netns) != NULL;
    if (!network_close(&run->network) && had_network)
        log_warning("a run lost its network, as its slirp4netns died");
    container_close(&run->container, has_ended_well);
}

static bool only_asks_for_image(const struct container_run *run)
{
    return json_is_true(json_get(run->config.document, "asks_for_image"));
}

/* Checks the plan and finds its image. For a plan that only asks for that, it writes the answer. */
static int find_image(struct container_run *run, struct error *err)
{
    const struct container_config *config = &run->config;
    if (container_config_read(&run->helper->rules, run->spec, &run->config, err) < 0 ||
        choose_engine(run, err) < 0 ||
        container_config_check_network(&run->helper->rules, config, run->container.api, err) < 0)
        return -1;
    const struct pin_subject subject = { &run->helper->secret, run->container.api,
                                         json_get_string(config->options, "image") };
    const struct json *pin = json_get(config->document, "pin");
    if ((pin ? pin_find_image(&subject, pin, &run->image, err)
             : image_ensure(run->container.api, config->options, &run->worker, &run->image, err)) <
        0)
        return -1;
    if (only_asks_for_image(run))
        pin_give(&subject, run->image, &run->end);
    return 0;
}

/* Mounts are checked after all the waiting, as near to their use as can be. */
static int set_up(struct container_run *run, struct error *err)
{
    const struct helper *helper = run->helper;
    const struct container_config *config = &run->config;
    struct worker_link *worker = &run->worker;
    if (config->name && run->spec->is_joinable)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "a named container keeps no processes after a run; leave out `name` or "
                         "keep_alive_seconds");
    if (config->name && run->spec->is_resident)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "a named container keeps no processes after a run; leave out `name` or "
                         "`resident`");
    if ((config->name && lock_file_take_name(helper->locks_fd, config->name, worker, err) < 0) ||
        lock_file_take_place(helper->locks_fd, helper->containers_max, worker, err) < 0 ||
        layout_open(&helper->sources, run->spec, config, &run->layout, err) < 0 ||
        make_container(run, err) < 0 ||
        container_config_check_user(&helper->rules, run->container.hello.uid, err) < 0 ||
        open_network(run, err) < 0)
        return -1;
    int confirmed = setup_confirm_mounts(&run->container.tunnel, &run->layout, err);
    if (confirmed < 0 || setup_workspace(&run->container.tunnel, worker, &run->layout, err) < 0)
        return -1;
    report_write(&run->container, run->spec, run->image, confirmed, &run->end);
    return worker->spawn.fd_count > 0 ? worker_link_pause(worker, 0, err) : 0;
}

/* The guest has not reported the step's end, so the container's removal is that. Returns whether
 * the worker can be told how it ended. */
static bool end_by_force(struct container_run *run, const struct error *cause,
                         struct step_exit *exit)
{
    *exit = (struct step_exit){ -1, SIGKILL, .timed_out = cause->code == ERR_TIMEOUT };
    if (cause->code == ERR_SYSTEM && container_ran_out_of_memory(&run->container)) {
        /* The engine does not say whose limit it was. But a host that is short of memory kills a
         * guest only when no step of any run is left. */
        run->end.oom_kills++;
        run->end.limits_met |= MET_MEMORY;
    } else if (cause->code == ERR_SYSTEM) {
        run->end.error = *cause;
    }
    close_container(run, false);
    return run->end.error.code == ERR_NONE;
}

struct step_relay {
    struct relay relay;
    struct container_run *run;
};

/* A resident has one of the --max-containers places while it loads, and during each call. If the
 * run is stopped while it waits for one, the relay finds that out next. */
static void before_measure(struct relay *relay)
{
    const struct helper *helper = CONTAINER_OF(relay, struct step_relay, relay)->run->helper;
    lock_file_release_place(helper->locks_fd);
    if (relay->worker->measure_precedes_call)
        lock_file_take_place(helper->locks_fd, helper->containers_max, relay->worker,
                             &(struct error){ 0 });
}

static void on_measured(struct relay *relay, const struct guest_usage *usage)
{
    const struct container_run *run = CONTAINER_OF(relay, struct step_relay, relay)->run;
    struct message answer = { MESSAGE_MEASURED, .closed = run->end };
    report_usage(usage, run->spec, &answer.closed);
    message_send(run->worker.socket_fd, &answer);
}

/* Returns whether another step may follow. */
static bool run_step(struct container_run *run)
{
    struct message *spawn = &run->worker.spawn;
    struct message answer = { .type = MESSAGE_EXITED, .exited.code = -1 };
    struct step_relay step = { { &run->container.tunnel, &run->worker, spawn,
                                 .before_measure = before_measure, .on_measured = on_measured },
                               run };
    bool goes_on = !spawn->spawn.is_last;
    struct error err;
    if (image_complete_step(run->image, json_get_string(run->config.options, "workdir"),
                            &spawn->spawn, &err) < 0) {
        answer.exited.error = err;
    } else if (relay_run(&step.relay, &err) == 0) {
        answer.exited = step.relay.exit;
        report_usage(&step.relay.usage, run->spec, &run->end);
    } else if (end_by_force(run, &err, &answer.exited)) {
        goes_on = false;
    } else {
        return false;
    }
    run->is_spoilt |= answer.exited.timed_out || run->worker.is_killed;
    worker_link_end_step(&run->worker);
    return message_send(run->worker.socket_fd, &answer) == 0 && goes_on;
}

static bool await_step(struct worker_link *worker)
{
    while (worker->spawn.fd_count == 0 && !worker->is_closed && !worker->is_gone)
        worker_link_read(worker, -1);
    return !worker->is_closed && !worker->is_gone;
}

/* In a child of the slot, which shares nothing with it from here on but the container. A plan takes
 * one of the --max-containers places, and an idle container none. */
static _Noreturn void become_runner(struct container_run *run)
{
    const struct helper *helper = run->helper;
    fd_close(&run->worker.socket_fd);
    run->worker = (struct worker_link){ .socket_fd = run->worker.join.fds[0] };
    fd_close(&run->container.tunnel.fd);
    tunnel_close(&run->container.tunnel);
    run->network = NETWORK_NONE;

    struct error err;
    if (lock_file_take_place(helper->locks_fd, helper->containers_max, &run->worker, &err) < 0 ||
        container_join(&run->container, &err) < 0 || worker_link_pause(&run->worker, 0, &err) < 0)
        run->end.error = err;
    else
        while (await_step(&run->worker) && run_step(run))
            continue;
    tunnel_close(&run->container.tunnel);
    message_send(run->worker.socket_fd, &(struct message){ MESSAGE_CLOSED, .closed = run->end });
    packet_await_hangup(run->worker.socket_fd);
    _exit(EXIT_OK);
}

/* `runners` holds a pid_t for each. Any other child is slirp4netns, which has its own owner. */
static void reap_runners(struct buffer *runners, int options)
{
    pid_t *pids = (pid_t *)(void *)runners->data;
    size_t left = 0;
    for (size_t i = 0; i < runners->size / sizeof *pids; i++)
        if (waitpid(pids[i], NULL, options) == 0)
            pids[left++] = pids[i];
    buffer_truncate(runners, left * sizeof *pids);
}

/* A plan for which no runner can be started finds its socket closed. */
static void start_runner(struct container_run *run, struct buffer *runners)
{
    reap_runners(runners, WNOHANG);
    pid_t slot = getpid();
    pid_t pid = fork();
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != slot))
        _exit(EXIT_FAILED);
    if (pid == 0)
        become_runner(run);
    if (pid > 0)
        buffer_add(runners, &pid, sizeof pid);
    message_done(&run->worker.join);
}

/* Serves each JOIN until the worker closes the sandbox, or the container or its network ends. */
static int hold(struct container_run *run, struct buffer *runners, struct error *err)
{
    struct worker_link *worker = &run->worker;
    struct tunnel *tunnel = &run->container.tunnel;
    lock_file_release_all(run->helper->locks_fd);
    frame_add(&tunnel->outgoing, FRAME_HOLD, NULL, 0);
    worker->takes_joins = true;
    message_send(worker->socket_fd, &(struct message){ .type = MESSAGE_READY });
    while (!worker->is_closed && !worker->is_gone) {
        struct pollfd events[] = {
            { worker->socket_fd, POLLIN, 0 },
            tunnel_watch(tunnel, true),
            { worker->netns ? run->network.slirp.lifeline_fd : -1, POLLIN, 0 },
        };
        poll(events, ARRAY_LENGTH(events), -1);
        if (tunnel_pump(tunnel, &events[1], err) < 0)
            return -1;
        if (tunnel->incoming.size > 0)
            return tunnel_fail_as_forged(err);
        if (events[2].revents)
            return error_set(err, ERR_SYSTEM,
                             "the kept sandbox lost its network, as its slirp4netns died");
        if (worker_link_read(worker, 0) && worker->join.fd_count > 0)
            start_runner(run, runners);
    }
    return 0;
}

/* A runner that has removed the container still has to tell its plan why, so it gets a moment. */
static void end_runners(struct buffer *runners)
{
    int64_t deadline_ms = clock_monotonic_ms() + RELAY_GRACE_MS;
    for (reap_runners(runners, WNOHANG); runners->size > 0 && clock_monotonic_ms() < deadline_ms;
         reap_runners(runners, WNOHANG))
        clock_sleep_ms(1);
    for (size_t i = 0; i < runners->size / sizeof(pid_t); i++)
        kill(((pid_t *)(void *)runners->data)[i], SIGKILL);
    reap_runners(runners, 0);
}

/* Returns whether the worker is still there. */
static bool serve_sandbox(const struct helper *helper, struct network_maker *network_maker,
                          int socket_fd, const struct sandbox_spec *spec)
{
    DONE(run_done)
    struct container_run run = { helper,
                                 spec,
                                 .worker.socket_fd = socket_fd,
                                 .network_maker = network_maker,
                                 .network = NETWORK_NONE,
                                 .end.backend = BACKEND_DOCKER };
    strings_add_all(&run.worker.denied, &spec->denied);
    run.container = (struct container){ &helper->api, &run.config, helper->owner, &run.worker,
                                        .tunnel = TUNNEL_NONE };
    AUTO_BUFFER struct buffer runners = { 0 };
    struct error err;
    if (find_image(&run, &err) < 0 || (!only_asks_for_image(&run) && set_up(&run, &err) < 0)) {
        run.end.error = err;
        run.is_spoilt = !run.container.is_reused || err.code == ERR_STAGING_FAILED;
    } else if (spec->is_joinable && !only_asks_for_image(&run)) {
        run.is_spoilt = hold(&run, &runners, &run.end.error) < 0;
    } else if (!only_asks_for_image(&run)) {
        while (await_step(&run.worker) && run_step(&run))
            continue;
    }
    close_container(&run, !run.is_spoilt && !run.worker.is_gone);
    end_runners(&runners);
    lock_file_release_all(helper->locks_fd);
    worker_link_end_step(&run.worker);
    message_send(socket_fd, &(struct message){ .type = MESSAGE_CLOSED, .closed = run.end });
    return !run.worker.is_gone;
}

void slot_main(const void *context, int socket_fd)
{
    const struct helper *helper = context;
    struct network_maker network_maker = { helper->denied, .first_uid = helper->first_uid };
    for (;;) {
        AUTO_MESSAGE struct message request = { 0 };
        if (message_receive(socket_fd, &request) <= 0 ||
            (request.type == MESSAGE_OPEN &&
             !serve_sandbox(helper, &network_maker, socket_fd, &request.open)))
            _exit(EXIT_OK);
    }
}
