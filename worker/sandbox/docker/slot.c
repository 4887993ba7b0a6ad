/* One slot: each OPEN gets a container, and each SPAWN a step in it. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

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

struct stay {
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

static void stay_done(struct stay *stay)
{
    worker_link_end_step(&stay->worker);
    strings_done(&stay->worker.denied);
    guest_volume_done(&stay->volume);
    json_free(stay->image);
    layout_done(&stay->layout);
    api_done(&stay->other_api);
    container_config_done(&stay->config);
}

static int choose_engine(struct stay *stay, struct error *err)
{
    const char *url = json_get_string(stay->config.options, "url");
    if (!url || text_equal(url, stay->helper->api.url))
        return 0;
    stay->container.api = &stay->other_api;
    return api_open(&stay->other_api, url, err) < 0
               ? -1
               : container_config_check_engine(&stay->helper->rules, &stay->other_api, err);
}

static int make_volumes(struct stay *stay, const char *hosts, struct error *err)
{
    const struct helper *helper = stay->helper;
    const struct api *api = stay->container.api;
    const struct volume_maker maker = { api, helper->owner, json_get_string(stay->image, "Id") };
    if (lock_file_take_volumes(helper->locks_fd, &stay->worker, err) < 0)
        return -1;
    lock_file_note_engine(helper->locks_fd, api->url);
    int status = volume_ensure_guest(&maker, hosts, &stay->volume, err);
    if (status > 0 && api != &helper->api) /* It is this image's first run there. */
        owner_sweep(api, helper->owner, false);
    JSON_FOR_EACH(name, json_get(stay->config.options, "named_volumes"))
        if (status >= 0)
            status = volume_ensure_named(&maker, json_string(name), err);
    lock_file_release_volumes(helper->locks_fd);
    return status < 0 ? -1 : 0;
}

static int make_container(struct stay *stay, struct error *err)
{
    struct rlimit processes = { 0 };
    getrlimit(RLIMIT_NPROC, &processes);
    const struct create_request request = {
        stay->container.api, stay->spec,  &stay->config,
        &stay->layout,       stay->image, (int64_t)processes.rlim_max,
    };
    AUTO_JSON struct json *body = NULL;
    AUTO_FREE char *hosts = create_request_hosts_file(&request);
    if ((stay->container.api->is_podman && layout_cover_inner_mounts(&stay->layout, err) < 0) ||
        layout_cover_volumes(&stay->layout, stay->image, err) < 0 ||
        create_request_build(&request, &body, err) < 0 || make_volumes(stay, hosts, err) < 0)
        return -1;
    stay->container.volume = &stay->volume;
    stay->container.guest_job = create_request_guest_job(&stay->layout);
    return container_open(&stay->container, body, err);
}

static int open_network(struct stay *stay, struct error *err)
{
    if (!stay->config.has_filtered_network)
        return 0;
    if (container_network_open(stay->network_maker, &stay->container, &stay->worker.denied,
                               &stay->network, err) < 0)
        return -1;
    stay->worker.netns = &stay->network.netns;
    return 0;
}

/* The network goes first, while the guest of a named container still keeps the next run out. */
static void close_container(struct stay *stay, bool has_ended_well)
{
    bool had_network = TAKE(stay->worker.netns) != NULL;
    if (!network_close(&stay->network) && had_network)
        log_warning("a run lost its network, as its slirp4netns died");
    container_close(&stay->container, has_ended_well);
}

static bool only_asks_for_image(const struct stay *stay)
{
    return json_is_true(json_get(stay->config.document, "asks_for_image"));
}

/* Checks the plan and finds its image. For a plan that only asks for that, it writes the answer. */
static int find_image(struct stay *stay, struct error *err)
{
    const struct container_config *config = &stay->config;
    if (container_config_read(&stay->helper->rules, stay->spec, &stay->config, err) < 0 ||
        choose_engine(stay, err) < 0 ||
        container_config_check_network(&stay->helper->rules, config, stay->container.api, err) < 0)
        return -1;
    const struct pin_subject subject = { &stay->helper->secret, stay->container.api,
                                         json_get_string(config->options, "image") };
    const struct json *pin = json_get(config->document, "pin");
    if ((pin ? pin_find_image(&subject, pin, &stay->image, err)
             : image_ensure(stay->container.api, config->options, &stay->worker, &stay->image,
                            err)) < 0)
        return -1;
    if (only_asks_for_image(stay))
        pin_give(&subject, stay->image, &stay->end);
    return 0;
}

