/* One slot: each OPEN gets a container, and each SPAWN a step in it. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/sandbox/docker/blueprint.h"
#include "worker/sandbox/docker/board.h"
#include "worker/sandbox/docker/furnish.h"
#include "worker/sandbox/docker/helper.h"
#include "worker/sandbox/docker/image.h"
#include "worker/sandbox/docker/network.h"
#include "worker/sandbox/docker/owner.h"
#include "worker/sandbox/docker/pin.h"
#include "worker/sandbox/docker/report.h"
#include "worker/sandbox/docker/volume.h"

struct stay {
    const struct helper *helper;
    const struct sandbox_spec *spec;
    struct inbox inbox;
    struct charter charter;
    struct api other_api; /* If the options name an engine. */
    struct layout layout;
    struct json *image;
    struct guest_volume volume;
    struct box box;
    struct network_maker *network_maker;
    struct network network;
    bool is_spoilt; /* It timed out, was stopped or broke down, so its container is not kept. */
    struct sandbox_end end;
};

static void stay_done(struct stay *stay)
{
    inbox_end_step(&stay->inbox);
    strings_done(&stay->inbox.denied);
    guest_volume_done(&stay->volume);
    json_free(stay->image);
    layout_done(&stay->layout);
    api_done(&stay->other_api);
    charter_done(&stay->charter);
}

static int choose_engine(struct stay *stay, struct error *err)
{
    const char *url = json_get_string(stay->charter.options, "url");
    if (!url || text_equal(url, stay->helper->api.url))
        return 0;
    stay->box.api = &stay->other_api;
    return api_open(&stay->other_api, url, err) < 0
               ? -1
               : charter_check_engine(&stay->helper->terms, &stay->other_api, err);
}

static int make_volumes(struct stay *stay, const char *hosts, struct error *err)
{
    const struct helper *helper = stay->helper;
    const struct api *api = stay->box.api;
    const struct volume_maker maker = { api, helper->owner, json_get_string(stay->image, "Id") };
    if (board_take_volumes(helper->board_fd, &stay->inbox, err) < 0)
        return -1;
    board_note_engine(helper->board_fd, api->url);
    int status = volume_ensure_guest(&maker, hosts, &stay->volume, err);
    if (status > 0 && api != &helper->api) /* It is this image's first run there. */
        owner_sweep(api, helper->owner, false);
    JSON_FOR_EACH(name, json_get(stay->charter.options, "named_volumes"))
        if (status >= 0)
            status = volume_ensure_named(&maker, json_string(name), err);
    board_release_volumes(helper->board_fd);
    return status < 0 ? -1 : 0;
}

static int make_container(struct stay *stay, struct error *err)
{
    struct rlimit processes = { 0 };
    getrlimit(RLIMIT_NPROC, &processes);
    const struct blueprint blueprint = {
        stay->box.api, stay->spec,  &stay->charter,
        &stay->layout, stay->image, (int64_t)processes.rlim_max,
    };
    AUTO_JSON struct json *body = NULL;
    AUTO_FREE char *hosts = blueprint_hosts_file(&blueprint);
    if ((stay->box.api->is_podman && layout_cover_inner_mounts(&stay->layout, err) < 0) ||
        layout_cover_volumes(&stay->layout, stay->image, err) < 0 ||
        blueprint_draw(&blueprint, &body, err) < 0 || make_volumes(stay, hosts, err) < 0)
        return -1;
    stay->box.volume = &stay->volume;
    stay->box.guest_job = blueprint_guest_job(&stay->layout);
    return box_open(&stay->box, body, err);
}

static int open_network(struct stay *stay, struct error *err)
{
    if (!stay->charter.has_filtered_network)
        return 0;
    if (container_network_open(stay->network_maker, &stay->box, &stay->inbox.denied, &stay->network,
                               err) < 0)
        return -1;
    stay->inbox.netns = &stay->network.netns;
    return 0;
}

/* The network goes first, while the guest of a named container still keeps the next run out. */
static void close_container(struct stay *stay, bool has_ended_well)
{
    bool had_network = TAKE(stay->inbox.netns) != NULL;
    if (!network_close(&stay->network) && had_network)
        log_warning("a run lost its network, as its slirp4netns died");
    box_close(&stay->box, has_ended_well);
}

static bool only_asks_for_image(const struct stay *stay)
{
    return json_is_true(json_get(stay->charter.document, "asks_for_image"));
}

