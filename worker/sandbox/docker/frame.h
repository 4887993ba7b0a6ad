/* What the helper and the guest in a container say to each other, over its standard streams.
 *
 *   <- HELLO             once
 *   -> INSPECT           asks what is mounted on some paths; <- MOUNTS answers
 *   -> SPAWN             starts a step; then -> INPUT, MESSAGE and <- TAKEN, OUTPUT, ERRORS
 *   -> MEASURE           of a resident; <- MEASURED follows all that it has printed so far
 *   <- USAGE, EXITED     ends it
 *   -> HOLD              to process 1 of a container that plans join: no step will follow
 *   -> END
 *
 * A frame is its type, three zeros, its size in four bytes from the highest, and its content. The
 * Engine API wraps a container's output in the same way. Structs travel as they are, as both ends
 * come from one build. No I/O happens here. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"

#define FRAME_BYTES_MAX MIB
#define FRAME_CHUNK_BYTES (64 * KIB)
/* Input that is sent and not yet TAKEN. The guest holds that much for a step that does not read,
 * and so always reads on: no signal waits behind input. */
#define FRAME_WINDOW_BYTES (512 * KIB)
/* The guest's threads, which count towards a container's processes. */
#define GUEST_TASKS 2
/* So many more in a container that plans join: the engine's threads while it starts a guest, the
 * guests, and their supervisors. */
#define JOINED_GUEST_TASKS 32
/* The guest's argument as process 1 of a named container, where it only stays. */
#define GUEST_HOLDS "hold"
/* Its argument where it runs steps, and where those may make no set-uid or set-gid file. */
#define GUEST_SERVES "serve"
#define GUEST_SERVES_WITHOUT_SETUID "serve-without-setuid"
/* A second argument, for the guest of one plan in a container that plans join. */
#define GUEST_JOINS "join"
/* When memory is short, the kernel kills the steps first, and then the guests. So a guest lives to
 * tell whose limit it was. */
#define GUEST_OOM_SCORE 900

enum frame_type {
    FRAME_OUTPUT = 1, /* These two have the Engine API's numbers. */
    FRAME_ERRORS = 2,
    FRAME_HELLO,   /* A struct guest_hello. */
    FRAME_INSPECT, /* Paths, each ended by NUL. */
    FRAME_MOUNTS,  /* A struct mount_status for each. */
    FRAME_SPAWN,   /* That message of protocol.h, without its descriptors. */
    FRAME_MESSAGE, /* SIGNAL or RESIZE. */
    FRAME_INPUT,   /* An empty one ends the input. */
    FRAME_TAKEN,   /* An int64_t of bytes. */
    FRAME_USAGE,   /* A struct guest_usage. */
    FRAME_EXITED,  /* That message. */
    FRAME_END,
    FRAME_HOLD,
    FRAME_MEASURE,
    FRAME_MEASURED, /* A struct guest_usage, since the last. */
};

struct guest_hello {
    int64_t is_busy; /* Another run has the container, and this guest ends. */
    int64_t uid;
    int64_t has_seccomp;
    uint64_t network_namespace; /* Its inode. */
};

struct mount_status {
    uint64_t device, inode;
    int64_t file_system; /* Its magic number, or 0 if the path cannot be seen. */
    int64_t is_read_only, can_write;
};

/* Since the guest began. */
struct guest_usage {
    int64_t cpu_us, peak_memory_bytes, oom_kills;
    int64_t memory_refusals, process_refusals; /* By the container's own limits. */
    int64_t full_tmpfs_bytes;                  /* The size of the largest that is full now, or 0. */
};

struct frame {
    enum frame_type type; /* It may be any byte. */
    struct slice content;
};

void frame_add(struct buffer *out, enum frame_type type, const void *content, size_t size);

/* Gives 1 if `in` starts with a whole frame, which borrows from it; 0 if more must come; and -1 if
 * it starts with something else. */
int frame_peek(const struct buffer *in, struct frame *ret_frame);
void frame_drop(struct buffer *in, const struct frame *frame);

/* Copies the content, unless it has another size. */
bool frame_read(const struct frame *frame, void *ret_content, size_t size);
