#include "worker/sandbox/docker/helper.h"

#include <stdlib.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "worker/sandbox/backend.h"
#include "worker/sandbox/dispatcher.h"
#include "worker/sandbox/docker/lock_file.h"
#include "worker/sandbox/docker/owner.h"
#include "worker/sandbox/isolation/reserve.h"

static void helper_done(struct helper *helper)
{
    api_done(&helper->api);
    free(helper->owner);
    fd_close(&helper->locks_fd);
}

static int reach_engine(struct helper *helper, const char *url, struct error *err)
{
    if (api_open(&helper->api, url ? url : API_USUAL_URL, err) < 0) {
        if (err->code != ERR_USAGE) {
            err->code = ERR_UNREACHABLE;
            error_append(err, ". Start dockerd or `podman system service`, name its socket with "
                              "--docker-url, and start the worker as a user who may open that");
        }
        return -1;
    }
    if (container_config_check_engine(&helper->rules, &helper->api, err) < 0)
        return -1;
    struct error obstacle;
    const struct container_config plain = { .has_filtered_network =
                                                helper->rules.grants->has_network };
    if (container_config_check_network(&helper->rules, &plain, &helper->api, &obstacle) < 0)
        log_warning("runs with `network: true` will be rejected: %s", obstacle.message);
    owner_sweep(&helper->api, helper->owner, false);
    return 0;
}

static void clean_up(const struct helper *helper)
{
    AUTO_STRINGS struct strings urls = { 0 };
    lock_file_list_engines(helper->locks_fd, &urls);
    for (size_t i = 0; i < urls.count; i++) {
        DONE(api_done) struct api api;
        struct error err;
        if (api_open(&api, urls.items[i], &err) < 0)
            log_warning("cannot clean up: %s", err.message);
        else
            owner_sweep(&api, helper->owner, true);
    }
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *trees_path = operands->items[0];
    if (!dispatcher_has_worker())
        return error_set(err, ERR_USAGE, "only a worker starts this; give it --backend docker");
    DONE(grants_done)
    struct grants grants = { .has_network = settings_switch(settings, SETTING_GRANT_NETWORK) };
    strings_add_all(&grants.images, settings_list(settings, SETTING_ALLOW_IMAGE));
    strings_add_all(&grants.container_options, settings_list(settings, SETTING_ALLOW_CONTAINER));
    dispatcher_follow_reloads(&grants);
    DONE(helper_done)
    struct helper helper = {
        .rules = { &grants, backend_strictness(settings), geteuid() == 0 },
        .sources = { trees_path, &grants.mounts },
        .owner = owner_of_process(),
        .secret = token_new(),
        .locks_fd = lock_file_open(),
        .containers_max = settings_integer(settings, SETTING_MAX_CONTAINERS),
        .denied = settings_list(settings, SETTING_DENY_NETWORK),
        .first_uid = (uid_t)settings_integer(settings, SETTING_FIRST_UID),
    };
    if (helper.locks_fd < 0)
        return error_errno(err, ERR_SYSTEM, "make a file in memory");
    if (allowlist_read_with_flags(settings, &grants.mounts, err) < 0)
        return -1;
    AUTO_CLOSE int trees_fd = dispatcher_hold_trees(trees_path, err);
    if (trees_fd < 0)
        return -1;

    dispatcher_reset_process("runfleet-docker");
    struct message ready = { .type = MESSAGE_READY };
    struct error failure;
    if (network_check_denied(helper.denied, &failure) < 0 ||
        reach_engine(&helper, settings_text(settings, SETTING_DOCKER_URL), &failure) < 0)
        ready.ready = failure;
    ready.room_bytes = reserve_share_of_host(helper.api.host_bytes);
    if (message_send(CONTROL_FD, &ready) == 0 && ready.ready.code == ERR_NONE) {
        dispatcher_serve(slot_main, &helper);
        clean_up(&helper);
    }
    folder_remove(AT_FDCWD, trees_path);
    return EXIT_OK;
}

const struct command docker_command = {
    "docker",
    "TREES",
    .operands_least = 1,
    .operands_most = 1,
    .settings = SETTINGS(SETTING_DOCKER_URL, SETTING_MAX_CONTAINERS, SETTING_STRICTNESS,
                         SETTING_ALLOW_IMAGE, SETTING_ALLOW_CONTAINER, SETTING_ALLOW_MOUNT,
                         SETTING_MOUNT_ALLOWLIST, SETTING_GRANT_NETWORK, SETTING_DENY_NETWORK,
                         SETTING_FIRST_UID),
    .run = run,
};
