#include "shared/unit/mount.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/path.h"
#include "shared/base/text.h"

int grant_parse(const char *text, struct grant *ret_grant, struct error *err)
{
    const char *colon = strrchr(text, ':');
    bool writable = text_equal(colon, ":rw");
    bool has_mode = writable || text_equal(colon, ":ro");
    AUTO_FREE char *given = memory_copy(text, has_mode ? (size_t)(colon - text) : strlen(text));
    AUTO_FREE char *here = given[0] == '/' ? NULL : get_current_dir_name();
    AUTO_FREE char *absolute = path_join(here ? here : "", given);
    AUTO_FREE char *path = path_normalise(absolute);
    if (!*given || !path || path[0] != '/')
        return error_set(err, ERR_USAGE, "the mount \"%s\" must be PATH or PATH:rw, without \"..\"",
                         text);
    *ret_grant = (struct grant){ TAKE(path), writable };
    return 0;
}

void grant_done(struct grant *grant)
{
    free(TAKE(grant->path));
}

int grant_find(const struct strings *grants, const char *source, bool writable,
               struct grant *ret_grant, struct error *err)
{
    AUTO_FREE char *clean = path_normalise(source);
    struct grant widest = { 0 };
    for (size_t i = 0; clean && i < grants->count; i++) {
        struct grant grant = { 0 };
        if (grant_parse(grants->items[i], &grant, err) == 0 && path_within(clean, grant.path) &&
            (grant.writable || !writable) &&
            (!widest.path || strlen(grant.path) < strlen(widest.path))) {
            grant_done(&widest);
            widest = grant;
        } else {
            grant_done(&grant);
        }
    }
    if (!widest.path)
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "the unit mounts %.200s%s, which no policy grants; start the workers "
                         "with --allow-mount %.200s%s",
                         source, writable ? " for writing" : "", source, writable ? ":rw" : "");
    *ret_grant = widest;
    return 0;
}

int mount_check_target(const char *target, struct error *err)
{
    static const char *const reserved[] = {
        "/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/proc", "/sbin", "/usr",
    };
    AUTO_FREE char *clean = path_normalise(target);
    bool usable = clean && clean[0] == '/' && !text_equal(clean, "/") &&
                  !text_equal(clean, "/tmp") && !text_equal(clean, WORKSPACE_PATH);
    for (size_t i = 0; usable && i < ARRAY_LENGTH(reserved); i++)
        usable = !path_within(clean, reserved[i]);
    if (!usable)
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "nothing can be mounted on \"%.200s\"; choose an absolute path that the "
                         "sandbox does not use, such as /data",
                         target);
    return 0;
}
