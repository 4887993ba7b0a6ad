/* One slot: what its runs share is made once, and each OPEN gets an init in new namespaces. */
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "worker/sandbox/guest/descendants.h"
#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/isolation/child.h"
#include "worker/sandbox/launcher/launcher.h"
#include "worker/sandbox/warm/parent.h"

struct keeper {
    const struct launcher *launcher;
    int socket_fd;
    struct identity identity;
    struct root root;
    struct netns loopback;        /* For the runs that have no network. */
    struct error network_refusal; /* Why no run gets a network; then the next two are not made. */
    struct root networked_root;
    struct slirp_base base;
    struct slot_cgroup cgroup;
    struct warm_parents warm;
    struct init_report report; /* Of the present run. */
};

/* What is lost here is lost to every run. The keeper and init keep the capabilities they have. */
static int restrict_descendants(const struct launcher *launcher, struct error *err)
{
    if (launcher->warm.seats > 0 && warm_parent_reserve_capabilities() < 0)
        return error_unavailable(err, "keep capabilities for warm Python (see --warm-python)");
    for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        if (prctl(PR_CAPBSET_DROP, capability) < 0)
            return error_unavailable(err, "drop the bounding set of capabilities");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) < 0 ||
        filter_load(&launcher->filters.slot) < 0)
        return error_unavailable(err, "load the seccomp filter");
    return 0;
}

static int prepare_for_networks(struct keeper *keeper, const struct root_parts *parts,
                                struct error *err)
{
    if (!keeper->launcher->grants.has_network) {
        error_record(&keeper->network_refusal, ERR_NETWORK_NOT_ALLOWED, 0,
                     "the run asks for a network, which no policy grants; see --allow-network, "
                     "and a sidecar's --grant-network");
        return 0;
    }
    if (slirp_base_make(&keeper->identity, &keeper->base, &keeper->network_refusal) < 0)
        return 0;
    return root_build(parts, &keeper->networked_root, err);
}

static int prepare_native(struct keeper *keeper, struct error *err)
{
    const struct launcher *launcher = keeper->launcher;
    AUTO_CLOSE int etc_fd = -1;
    AUTO_CLOSE int networked_etc_fd = -1;
    if (etc_open(&launcher->etc, &etc_fd, err) < 0 ||
        (launcher->grants.has_network && etc_open(&launcher->etc, &networked_etc_fd, err) < 0) ||
        identity_take(launcher->first_uid, true, &keeper->identity, err) < 0 ||
        slot_cgroup_init(&keeper->cgroup, &launcher->cgroups, err) < 0)
        return -1;
    if (netns_make(-1, &keeper->loopback) < 0)
        return error_unavailable(err, "make a network namespace");

    struct root_parts parts = {
        .staging = launcher->staging_path,
        .shown = &launcher->shown,
        .python_prefixes = &launcher->python_prefixes,
        .etc_fd = etc_fd,
        .identity = &keeper->identity,
        .cgroup = &keeper->cgroup,
    };
    if (root_build(&parts, &keeper->root, err) < 0)
        return -1;
    parts.etc_fd = networked_etc_fd;
    parts.for_network = true;
    if (prepare_for_networks(keeper, &parts, err) < 0)
        return -1;
    return restrict_descendants(launcher, err);
}

