/* All that is mounted in a run's container, and the user who can work with it. */
#pragma once

#include <sys/stat.h>

#include "worker/sandbox/docker/config.h"
#include "worker/sandbox/docker/frame.h"
#include "worker/sandbox/filesystem/source.h"

#define LAYOUT_MOUNTS_MAX 1024

enum layout_kind {
    LAYOUT_TMPFS,
    LAYOUT_BIND,
    LAYOUT_VOLUME,
    LAYOUT_EMPTY_FILE, /* These two cover what is blocked. */
    LAYOUT_EMPTY_FOLDER,
};

struct layout_mount {
    enum layout_kind kind;
    char *target;
    char *source; /* A path of the host, a volume's name, or the stated options of a tmpfs. */
    bool is_writable;
    /* Of a bind: what was checked. It is held open, so that no other file can get its number. */
    int fd;
    struct stat status;
};

/* Zeroed, it is empty. */
struct layout {
    struct layout_mount *mounts;
    size_t count;
    struct source tree; /* What /workspace starts with, if it has a path. */
    char *user;         /* As the engine takes it. */
};

/* Checks the plan's mounts. In a folder that is the workspace, it makes the mount points. Blocks.
 * Every error means that the run is rejected. Call layout_done() even after a failure. */
int layout_open(const struct source_rules *rules, const struct sandbox_spec *spec,
                const struct container_config *config, struct layout *layout, struct error *err);
/* Mounts a tmpfs on each volume that the image declares. The engine would otherwise give the volume
 * room on its disk, without a limit. */
int layout_cover_volumes(struct layout *layout, const struct json *image, struct error *err);
/* Covers the mounts inside each source, which Podman would bind too and leave writable. Blocks. */
int layout_cover_inner_mounts(struct layout *layout, struct error *err);
void layout_done(struct layout *layout);

/* Whether a path shows something that the unit's files must not be written into. */
bool layout_hides(const struct layout *layout, const char *path);

/* Compares what the guest sees of a mount with what was checked. Returns 1 if they are the same,
 * and 0 if the runtime hides which file it is. Fails with ERR_MOUNT_NOT_ALLOWED. */
int layout_confirm(const struct layout_mount *mount, const struct mount_status *seen,
                   struct error *err);
