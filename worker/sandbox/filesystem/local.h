/* The local backend's stand-in for a sandbox: two folders on the host, which take the places of a
 * run's /workspace and /tmp. */
#pragma once

#include "worker/sandbox/isolation/identity.h"
#include "worker/sandbox/protocol.h"
#include "worker/sandbox/scratch.h"

/* Runs must be able to reach their folders by path, which the state folder does not allow. */
#define LOCAL_PARENT "/var/tmp"

/* Zeroed, it is not open. */
struct local_folders {
    char *top;
    char *workspace;
    char *temporary;
};

/* `base` lies in LOCAL_PARENT. Fails with ERR_ISOLATION_UNAVAILABLE. Whatever it returns,
 * local_folders_close() follows, which removes them. */
int local_folders_open(const struct scratch *base, const struct identity *identity,
                       struct local_folders *folders, struct error *err);
void local_folders_close(struct local_folders *folders);

/* Rewrites a step's directory, arguments and variables where they start with a sandbox's paths. */
void local_relocate(const struct local_folders *folders, struct step_spec *step);
