/* Our code inside a sandbox: init, and what it does to become each step. */
#pragma once

#include "worker/launcher/attachments.h"
#include "worker/launcher/cgroup.h"
#include "worker/launcher/local.h"
#include "worker/launcher/netns.h"

/* What the keeper has prepared for a run. */
struct guest {
    const struct sandbox_spec *spec;
    const struct identity *identity;
    const struct local_folders *local; /* NULL but on the local backend, which has no more. */
    int local_files_fd;                /* There: the unit's files, or -1. */
    const struct root *root;
    const struct netns *netns;
    const struct attachments *attachments;
    const struct slot_cgroup *cgroup;
    const struct buffer *filter;
};

/* Sets the sandbox up, or says why not in `set_up_failure`; then runs steps until it is closed. */
_Noreturn void init_main(const struct guest *guest, int socket_fd, struct error *set_up_failure);

/* Enters a private copy of the root tree, and mounts /proc, /workspace, /tmp and /dev/shm. If the
 * unit's files cannot lie under an overlay, gives their folder for a STEP_UNPACK, and else -1. */
int view_mount(const struct guest *guest, int *ret_files_fd, struct error *err);
/* Then adds the read-only paths and the granted mounts. */
int view_attach(const struct guest *guest, struct error *err);

/* Starts a step with no privilege left, and gives its process id. */
pid_t step_start(const struct guest *guest, const struct step_spec *step,
                 const int streams[STREAM_COUNT], struct error *err);

/* Does the work of a step that is not a command, once it is confined. Gives its exit status. */
int helper_main(const struct step_spec *step);
