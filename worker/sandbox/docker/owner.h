/* Whose a container or a volume is, as its label says, and the removal of those that have lost
 * their worker. Everything here blocks. */
#pragma once

#include "shared/base/buffer.h"
#include "worker/sandbox/docker/api.h"

/* It is empty on what is meant to outlast its worker. */
#define OWNER_LABEL "runfleet.owner"

enum owner_state {
    OWNER_ALIVE,
    OWNER_DEAD,
    OWNER_UNKNOWN, /* It is on another host, or in another PID namespace. */
};

/* Names this process as no other is ever named: BOOT/NAMESPACE/PID/START. The caller frees it. */
char *owner_of_process(void);
enum owner_state owner_judge(const char *own, const char *other);

/* Removes a container by force, with its anonymous volumes. What is absent is no error. */
int owner_remove_container(const struct api *api, const char *id, struct error *err);
/* Removes what the dead have left, and if `is_leaving` also what is `own`. Logs what fails. */
void owner_sweep(const struct api *api, const char *own, bool is_leaving);
