/* Files and folders of the host that a run may see. The worker judges them by their text alone; the
 * launcher judges them again, with their links resolved. Only grant_add() makes a system call. */
#pragma once

#include "shared/base/error.h"
#include "shared/base/strings.h"
#include "shared/format/shape.h"

/* A unit may have this many mounts, and a request as many more. */
#define MOUNTS_MAX 16
#define WORKSPACE_PATH "/workspace"
#define TEMPORARY_PATH "/tmp"
/* Where a run on a workspace has its unit's own files, as they were published. */
#define UNIT_FILES_PATH "/tmp/.runfleet/unit"

/* In rising order of rights. */
enum mount_mode {
    MOUNT_READ,
    MOUNT_WRITE,
    MOUNT_AS_WORKSPACE, /* That very folder, with nothing blocked, as a run's /workspace. */
};
extern const char *const mount_mode_names[];

struct grant {
    char *path; /* Absolute and normalised. */
    enum mount_mode mode;
};

/* Reads "PATH" or "PATH:MODE", with an absolute path. Fails with ERR_USAGE. */
int grant_parse(const char *text, struct grant *ret_grant, struct error *err);
/* Adds such a text to a list, normalised. Its path may be relative to the current folder. */
int grant_add(struct strings *grants, const char *text, struct error *err);
void grant_done(struct grant *grant);

/* Finds the narrowest of `grants`, which are such texts, that covers a mount. Fails with
 * ERR_MOUNT_NOT_ALLOWED. */
int grant_find(const struct strings *grants, const char *source, enum mount_mode mode,
               struct grant *ret_grant, struct error *err);

/* The first of the shell patterns that matches the last names of `path`, or NULL. */
const char *mount_blocks_end(const struct strings *blocked, const char *path);
/* Fails with ERR_MOUNT_NOT_ALLOWED if one matches any run of its names. */
int mount_check_source(const struct strings *blocked, const char *path, struct error *err);
/* Likewise, unless `target` is a place in the sandbox for a mount. */
int mount_check_target(const char *target, struct error *err);

/* The shape of one mount, {"source", "target", "writable"}, as manifests and requests have it. */
extern const struct shape mount_shape;
enum mount_mode mount_mode_of(const struct json *mount);
bool mounts_can_write(const struct json *mounts);
/* Checks a mount that has that shape. Its target must not overlap `targets`, and is added to them.
 */
int mount_check(const struct json *mount, struct strings *targets, struct error *err);

/* The folder that holds an interpreter's `bin`, which every run must see; or NULL if that is among
 * the system's folders. The caller frees it. */
char *mount_python_prefix(const char *python);
