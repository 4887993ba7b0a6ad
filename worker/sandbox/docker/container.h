/* The life of one run's container, from a request to make it to a guest that has said hello.
 * Everything here blocks. */
#pragma once

#include "shared/crypto/digest.h"
#include "worker/sandbox/docker/config.h"
#include "worker/sandbox/docker/tunnel.h"
#include "worker/sandbox/docker/volume.h"
#include "worker/sandbox/docker/worker_link.h"

struct container {
    const struct api *api;
    const struct container_config *config;
    const char *owner;
    struct worker_link *worker;
    const struct guest_volume *volume;
    const char *guest_job; /* From create_request_guest_job(). */

    struct digest id; /* Empty until the container is this run's. */
    bool is_reused;
    struct tunnel tunnel; /* Starts as TUNNEL_NONE. */
    struct guest_hello hello;
};

/* Completes `body`, which create_request_build() gave, and makes the container. One that has the
 * name already is used if the same tenant made it from the same body, once no other run is in it.
 * Every error means that the run is rejected. Call container_close() even after a failure. */
int container_open(struct container *container, struct json *body, struct error *err);

/* Starts another guest in the open container, for one plan. `tunnel` must be closed, and then leads
 * to that guest. */
int container_join(struct container *container, struct error *err);

/* Whether the engine says that the kernel killed the container for its memory. */
bool container_ran_out_of_memory(const struct container *container);

/* Removes the container, unless it is one to keep and its run `has_ended_well`. */
void container_close(struct container *container, bool has_ended_well);
