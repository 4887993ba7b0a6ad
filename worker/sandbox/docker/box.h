/* The life of one run's container, from a request to make it to a guest that has said hello.
 * Everything here blocks. */
#pragma once

#include "shared/crypto/digest.h"
#include "worker/sandbox/docker/charter.h"
#include "worker/sandbox/docker/inbox.h"
#include "worker/sandbox/docker/tunnel.h"
#include "worker/sandbox/docker/volume.h"

struct box {
    const struct api *api;
    const struct charter *charter;
    const char *owner;
    struct inbox *inbox;
    const struct guest_volume *volume;
    const char *guest_job; /* From blueprint_guest_job(). */

    struct digest id; /* Empty until the container is this run's. */
    bool is_reused;
    struct tunnel tunnel; /* Starts as TUNNEL_NONE. */
    struct guest_hello hello;
};

/* Completes `body`, which blueprint_draw() gave, and makes the container. One that has the name
 * already is used if the same tenant made it from the same body, once no other run is in it. Every
 * error means that the run is rejected. Whatever it returns, box_close() follows. */
int box_open(struct box *box, struct json *body, struct error *err);

/* Whether the engine says that the kernel killed the container for its memory. */
bool box_ran_out_of_memory(const struct box *box);

/* Removes the container, unless it is one to keep and its run `has_ended_well`. */
void box_close(struct box *box, bool has_ended_well);
