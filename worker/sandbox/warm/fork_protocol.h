/* What a run's init, a warm parent and its child say to each other, over SOCK_SEQPACKET sockets.
 * All are of one build, so structs travel as they are.
 *
 *   On the parent's socket:  parent -> keeper  a byte, once it is prepared
 *                            init -> parent    a byte, with the descriptors of enum fork_fd
 *   On the private socket:   parent -> init    the child's process id, once it is init's child
 *                            init -> child     a struct confinement, with its descriptors
 *                            init -> child     the step, as a SPAWN of protocol.h
 *                            child -> init     a byte: it is confined, and will run the script
 *
 * A child that hangs up without that byte has run nothing. */
#pragma once

#include "worker/sandbox/isolation/slot_cgroup.h"

/* A parent's descriptors. In its child, the private socket takes the place of the first. */
#define WARM_SOCKET_FD 3
#define WARM_PLUGIN_FD 4
/* The script that a parent is started with, and never opens. */
#define WARM_SCRIPT "/runfleet-warm-parent"
#define WARM_FLAGS "-Iu"
/* Variables that an interpreter reads as it starts, with the values that a parent has. */
#define WARM_FIXED_VARIABLES "HOME=/tmp", "LANG=C.UTF-8", "PYTHONUNBUFFERED=1"

enum fork_fd {
    FORK_FD_PRIVATE,
    FORK_FD_PID_NAMESPACE,
    FORK_FD_COUNT,
};

enum confinement_fd {
    CONFINEMENT_FD_MOUNTS,
    CONFINEMENT_FD_IPC,
    CONFINEMENT_FD_UTS,
    CONFINEMENT_FD_NETWORK,
    CONFINEMENT_FD_FIRST_CGROUP,
    CONFINEMENT_FDS_MAX = CONFINEMENT_FD_FIRST_CGROUP + CONTROLLER_COUNT,
};

/* All that step_confine() asks of a struct guest. */
struct confinement {
    int64_t memory_bytes, processes, has_network, other_processes;
    int64_t uid, gid, has_own_uid;
    size_t filter_bytes;
    _Alignas(8) char filter[1024];
};

struct descriptors {
    int items[CONFINEMENT_FDS_MAX];
    size_t count;
};

void descriptors_close(struct descriptors *descriptors);

/* Both block, and fail unless exactly `size` bytes travel. `descriptors` may be NULL. Those that
 * are received are the caller's, even after a failure. */
int warm_send(int socket_fd, const void *bytes, size_t size, const struct descriptors *descriptors);
int warm_receive(int socket_fd, void *ret_bytes, size_t size, struct descriptors *descriptors);