/* Checks the plan and finds its image. For a plan that only asks for that, it writes the answer. */
static int find_image(struct stay *stay, struct error *err)
{
    const struct charter *charter = &stay->charter;
    if (charter_read(&stay->helper->terms, stay->spec, &stay->charter, err) < 0 ||
        choose_engine(stay, err) < 0 ||
        charter_check_network(&stay->helper->terms, charter, stay->box.api, err) < 0)
        return -1;
    const struct pin_subject subject = { &stay->helper->secret, stay->box.api,
                                         json_get_string(charter->options, "image") };
    const struct json *pin = json_get(charter->document, "pin");
    if ((pin ? pin_find_image(&subject, pin, &stay->image, err)
             : image_ensure(stay->box.api, charter->options, &stay->inbox, &stay->image, err)) < 0)
        return -1;
    if (only_asks_for_image(stay))
        pin_give(&subject, stay->image, &stay->end);
    return 0;
}

/* Mounts are checked after all the waiting, as near to their use as can be. */
static int set_up(struct stay *stay, struct error *err)
{
    const struct helper *helper = stay->helper;
    const struct charter *charter = &stay->charter;
    struct inbox *inbox = &stay->inbox;
    if ((charter->name && board_take_name(helper->board_fd, charter->name, inbox, err) < 0) ||
        board_take_place(helper->board_fd, helper->containers_max, inbox, err) < 0 ||
        layout_open(&helper->rules, stay->spec, charter, &stay->layout, err) < 0 ||
        make_container(stay, err) < 0 ||
        charter_check_user(&helper->terms, stay->box.hello.uid, err) < 0 ||
        open_network(stay, err) < 0)
        return -1;
    int confirmed = furnish_confirm_mounts(&stay->box.tunnel, &stay->layout, err);
    if (confirmed < 0 || furnish_workspace(&stay->box.tunnel, inbox, &stay->layout, err) < 0)
        return -1;
    report_write(&stay->box, stay->spec, stay->image, confirmed, &stay->end);
    return inbox->spawn.fd_count > 0 ? inbox_pause(inbox, 0, err) : 0;
}

/* The guest has not reported the step's end, so the container's removal is that. Returns whether
 * the worker can be told how it ended. */
static bool end_by_force(struct stay *stay, const struct error *cause, struct step_exit *exit)
{
    *exit = (struct step_exit){ -1, SIGKILL, .timed_out = cause->code == ERR_TIMEOUT };
    if (cause->code == ERR_SYSTEM && box_ran_out_of_memory(&stay->box)) {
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
    struct message *spawn = &stay->inbox.spawn;
    struct message answer = { .type = MESSAGE_EXITED, .exited.code = -1 };
    struct relay relay = { &stay->box.tunnel, &stay->inbox, spawn, .is_ours = false };
    bool goes_on = !spawn->spawn.is_last;
    struct error err;
    if (image_complete_step(stay->image, json_get_string(stay->charter.options, "workdir"),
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
    stay->is_spoilt |= answer.exited.timed_out || stay->inbox.is_killed;
    inbox_end_step(&stay->inbox);
    return message_send(stay->inbox.socket_fd, &answer) == 0 && goes_on;
}

static bool await_step(struct inbox *inbox)
{
    while (inbox->spawn.fd_count == 0 && !inbox->is_closed && !inbox->is_gone)
        inbox_read(inbox, -1);
    return !inbox->is_closed && !inbox->is_gone;
}

/* Returns whether the worker is still there. */
static bool serve_sandbox(const struct helper *helper, struct network_maker *network_maker,
                          int socket_fd, const struct sandbox_spec *spec)
{
    DONE(stay_done)
    struct stay stay = { helper,
                         spec,
                         .inbox.socket_fd = socket_fd,
                         .network_maker = network_maker,
                         .network = NETWORK_NONE,
                         .end.backend = BACKEND_DOCKER };
    strings_add_all(&stay.inbox.denied, &spec->denied);
    stay.box = (struct box){ &helper->api, &stay.charter, helper->owner, &stay.inbox,
                             .tunnel = TUNNEL_NONE };
    struct error err;
    if (find_image(&stay, &err) < 0 || (!only_asks_for_image(&stay) && set_up(&stay, &err) < 0)) {
        stay.end.error = err;
        stay.is_spoilt = !stay.box.is_reused || err.code == ERR_STAGING_FAILED;
    } else if (!only_asks_for_image(&stay)) {
        while (await_step(&stay.inbox) && run_step(&stay))
            continue;
    }
    close_container(&stay, !stay.is_spoilt && !stay.inbox.is_gone);
    board_release_all(helper->board_fd);
    inbox_end_step(&stay.inbox);
    message_send(socket_fd, &(struct message){ .type = MESSAGE_CLOSED, .closed = stay.end });
    return !stay.inbox.is_gone;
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
