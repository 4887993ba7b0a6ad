/* The launcher: the one part of a worker that keeps its privilege.
 *
 *   worker      holds the credentials, runs as --user, and has the other end of every socket
 *   launcher    descriptor 3 is its control socket; it forks a keeper for each slot
 *     keeper    prepares once what the slot's runs share, then starts an init for each run
 *       slirp   carries the packets of one run that has a network, and has no privilege
 *       python  waits to be forked into the runs that would start it; see warm/parent.h
 *       init    process 1 of the run's namespaces; takes over the slot's socket until it ends
 *         step  has no privilege, and only descriptors 0, 1 and 2
 *
 * guest/joins.c shows what lies between init and a step in a sandbox that plans join.
 *
 * Each ends when its socket does or its parent dies, and a run dies whole with its init. All are
 * single-threaded. None reads a Kafka record or a file of a unit, and grants come from what
 * the launcher was started with, or from the reader, and never from the worker. */
#pragma once

#include "shared/policy/allowlist.h"
#include "shared/settings/settings.h"
#include "worker/sandbox/dispatcher.h"
#include "worker/sandbox/filesystem/etc.h"
#include "worker/sandbox/isolation/cgroup.h"
#include "worker/sandbox/isolation/filter.h"
#include "worker/sandbox/launcher/requirements.h"
#include "worker/sandbox/network/network.h"
#include "worker/sandbox/warm/pool.h"

#define LAUNCHER_PROCESS_NAME "runfleet-launch"
/* What the launcher was started with. */
struct launcher_options {
    struct settings settings;
    struct allowlist allowlist; /* The content of --mount-allowlist. */
    const char *trees_path;     /* The worker's store; NULL for a sidecar. */
};

struct launcher {
    const char *wanted_backend; /* As --backend names it; NULL is native. */
    enum backend_kind backend;
    struct requirements requirements;
    struct scratch local_base; /* Holds the folders of the local backend's runs. */
    const char *trees_path;    /* Absolute, and without links. */
    const char *staging_path;  /* Any folder that runs need not see; see root_build(). */
    pid_t worker;              /* The worker if it shares the launcher's cgroup, else 0. */
    char *python;
    struct grants grants;
    int64_t warm_parents;
    struct warm_pool warm;
    struct strings denied;
    struct strings python_prefixes;
    const struct strings *given_paths; /* Of --show-path. */
    struct strings shown;              /* From shown_find(). */
    struct etc etc;
    uid_t first_uid;
    struct filters filters;
    struct cgroups cgroups;
    struct error refusal; /* Why no sandbox can be made, if that is known from the start. */
};

/* Serves the worker that has started this process, and then removes the worker's store. */
int launcher_main(const struct launcher_options *options, struct error *err);

/* Relative paths in the options start at the working directory. The caller then sets `trees_path`
 * and `staging_path`. Call launcher_done() even after a failure. */
int launcher_init(struct launcher *launcher, const struct launcher_options *options,
                  struct error *err);
/* Says READY on the control socket, and serves it until the worker and its runs are gone. */
void launcher_serve(struct launcher *launcher);
void launcher_done(struct launcher *launcher);

/* For a sidecar, before it forks launchers: fails if they would all refuse to serve. It also moves
 * the caller to a cgroup where the caller does not keep them from making theirs. */
int launcher_check(const struct launcher_options *options, struct error *err);

/* Serves one slot, in a child of the launcher. `context` is the struct launcher. */
_Noreturn void keeper_main(const void *context, int socket_fd);
