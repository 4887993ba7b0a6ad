/* Builds the Engine API's request that creates a run's container. The request holds no variable and
 * no argument of the run, so the engine can show none. No I/O happens here. */
#pragma once

#include "shared/unit/container.h"
#include "worker/sandbox/docker/layout.h"

#define GUEST_NAME "runfleet-guest"
#define GUEST_PATH CONTAINER_GUEST_FOLDER "/" GUEST_NAME

struct create_request {
    const struct api *api;
    const struct sandbox_spec *spec;
    const struct container_config *config;
    const struct layout *layout;
    const struct json *image;
    int64_t host_processes; /* The most that RLIMIT_NPROC may be here, or -1. */
};

/* The body lacks only what differs between workers: labels, and the guest's volume. Every error
 * means that the run is rejected. */
int create_request_build(const struct create_request *request, struct json **ret_body,
                         struct error *err);

void create_request_add_volume(struct json *body, const char *name, const char *target,
                               bool is_writable);
void create_request_add_file(struct json *body, const char *source, const char *target);

/* The /etc/hosts that must replace the engine's, or NULL. The caller frees it. */
char *create_request_hosts_file(const struct create_request *request);
/* The argument of the guest that runs the steps. */
const char *create_request_guest_job(const struct layout *layout);
