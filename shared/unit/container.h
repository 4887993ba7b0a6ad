/* The options of a run's container, as `metadata.runfleet.container` and a policy's `container`
 * state them. Each function takes NULL for no container, and takes only options that have passed
 * container_review(). No I/O happens here. */
#pragma once

#include "shared/format/json.h"
#include "shared/format/problems.h"

/* Where the backend's own program lies in every container, and how its volumes' names start. */
#define CONTAINER_GUEST_FOLDER "/.runfleet"
#define CONTAINER_GUEST_VOLUME "runfleet-guest-"
/* What a run needs to be root for the sake of a writable mount. */
#define CONTAINER_ROOT_GRANT "user=root"

/* Checks and normalises the options in place, which a second review then leaves as they are:
 * `memory` and `shm_size` become bytes, each of `ulimits` [soft, hard], each of `ports`
 * "ADDRESS:PORT", and each of `devices` "HOST:CONTAINER:PERMISSIONS". Returns whether they are
 * sound. */
bool container_review(struct json *container, const char *file, const char *pointer,
                      struct problems *problems);

/* Reads a whole number with an optional k, m or g. Gives 0 for anything else. */
int64_t container_size(const char *text);
/* Reads UID or UID:GID, where a missing group is the user's number. */
bool container_user_ids(const char *user, int64_t *ret_uid, int64_t *ret_gid);
/* Whether a switch that is on by default is turned off. */
bool container_turns_off(const struct json *container, const char *option);

bool container_wants_network(const struct json *container);
/* Whether a run in the container could change something that outlasts it. A network does not count
 * here. */
bool container_leaves_traces(const struct json *container);
