/* Our code inside a sandbox: init, and what it does to become each step. */
#pragma once

#include "worker/sandbox/filesystem/attachments.h"
#include "worker/sandbox/filesystem/local.h"
#include "worker/sandbox/isolation/slot_cgroup.h"
#include "worker/sandbox/network/netns.h"

/* What the keeper has prepared for a run. In a container, which is confined already, it is zeroed.
 */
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
    bool reads_all;     /* Its steps may read whatever they can reach. Only init's own do. */
    int64_t bystanders; /* Processes that have the run's uid, besides the keeper and init. */
    /* If set, it is tried before a command is started afresh. It gives init's new child, or -1. */
    pid_t (*start_warm)(const struct guest *guest, const struct step_spec *step,
                        const int streams[STREAM_COUNT]);
    struct warm_parents *warm_parents;
    /* If set, init calls it just before and after it starts a step, which inherits from init. */
    void (*around_start)(bool is_before);
    /* Set if the run has a network, which init then keeps from what a DENY names. */
    int (*deny)(const struct netns *netns, const struct strings *ranges, struct error *err);
};

/* What init leaves in its keeper's memory. */
struct init_report {
    struct error set_up_failure;
    bool has_filled_disk;
};

struct init {
    const struct guest *guest;
    struct init_report *report; /* NULL in a container. */
    int socket_fd;
    int children_fd;
    int changes_fd; /* The writable layer of /workspace, or -1 if that is no overlay. */
};

/* Sets the sandbox up, and then runs steps until it is closed. */
_Noreturn void init_main(const struct guest *guest, int socket_fd, struct init_report *report);

/* Enters a private copy of the root tree, and mounts /proc, /workspace, /tmp and /dev/shm. If the
 * run has files, gives either the layer above them, or their folder for a STEP_UNPACK. */
int view_mount(const struct guest *guest, int *ret_files_fd, int *ret_changes_fd,
               struct error *err);
/* Then adds the read-only paths and the granted mounts. */
int view_attach(const struct guest *guest, struct error *err);
/* Whether the run has used up its room for files. */
bool view_is_full(void);

/* The caller has blocked every signal, and is process 1 or has called descendants_adopt(). Leaves
 * the cause in errno. */
int steps_init(struct init *init, const struct guest *guest, int socket_fd);
/* Runs a step until it has ended, with all that it started. If it `listens`, it heeds the socket
 * meanwhile. */
struct step_exit steps_run(const struct init *init, const struct step_spec *step,
                           const int streams[STREAM_COUNT], bool listens);
/* Answers each SPAWN on the socket, and ends the process with the sandbox. */
_Noreturn void steps_serve(const struct init *init);

/* Leaves the caller, which is in the run's namespaces, with the run's limits, no privilege, the
 * streams as 0, 1 and 2, and no descriptor from `first_closed_fd` on. So confined, it writes the
 * step's texts. */
int step_confine(const struct guest *guest, const struct step_spec *step,
                 const int streams[STREAM_COUNT], unsigned first_closed_fd, struct error *err);
/* Starts a step with no privilege left, and gives its process id. */
pid_t step_start(const struct init *init, const struct step_spec *step,
                 const int streams[STREAM_COUNT], struct error *err);