static int prepare(struct keeper *keeper, struct error *err)
{
    const struct launcher *launcher = keeper->launcher;
    *err = launcher->refusal;
    if (err->code != ERR_NONE)
        return -1;
    if (launcher->backend == BACKEND_NATIVE)
        return prepare_native(keeper, err);
    if (identity_take(launcher->first_uid, false, &keeper->identity, err) < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? error_unavailable(err, "set no_new_privs")
                                                      : 0;
}

struct init_call {
    const struct guest *guest;
    struct keeper *keeper;
};

static int call_init(void *context)
{
    struct init_call *call = context;
    init_main(call->guest, call->keeper->socket_fd, &call->keeper->report);
}

static void run_init(struct keeper *keeper, const struct guest *guest, struct sandbox_end *end)
{
    struct init_call call = { guest, keeper };
    int namespaces = guest->local ? 0 : CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
    struct rusage usage = { 0 };
    int status = child_run_sharing_memory(namespaces, call_init, &call, &usage);
    if (status < 0) {
        error_record(&end->error, ERR_ISOLATION_UNAVAILABLE, errno, "make the run's namespaces");
        return;
    }

    end->cpu_us = descendants_cpu_us(&usage);
    end->peak_memory_bytes = usage.ru_maxrss * (int64_t)KIB;
    end->limits_met |= keeper->report.has_filled_disk ? MET_DISK : 0;
    if (keeper->report.failure.code != ERR_NONE)
        end->error = keeper->report.failure;
    else if (status != 0)
        error_record(&end->error, ERR_SYSTEM, 0,
                     "the sandbox's init was killed, and the run with it");
}

static void run_init_with_network(struct keeper *keeper, struct guest guest,
                                  struct sandbox_end *end)
{
    struct network network = NETWORK_NONE;
    guest.netns = &network.netns;
    guest.deny = network_deny;
    if (network_open(&keeper->base, &keeper->launcher->denied, &network, &end->error) == 0 &&
        network_deny(&network.netns, &guest.spec->denied, &end->error) == 0 &&
        slot_cgroup_add(&keeper->cgroup, network.slirp.pid, &end->error) == 0) {
        guest.network_lifeline_fd = network.slirp.lifeline_fd;
        run_init(keeper, &guest, end);
    }
    if (!network_close(&network) && end->error.code == ERR_NONE)
        log_warning("a run lost its network, as its slirp4netns died");
}

static void run_sandbox(struct keeper *keeper, const struct sandbox_spec *spec,
                        struct sandbox_end *end)
{
    const struct launcher *launcher = keeper->launcher;
    struct root *root = spec->has_network ? &keeper->networked_root : &keeper->root;
    const struct attachment_sources sources = {
        { launcher->trees_path, &launcher->grants.mounts },
        &keeper->identity,
        root,
    };
    struct attachments attachments;
    struct guest guest = {
        .spec = spec,
        .identity = &keeper->identity,
        .root = root,
        .netns = &keeper->loopback,
        .attachments = &attachments,
        .cgroup = &keeper->cgroup,
        .measure = slot_cgroup_measure,
        .filter = &launcher->filters.step,
        .end = end,
    };
    end->isolation |= ISOLATION_NAMESPACES | ISOLATION_SECCOMP;
    warm_parents_offer(&keeper->warm, &guest);
    struct error err;
    if (attachments_open(&sources, spec, &attachments, &err) < 0 ||
        root_set_cores(root, sandbox_cores(spec), &err) < 0 ||
        slot_cgroup_begin(&keeper->cgroup, spec, &err) < 0) {
        end->error = err;
    } else {
        if (spec->has_network)
            run_init_with_network(keeper, guest, end);
        else
            run_init(keeper, &guest, end);
        slot_cgroup_end(&keeper->cgroup, end);
    }
    attachments_close(&attachments, root);
}

static void run_locally(struct keeper *keeper, const struct sandbox_spec *spec,
                        struct sandbox_end *end)
{
    const struct launcher *launcher = keeper->launcher;
    DONE(local_folders_close) struct local_folders folders = { 0 };
    DONE(source_done) struct source files = { 0 };
    const struct source_rules rules = { .trees_path = launcher->trees_path };
    if (requirements_check_local(&launcher->requirements, spec, &end->error) < 0 ||
        (*spec->tree && source_open_tree(&rules, spec->tree, &files, &end->error) < 0) ||
        local_folders_open(&launcher->local_base, &keeper->identity, &folders, &end->error) < 0)
        return;
    const struct guest guest = {
        .spec = spec,
        .identity = &keeper->identity,
        .local = &folders,
        .local_files = &files,
        .end = end,
    };
    run_init(keeper, &guest, end);
}

/* The kernel gives up on a large allocation, such as a new cgroup, rather than kill for it. */
static void name_shortage(struct error *err)
{
    if (err->code != ERR_ISOLATION_UNAVAILABLE || err->number != ENOMEM)
        return;
    error_prefix(err, ERR_HOST_OUT_OF_MEMORY, "the worker's host had no memory for a sandbox");
    error_append(err, "; give the workers more memory or fewer --slots");
}

void keeper_main(const void *context, int socket_fd)
{
    const struct launcher *launcher = context;
    struct keeper keeper = { .launcher = launcher, .socket_fd = socket_fd };
    keeper.warm = (struct warm_parents){ .pool = &launcher->warm,
                                         .identity = &keeper.identity,
                                         .root = &keeper.root,
                                         .netns = &keeper.loopback };
    struct error refusal;
    bool prepared = prepare(&keeper, &refusal) == 0;

    for (;;) {
        warm_parents_tend(&keeper.warm, socket_fd);
        AUTO_MESSAGE struct message request = { 0 };
        if (message_receive(socket_fd, &request) <= 0) {
            warm_parents_stop(&keeper.warm);
            _exit(EXIT_OK);
        }
        if (request.type != MESSAGE_OPEN)
            continue;

        struct message answer = { .type = MESSAGE_CLOSED };
        answer.closed.backend = launcher->backend;
        answer.closed.isolation = keeper.identity.is_own ? ISOLATION_OWN_USER : 0;
        if (!prepared)
            answer.closed.error = refusal;
        else if (request.open.container && *request.open.container)
            error_record(&answer.closed.error, ERR_ISOLATION_UNAVAILABLE, 0,
                         "the run names a container, which takes --backend docker");
        else if (launcher->backend == BACKEND_LOCAL)
            run_locally(&keeper, &request.open, &answer.closed);
        else if (request.open.has_network && keeper.network_refusal.code != ERR_NONE)
            answer.closed.error = keeper.network_refusal;
        else
            run_sandbox(&keeper, &request.open, &answer.closed);
        name_shortage(&answer.closed.error);
        keeper.report = (struct init_report){ 0 };
        message_send(socket_fd, &answer);
    }
}
