/* Labels containers and volumes with the helper that owns them, and removes those whose helper has
 * died. Everything here blocks. */
#pragma once

#include "shared/base/buffer.h"
#include "worker/sandbox/docker/api.h"

/* The label is empty on what is meant to outlast its worker. */
#define OWNER_LABEL "runfleet.owner"

enum owner_state {
    OWNER_ALIVE,
    OWNER_DEAD,
    OWNER_UNKNOWN, /* It is on another host, or in another PID namespace. */
};

/* A unique name for this process: BOOT/NAMESPACE/PID/START. The caller frees it. */
char *owner_of_process(void);
enum owner_state owner_judge(const char *own, const char *other);

/* Removes a container by force, with its anonymous volumes. What is absent is no error. */
int owner_remove_container(const struct api *api, const char *id, struct error *err);
/* Removes what dead helpers have left, and if `is_leaving` also what `own` has. Logs what fails. */
void owner_sweep(const struct api *api, const char *own, bool is_leaving);
