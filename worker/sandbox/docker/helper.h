/* The backend `docker`: the one part of a worker that holds the socket of Docker or Podman.
 *
 *   worker       holds the credentials, runs as --user, and has the other end of every socket
 *   helper       descriptor 3 is its control socket; it forks a child for each slot
 *     slot       makes a container for each OPEN, and carries the steps through its streams
 *       slirp    carries the packets of one container, and has no privilege; see network.h
 *       runner   carries the steps of one plan that has joined the container, to a guest of its own
 *   guest        our program in the container, which the engine starts; see guest/main.c
 *     step       has the container's user, and only descriptors 0, 1 and 2
 *
 * A slot removes its container when the worker hangs up, and a guest ends when its slot does. The
 * helper stays the user who started the worker, and its grants come from its own command line, or
 * from the reader. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/settings/command.h"
#include "worker/sandbox/docker/config.h"
#include "worker/sandbox/filesystem/source.h"
#include "worker/sandbox/network/network.h"

struct helper {
    struct container_rules rules;
    struct source_rules sources;
    struct api api; /* Of --docker-url. */
    char *owner;
    struct token secret; /* For pin.h. */
    int locks_fd;
    int64_t containers_max;
    const struct strings *denied;
    uid_t first_uid;
};

extern const struct command docker_command;

/* Serves one slot, in a child of the helper. `context` is the struct helper. */
_Noreturn void slot_main(const void *context, int socket_fd);
