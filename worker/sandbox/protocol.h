/* All that the worker and a backend say to each other, over SOCK_SEQPACKET sockets.
 *
 *   On the control socket:  <- READY     once: the backend is up and has so much memory, or why not
 *                           -> HELLO     only to a sidecar, which answers with a second READY
 *                           -> CONNECT   hands over one end of a slot's socket
 *                           -> GRANTS    adopts or drops the grants that the reader has offered
 *   On a slot's socket:     -> OPEN      makes a sandbox; it has no answer
 *                           -> SPAWN     starts a step, with its three streams as descriptors
 *                           -> SIGNAL    signals all of the step's processes
 *                           -> RESIZE    changes the size of the step's terminal
 *                           -> DENY      puts more ranges out of reach of the sandbox's network
 *                           <- EXITED    the step has ended, and all that it started
 *                           -> CLOSE     needless after a SPAWN that was marked as the last
 *                           <- CLOSED    ends every OPEN, and may come at any time
 *
 * A sandbox that `is_joinable` runs no step on its slot's socket, which only holds it open:
 *
 *                           <- READY     the sandbox is set up
 *                           -> JOIN      hands over one end of a socket for one plan
 *                           -> DENY, CLOSE and <- CLOSED as above
 *   On a joined socket:     SPAWN, SIGNAL, RESIZE, EXITED and CLOSE as above, but what a step has
 *                           started goes on unless the step was signalled or timed out
 *                           <- CLOSED    the plan's own usage; the socket then ends
 *
 * While a step runs in a sandbox that `is_resident`:
 *
 *                           -> MEASURE   one at a time; says whether a call follows
 *                           <- MEASURED  the usage since the last, or the step's start. All that
 * the step had printed is in the worker's pipes by then
 *                           <- CLOSED    has the CPU time and the kills of the sandbox's whole life
 *
 * After CLOSED a backend ignores everything up to the next OPEN. A message is a row of NUL-ended
 * fields that starts with the version of the protocol and the type. READY also names the release.
 * Both ends must have the same version and release, so the layout may change in any release. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/base/strings.h"

#define PROTOCOL_VERSION 2
#define MESSAGE_BYTES_MAX (160 * KIB)
/* Of a step's arguments and variables together. */
#define COMMAND_BYTES_MAX (128 * KIB)
/* Of the names and contents of a step's `texts` together. */
#define TEXTS_BYTES_MAX (16 * KIB)
/* Of a file that STEP_COLLECT prints. */
#define COLLECTED_BYTES_MAX (16 * MIB)
#define SANDBOX_MOUNTS_MAX 96
#define OPEN_FILES_SOFT 1024
#define OPEN_FILES_HARD 16384
#define BYTES_PER_INODE 4096
#define INODES_LEAST 1024
/* As a command's argv[0]: what the container's image runs by itself. */
#define IMAGE_ENTRY_POINT "@entrypoint"
/* The exit status of a step of our own whose files did not fit the run's limits. */
#define HELPER_EXIT_NO_ROOM 28
#define STREAM_COUNT 3
/* Where a backend finds its control socket. */
#define CONTROL_FD 3
/* Where a backend that a worker has started finds its socket to the reader. */
#define GRANTS_FD 4

enum message_type {
    MESSAGE_READY,
    MESSAGE_CONNECT,
    MESSAGE_OPEN,
    MESSAGE_SPAWN,
    MESSAGE_SIGNAL,
    MESSAGE_CLOSE,
    MESSAGE_EXITED,
    MESSAGE_CLOSED,
    MESSAGE_HELLO,
    MESSAGE_RESIZE,
    MESSAGE_DENY,
    MESSAGE_GRANTS,
    MESSAGE_JOIN,
    MESSAGE_MEASURE,
    MESSAGE_MEASURED,
    MESSAGE_TYPE_COUNT,
};

enum strictness {
    STRICTNESS_PERMISSIVE,
    STRICTNESS_STANDARD,
    STRICTNESS_STRICT,
};

enum backend_kind {
    BACKEND_NATIVE,
    BACKEND_LOCAL,
    BACKEND_DOCKER,
    BACKEND_KIND_COUNT,
};

/* Bits: why a run must not go to a backend that isolates nothing. */
enum demand {
    DEMAND_HARD_ISOLATION = 1, /* It states a limit other than its timeout. */
    DEMAND_DISTRUST = 2,       /* Its code is inline, or fetched from elsewhere. */
    DEMAND_ALL = 3,
};

/* Bits: what kept a run apart, besides its limits. */
enum isolation {
    ISOLATION_NAMESPACES = 1,
    ISOLATION_SECCOMP = 2,
    ISOLATION_OWN_USER = 4,
    ISOLATION_ALL = 7,
};

/* Bits: the limits that a run came up against. */
enum limit_met {
    MET_MEMORY = 1, /* If absent, any kill for memory was due to the host's shortage. */
    MET_PROCESSES = 2,
    MET_DISK = 4,
    MET_ALL = 7,
};

struct hello {
    char *store; /* The name of the worker's folder in the state folder. */
    char *python;
    int64_t strictness;
    struct strings denied; /* Ranges that no run of this worker may reach. */
};

