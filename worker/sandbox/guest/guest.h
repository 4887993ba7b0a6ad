/* Our code inside a sandbox: init, and what it does to become each step. */
#pragma once

#include "worker/sandbox/filesystem/attachments.h"
#include "worker/sandbox/filesystem/local.h"
#include "worker/sandbox/isolation/slot_cgroup.h"
#include "worker/sandbox/network/netns.h"

/* What the keeper has prepared for a run. In a container, the engine has confined the run already,
 * and most members are zero. */
struct guest {
    const struct sandbox_spec *spec;
    const struct identity *identity;
    const struct local_folders *local; /* Only for the local backend, which sets none below. */
    const struct source *local_files;  /* Local backend: the unit's files, if it has a path. */
    const struct root *root;
    const struct netns *netns;
    const struct attachments *attachments;
    struct slot_cgroup *cgroup;
    const struct buffer *filter;
    bool is_in_cgroup;       /* In a step that has begun there, and so need not join. */
    bool reads_all;          /* Steps keep the right to read any file. Only for init's own steps. */
    int64_t other_processes; /* Processes that have the run's uid, besides the keeper and init. */
    /* If set, init tries this before starting a command cold. Gives init's new child, or -1. */
    pid_t (*start_warm)(const struct guest *guest, const struct step_spec *step,
                        const int streams[STREAM_COUNT]);
    struct warm_parents *warm_parents;
    /* If set, init calls it just before and after it starts a step, which inherits from init. */
    void (*around_start)(bool is_before);
    /* Set if the run has a network. Init calls it for each DENY. */
    int (*deny)(const struct netns *netns, const struct strings *ranges, struct error *err);
    int network_lifeline_fd; /* If the run has a network: readable once that has broken down. */
    const struct sandbox_end *end; /* How the run is isolated, for reports before its end. */
    /* Set with `cgroup`, for a resident. */
    bool (*measure)(struct slot_cgroup *slot, struct sandbox_end *used);
};

/* What init reports, by writing to the memory that it shares with its keeper. */
struct init_report {
    struct error failure;
    bool has_filled_disk;
};

struct init {
    const struct guest *guest;
    struct init_report *report; /* NULL in a container. */
    int socket_fd;
    int children_fd;
    int changes_fd; /* The writable layer of /workspace, or -1 if that is no overlay. */
    int proc_fd;    /* Only in a sandbox that stays up: a /proc that hides no process. */
};

/* Sets the sandbox up, and then runs steps until it is closed. */
_Noreturn void init_main(const struct guest *guest, int socket_fd, struct init_report *report);

/* Enters a private copy of the root tree, and mounts /proc, /workspace, /tmp and /dev/shm. If the
 * run has files, gives either the layer above them, or their folder for a STEP_UNPACK. */
int view_mount(const struct guest *guest, int *ret_files_fd, int *ret_changes_fd,
               struct error *err);
/* Then adds the read-only paths and the granted mounts. */
int view_attach(const struct guest *guest, struct error *err);
/* Gives a /proc that hides no process, and that no step can reach. */
int view_open_proc(int *ret_fd, struct error *err);
/* Whether the run has used up its room for files. */
bool view_is_full(void);

/* The caller has blocked every signal, and is process 1 or has called descendants_adopt(). Leaves
 * the cause in errno. */
int steps_init(struct init *init, const struct guest *guest, int socket_fd);
/* Runs a step until it has ended, with all that it started. If `listens` is set, messages on the
 * socket are obeyed meanwhile. */
struct step_exit steps_run(const struct init *init, const struct step_spec *step,
                           const int streams[STREAM_COUNT], bool listens);
/* Answers each SPAWN on the socket, and ends the process with the sandbox. */
_Noreturn void steps_serve(const struct init *init);
/* Reaps whatever has ended, orphans included. Returns whether `step` has, and then fills `exit`. */
bool steps_reap(const struct init *init, pid_t step, struct step_exit *exit);
/* Returns whether the run may go on. */
bool steps_obey_deny(const struct guest *guest, const struct strings *ranges);
/* Overwrites all of the step that may hold a secret. */
void steps_wipe(const struct step_spec *step);

/* For a native sandbox that plans join. The first sets `proc_fd`. The second takes the place of
 * steps_serve(). */
int joins_set_up(struct init *init, struct error *err);
_Noreturn void joins_serve(const struct init *init);

/* Confines the caller, which is in the run's namespaces: gives it the run's limits, no privilege,
 * the streams as 0, 1 and 2, and no descriptor from `first_closed_fd` on. Then writes the step's
 * `texts`. */
int step_confine(const struct guest *guest, const struct step_spec *step,
                 const int streams[STREAM_COUNT], unsigned first_closed_fd, struct error *err);
/* Starts a step with no privilege left, and gives its process id. */
pid_t step_start(const struct init *init, const struct step_spec *step,
                 const int streams[STREAM_COUNT], struct error *err);
