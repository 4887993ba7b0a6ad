/* Volumes. One of them brings the guest into every container, wherever the engine is and whatever
 * the image holds. Everything here blocks, and needs lock_file_take_volumes(). */
#pragma once

#include "shared/crypto/digest.h"
#include "worker/sandbox/docker/api.h"

/* An engine fills a volume only through a container, which needs some image and never starts. */
struct volume_maker {
    const struct api *api;
    const char *owner;
    const char *image_id;
};

struct digest volume_guest_digest(void);

/* Zeroed, it is empty. */
struct guest_volume {
    char *name;
    char *hosts_path; /* Of its file `hosts` on the engine's host, or NULL if it has none. */
};

/* Makes the owner's volume with the guest, and with a file of `hosts` unless that is NULL. Each
 * image has its own, as an image has a say in what is copied through its container. Returns 1 if it
 * was not there yet. Call guest_volume_done() even after a failure. */
int volume_ensure_guest(const struct volume_maker *maker, const char *hosts,
                        struct guest_volume *volume, struct error *err);
void guest_volume_done(struct guest_volume *volume);
/* Makes a volume that any user may write to, unless there is one of that name. */
int volume_ensure_named(const struct volume_maker *maker, const char *name, struct error *err);
int volume_remove(const struct api *api, const char *name, struct error *err);

/* Writes a file that all may read into a container that has not started. `path` is relative to its
 * root, and short. */
int volume_put_file(const struct api *api, const char *container_id, const char *path,
                    struct slice content, struct error *err);
