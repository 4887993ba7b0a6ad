/* Folders of the host that a run may see. The worker judges them by their text alone; the launcher
 * judges them again, and confines the look-up itself. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"

#define MOUNTS_MAX 16
#define WORKSPACE_PATH "/workspace"

struct grant {
    char *path; /* Absolute and normalised. */
    bool writable;
};

/* Reads "PATH", "PATH:ro" or "PATH:rw". Fails with ERR_USAGE. */
int grant_parse(const char *text, struct grant *ret_grant, struct error *err);
void grant_done(struct grant *grant);

/* Finds the widest of `grants`, which are such texts, that covers a mount. Fails with
 * ERR_MOUNT_NOT_ALLOWED. */
int grant_find(const struct strings *grants, const char *source, bool writable,
               struct grant *ret_grant, struct error *err);

/* Fails with ERR_MOUNT_NOT_ALLOWED unless `target` is a place in the sandbox for a mount. */
int mount_check_target(const char *target, struct error *err);
