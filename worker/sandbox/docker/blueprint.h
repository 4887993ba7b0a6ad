/* The request that makes a run's container. It holds no variable and no argument of the run, so the
 * engine can show none. No I/O happens here. */
#pragma once

#include "shared/unit/container.h"
#include "worker/sandbox/docker/layout.h"

#define GUEST_NAME "runfleet-guest"
#define GUEST_PATH CONTAINER_GUEST_FOLDER "/" GUEST_NAME

struct blueprint {
    const struct api *api;
    const struct sandbox_spec *spec;
    const struct charter *charter;
    const struct layout *layout;
    const struct json *image;
    int64_t host_processes; /* The most that RLIMIT_NPROC may be here, or -1. */
};

/* It lacks only what differs between workers: labels, and the guest's volume. Every error means
 * that the run is rejected. */
int blueprint_draw(const struct blueprint *blueprint, struct json **ret_body, struct error *err);

void blueprint_add_volume(struct json *body, const char *name, const char *target,
                          bool is_writable);
void blueprint_add_file(struct json *body, const char *source, const char *target);

/* The /etc/hosts that must replace the engine's, or NULL. The caller frees it. */
char *blueprint_hosts_file(const struct blueprint *blueprint);
/* The argument of the guest that runs the steps. */
const char *blueprint_guest_job(const struct layout *layout);
