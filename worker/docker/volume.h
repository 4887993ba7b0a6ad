/* Volumes. One of them brings the guest into every container, wherever the engine is and whatever
 * the image holds. Everything here blocks, and needs the board's lock on volumes. */
#pragma once

#include "shared/crypto/digest.h"
#include "worker/docker/api.h"

/* An engine fills a volume only through a container, which needs some image and never starts. */
struct volume_maker {
    const struct api *api;
    const char *owner;
    const char *image_id;
};

struct digest volume_guest_digest(void);
/* Each image has its own, as an image has a say in what is copied through its container. The caller
 * frees it. */
char *volume_guest_name(const char *owner, const char *image_id);

/* Makes the owner's volume with the guest, unless it is there. Returns 1 if it made it. */
int volume_ensure_guest(const struct volume_maker *maker, struct error *err);
/* Makes a volume that any user may write to, unless there is one of that name. */
int volume_ensure_named(const struct volume_maker *maker, const char *name, struct error *err);
int volume_remove(const struct api *api, const char *name, struct error *err);
