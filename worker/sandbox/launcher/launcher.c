#include "worker/sandbox/launcher/launcher.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/record/mount.h"
#include "worker/sandbox/backend.h"
#include "worker/sandbox/filesystem/local.h"
#include "worker/sandbox/filesystem/shown.h"
#include "worker/sandbox/isolation/reserve.h"

static void check_capabilities(struct launcher *launcher)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    uint32_t effective = syscall(SYS_capget, &header, sets) < 0 ? 0 : sets[0].effective;
    if (geteuid() == 0)
        requirements_check_capabilities(launcher->backend, effective, &launcher->refusal);
}

static int prepare_native(struct launcher *launcher, struct error *err)
{
    if (shown_find(launcher->given_paths, launcher->trees_path, &launcher->shown, err) < 0 ||
        shown_find_python(launcher->python, &launcher->python_prefixes, err) < 0 ||
        network_check_denied(&launcher->denied, err) < 0 ||
        filters_compile(&launcher->filters, err) < 0)
        return -1;

    struct error cause;
    const struct error *no_cgroup =
        cgroups_open(&launcher->cgroups, launcher->worker, &cause) < 0 ? &cause : NULL;
    if (requirements_check_native(&launcher->requirements, no_cgroup, geteuid() == 0,
                                  &launcher->refusal) == 0 &&
        no_cgroup)
        log_warning("%s. Going on with rlimits: CPU is not limited, and of memory only what is "
                    "private to each process",
                    cause.message);
    check_capabilities(launcher);
    return 0;
}

/* Opens an empty sandbox and closes it, as a worker would. */
static int try_native(const struct launcher *launcher, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, ERR_SYSTEM, "make a socket pair");
    AUTO_CLOSE int ours = pair[0];
    dispatcher_start_slot(keeper_main, launcher, pair[1]);
    fd_close(&pair[1]);

    const struct message open = {
        .type = MESSAGE_OPEN,
        .open = { .memory_bytes = 64 * MIB, .disk_bytes = MIB, .cpu_us_per_second = 1000000, .processes = 1, },
    };
    AUTO_MESSAGE struct message answer = { 0 };
    bool answered = message_send(ours, &open) == 0 &&
                    message_send(ours, &(struct message){ .type = MESSAGE_CLOSE }) == 0 &&
                    message_receive(ours, &answer) > 0;
    shutdown(ours, SHUT_RDWR); /* The keeper has a copy of this end. */
    dispatcher_await_children();
    *err = answer.closed.error;
    if (!answered)
        return error_set(err, ERR_SYSTEM, "a trial sandbox gave no answer");
    return err->code == ERR_NONE ? 0 : -1;
}

static int prepare_local(struct launcher *launcher, struct error *err)
{
    AUTO_CLOSE int parent_fd = folder_open(AT_FDCWD, LOCAL_PARENT);
    if (parent_fd < 0 || scratch_make(parent_fd, 0711, folder_remove, &launcher->local_base) < 0)
        return error_errno(err, ERR_SYSTEM, "create a folder in " LOCAL_PARENT);
    launcher->backend = BACKEND_LOCAL;
    launcher->refusal.code = ERR_NONE; /* That was about the native backend. */
    check_capabilities(launcher);
    log_warning("the local backend isolates nothing: runs have this host's files and network, and "
                "no limit but their timeout");
    return 0;
}

/* `auto` chooses once, so that a passing fault never sends a run to the local backend. */
static int prepare(struct launcher *launcher, struct error *err)
{
    const char *backend = launcher->wanted_backend;
    if (text_equal(backend, "local"))
        return prepare_local(launcher, err);
    if (prepare_native(launcher, err) < 0)
        return -1;
    if (launcher->refusal.code == ERR_NONE)
        etc_make(launcher->staging_path, &launcher->shown, &launcher->etc, &launcher->refusal);

    struct error cause;
    if (warm_pool_open(&launcher->warm, launcher->warm_parents, launcher->python,
                       &launcher->python_prefixes, &cause) < 0)
        log_warning("Python starts cold: %s", cause.message);
    if (!text_equal(backend, "auto") ||
        launcher->requirements.strictness != STRICTNESS_PERMISSIVE ||
        try_native(launcher, &cause) == 0)
        return 0;
    log_warning("--backend auto falls back to local: %s", cause.message);
    return prepare_local(launcher, err);
}