struct sandbox_spec {
    char *tree; /* The digest of what /workspace starts with, or "". */
    int64_t memory_bytes;
    int64_t disk_bytes;
    int64_t cpu_us_per_second;
    int64_t processes;
    int64_t has_network; /* Beyond its own loopback. */
    /* Three lists of one length, with one of mount_mode_names. A source is a path of the host, or
     * else DIGEST[/PATH] of a tree in the store. */
    struct strings mount_sources, mount_targets, mount_modes;
    struct strings read_only_paths; /* Relative to /workspace. */
    int64_t demands;
    char *container; /* Its options as JSON; NULL or "" if it names none. */
    char *tenant;
    struct strings denied; /* Ranges that its network must not reach, besides the backend's own. */
    int64_t is_joinable; /* Plans join it, several at once, and their processes may outlast them. */
    int64_t is_resident;
};

struct terminal_size {
    int64_t rows, columns;
};

enum step_kind {
    STEP_COMMAND,
    STEP_STAGE,   /* Writes its standard input to the file argv[0]. */
    STEP_COLLECT, /* Prints the regular file argv[0]. */
    STEP_UNPACK,  /* Copies the folder on its standard input into its directory. */
    STEP_PACK,    /* Prints its directory as a packed tree. */
    STEP_PUT,     /* Unpacks the entry stream on its standard input into its directory. */
    STEP_GATHER,  /* Prints an entry stream of the files that match globs. The note of a file is its
                     whole size, and a link stands for a match that may not be read. */
    STEP_SNAPSHOT, /* Prints its directory as an entry stream of at most argv[0] bytes of content.
                      The other arguments are paths to report as ENTRY_KEPT; a path that starts with
                      a slash must still be a mount. */
    STEP_TOOL,     /* Reads, writes, patches or lists; content comes on its standard input. */
    STEP_KIND_COUNT,
};

enum gather_argument {
    GATHER_FILES,
    GATHER_FILE_BYTES,
    GATHER_TOTAL_BYTES,
    GATHER_FIRST_GLOB,
};

/* All but the first two are numbers, which are -1 where a tool has no use for them. */
enum tool_argument {
    TOOL_NAME,
    TOOL_PATH,
    TOOL_MODE,
    TOOL_FIRST_LINE,
    TOOL_LAST_LINE,
    TOOL_MAX_CHARS,
    TOOL_AS_HEX,
    TOOL_NUMBERS_LINES,
    TOOL_ARGUMENT_COUNT,
};

/* A command's streams are pipes. Those of the other kinds may be regular files. */
struct step_spec {
    int64_t kind;
    struct strings argv;
    struct strings environment;
    char *directory; /* Absolute. Under /workspace it is made if it is missing. */
    int64_t timeout_ms;
    int64_t is_last;
    struct strings folders;        /* Made beneath /workspace first, where that is possible. */
    struct terminal_size terminal; /* With 0 rows it has none. */
    int64_t output_bytes;          /* The most that a backend may write to a regular file for it. */
    /* Files that a command's process writes before its program runs: a path, its content, and so
     * on. A container is sent none. */
    struct strings texts;
};

struct step_exit {
    int64_t code;   /* -1 unless it exited. */
    int64_t signal; /* 0 unless one ended it. */
    int64_t timed_out;
    struct error error; /* Why it never started. */
};

struct sandbox_end {
    struct error error; /* ERR_SYSTEM if it broke down; any other code means that nothing ran. */
    int64_t has_cgroup;
    int64_t cpu_us;
    int64_t peak_memory_bytes;
    int64_t oom_kills;
    int64_t isolation;
    int64_t backend;
    int64_t limits_met;
    char container[1024]; /* The result's `sandbox.container` as JSON, or "". */
};

/* Only the member that `type` names is used. A received message owns its members. */
struct message {
    int64_t type;
    struct error ready;
    int64_t room_bytes; /* With `ready`: the memory that the backend has for all runs together. */
    struct sandbox_spec open;
    struct step_spec spawn;
    int64_t signal;
    struct step_exit exited;
    struct sandbox_end closed; /* Also for MEASURED. */
    int64_t precedes_call;     /* For MEASURE. */
    struct hello hello;
    struct terminal_size resize;
    struct strings deny; /* A newer `denied` for the sandbox. What was denied before may stay so. */
    int64_t adopts_grants; /* For the slots that connect from now on. */
    int fds[STREAM_COUNT];
    size_t fd_count;
};

#define AUTO_MESSAGE DONE(message_done)

/* These leave the cause of a failure in errno: EPROTO for a message that breaks the rules, and
 * EPROTONOSUPPORT for a message of another release. They share one buffer, so only one thread of a
 * process may call them. */
int message_send(int socket_fd, const struct message *message);
/* Returns 1, or 0 at the end of the connection. `message` is zeroed, and needs message_done(). */
int message_receive(int socket_fd, struct message *message);
/* The same without a socket, and so without descriptors. The bytes last until the next call. */
int message_encode(const struct message *message, struct slice *ret_bytes);
int message_decode(struct slice bytes, struct message *message);
void message_done(struct message *message);

/* The sandbox's share of the CPU in whole cores, rounded up. */
int64_t sandbox_cores(const struct sandbox_spec *spec);

void sandbox_spec_done(struct sandbox_spec *spec);
void step_spec_done(struct step_spec *spec);
