/* Keeps a run from leaving a set-uid or set-gid file in a writable mount or a volume. */
#pragma once

#include <fcntl.h>

#include "shared/base/buffer.h"

#define NO_ARGUMENT (-1)
/* The flags with which open() heeds its mode. */
#define CREATING_FLAGS (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))

/* A system call that gives a file its mode. */
struct mode_call {
    unsigned number, i386_number;
    int mode_argument;  /* NO_ARGUMENT if a filter cannot see the mode. The call then seems missing.
                         */
    int flags_argument; /* NO_ARGUMENT if the mode always counts. */
};

/* Those that every kernel has, ended by zeros. The native allow-list leaves the newer ones out. */
extern const struct mode_call mode_calls[];

/* For a container, whose engine allows such files: a BPF program for filter_load() that allows all
 * else. It is written without libseccomp, which the static guest does not link. */
struct buffer setuid_filter(void);