int launcher_init(struct launcher *launcher, const struct launcher_options *options,
                  struct error *err)
{
    const struct settings *settings = &options->settings;
    *launcher = (struct launcher){
        .wanted_backend = settings_text(settings, SETTING_BACKEND),
        .requirements = { backend_strictness(settings),
                          settings_switch(settings, SETTING_ALLOW_UNTRUSTED_LOCAL) },
        .python = backend_python(settings),
        .warm_parents = (int64_t)backend_count_of(settings, SETTING_WARM_PYTHON),
        .grants.has_network = settings_switch(settings, SETTING_GRANT_NETWORK),
        .first_uid = (uid_t)settings_integer(settings, SETTING_FIRST_UID),
        .given_paths = settings_list(settings, SETTING_SHOW_PATH),
        .etc = ETC_NONE,
    };
    strings_add_all(&launcher->denied, settings_list(settings, SETTING_DENY_NETWORK));
    const struct strings *grants = settings_list(settings, SETTING_ALLOW_MOUNT);
    for (size_t i = 0; i < grants->count; i++)
        if (grant_add(&launcher->grants.mounts.grants, grants->items[i], err) < 0)
            return -1;
    strings_add_all(&launcher->grants.mounts.grants, &options->allowlist.grants);
    strings_add_all(&launcher->grants.mounts.blocked, &options->allowlist.blocked);
    return 0;
}

void launcher_serve(struct launcher *launcher)
{
    struct message ready = { .type = MESSAGE_READY, .room_bytes = reserve_share_here() };
    struct error failure;
    if (prepare(launcher, &failure) < 0)
        ready.ready = failure;
    if (message_send(CONTROL_FD, &ready) == 0)
        dispatcher_serve(keeper_main, launcher);
}

void launcher_done(struct launcher *launcher)
{
    cgroups_remove(&launcher->cgroups);
    if (launcher->backend == BACKEND_LOCAL) {
        AUTO_FREE char *base = string_format(LOCAL_PARENT "/%s", launcher->local_base.name);
        folder_remove(AT_FDCWD, base);
    }
    filters_done(&launcher->filters);
    warm_pool_done(&launcher->warm);
    grants_done(&launcher->grants);
    strings_done(&launcher->denied);
    strings_done(&launcher->python_prefixes);
    strings_done(&launcher->shown);
    etc_done(&launcher->etc);
    free(TAKE(launcher->python));
}

int launcher_check(const struct launcher_options *options, struct error *err)
{
    DONE(launcher_done) struct launcher launcher;
    if (launcher_init(&launcher, options, err) < 0 || prepare_native(&launcher, err) < 0)
        return -1;
    *err = launcher.refusal;
    return err->code == ERR_NONE ? 0 : -1;
}

int launcher_main(const struct launcher_options *options, struct error *err)
{
    const char *trees_path = options->trees_path;
    DONE(launcher_done) struct launcher launcher;
    if (launcher_init(&launcher, options, err) < 0)
        return -1;
    dispatcher_follow_reloads(&launcher.grants);
    AUTO_CLOSE int trees_fd = dispatcher_hold_trees(trees_path, err);
    if (trees_fd < 0)
        return -1;

    dispatcher_reset_process(LAUNCHER_PROCESS_NAME);
    launcher.trees_path = launcher.staging_path = trees_path;
    launcher.worker = getppid();
    launcher_serve(&launcher);
    folder_remove(AT_FDCWD, trees_path);
    return 0;
}