/* Mounts are checked after all the waiting, as near to their use as can be. */
static int set_up(struct stay *stay, struct error *err)
{
    const struct helper *helper = stay->helper;
    const struct container_config *config = &stay->config;
    struct worker_link *worker = &stay->worker;
    if ((config->name && lock_file_take_name(helper->locks_fd, config->name, worker, err) < 0) ||
        lock_file_take_place(helper->locks_fd, helper->containers_max, worker, err) < 0 ||
        layout_open(&helper->sources, stay->spec, config, &stay->layout, err) < 0 ||
        make_container(stay, err) < 0 ||
        container_config_check_user(&helper->rules, stay->container.hello.uid, err) < 0 ||
        open_network(stay, err) < 0)
        return -1;
    int confirmed = setup_confirm_mounts(&stay->container.tunnel, &stay->layout, err);
    if (confirmed < 0 || setup_workspace(&stay->container.tunnel, worker, &stay->layout, err) < 0)
        return -1;
    report_write(&stay->container, stay->spec, stay->image, confirmed, &stay->end);
    return worker->spawn.fd_count > 0 ? worker_link_pause(worker, 0, err) : 0;
}

/* The guest has not reported the step's end, so the container's removal is that. Returns whether
 * the worker can be told how it ended. */
static bool end_by_force(struct stay *stay, const struct error *cause, struct step_exit *exit)
{
    *exit = (struct step_exit){ -1, SIGKILL, .timed_out = cause->code == ERR_TIMEOUT };
    if (cause->code == ERR_SYSTEM && container_ran_out_of_memory(&stay->container)) {
        /* The engine does not say whose limit it was. But a host that is short of memory kills a
         * guest only when no step of any run is left. */
        stay->end.oom_kills++;
        stay->end.limits_met |= MET_MEMORY;
    } else if (cause->code == ERR_SYSTEM) {
        stay->end.error = *cause;
    }
    close_container(stay, false);
    return stay->end.error.code == ERR_NONE;
}

/* Returns whether another step may follow. */
static bool run_step(struct stay *stay)
{
    struct message *spawn = &stay->worker.spawn;
    struct message answer = { .type = MESSAGE_EXITED, .exited.code = -1 };
    struct relay relay = { &stay->container.tunnel, &stay->worker, spawn, .is_ours = false };
    bool goes_on = !spawn->spawn.is_last;
    struct error err;
    if (image_complete_step(stay->image, json_get_string(stay->config.options, "workdir"),
                            &spawn->spawn, &err) < 0) {
        answer.exited.error = err;
    } else if (relay_run(&relay, &err) == 0) {
        answer.exited = relay.exit;
        report_usage(&relay.usage, stay->spec, &stay->end);
    } else if (end_by_force(stay, &err, &answer.exited)) {
        goes_on = false;
    } else {
        return false;
    }
    stay->is_spoilt |= answer.exited.timed_out || stay->worker.is_killed;
    worker_link_end_step(&stay->worker);
    return message_send(stay->worker.socket_fd, &answer) == 0 && goes_on;
}

static bool await_step(struct worker_link *worker)
{
    while (worker->spawn.fd_count == 0 && !worker->is_closed && !worker->is_gone)
        worker_link_read(worker, -1);
    return !worker->is_closed && !worker->is_gone;
}

/* Returns whether the worker is still there. */
static bool serve_sandbox(const struct helper *helper, struct network_maker *network_maker,
                          int socket_fd, const struct sandbox_spec *spec)
{
    DONE(stay_done)
    struct stay stay = { helper,
                         spec,
                         .worker.socket_fd = socket_fd,
                         .network_maker = network_maker,
                         .network = NETWORK_NONE,
                         .end.backend = BACKEND_DOCKER };
    strings_add_all(&stay.worker.denied, &spec->denied);
    stay.container = (struct container){ &helper->api, &stay.config, helper->owner, &stay.worker,
                                         .tunnel = TUNNEL_NONE };
    struct error err;
    if (find_image(&stay, &err) < 0 || (!only_asks_for_image(&stay) && set_up(&stay, &err) < 0)) {
        stay.end.error = err;
        stay.is_spoilt = !stay.container.is_reused || err.code == ERR_STAGING_FAILED;
    } else if (!only_asks_for_image(&stay)) {
        while (await_step(&stay.worker) && run_step(&stay))
            continue;
    }
    close_container(&stay, !stay.is_spoilt && !stay.worker.is_gone);
    lock_file_release_all(helper->locks_fd);
    worker_link_end_step(&stay.worker);
    message_send(socket_fd, &(struct message){ .type = MESSAGE_CLOSED, .closed = stay.end });
    return !stay.worker.is_gone;
}

void slot_main(const struct helper *helper, int socket_fd)
{
    struct network_maker network_maker = { &helper->denied, .first_uid = helper->first_uid };
    for (;;) {
        AUTO_MESSAGE struct message request = { 0 };
        if (message_receive(socket_fd, &request) <= 0 ||
            (request.type == MESSAGE_OPEN &&
             !serve_sandbox(helper, &network_maker, socket_fd, &request.open)))
            _exit(EXIT_OK);
    }
}
