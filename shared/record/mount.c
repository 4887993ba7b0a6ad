#include "shared/record/mount.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/path.h"
#include "shared/base/text.h"

const char *const mount_mode_names[] = { "ro", "rw", "workspace", NULL };

static const struct shape mount_members[] = {
    { "source", SHAPE_STRING, .rules = SHAPE_REQUIRED | SHAPE_NAME },
    { "target", SHAPE_STRING, .rules = SHAPE_REQUIRED | SHAPE_NAME },
    { "writable", SHAPE_BOOLEAN, .fallback = "false" },
    { 0 },
};
const struct shape mount_shape = { .type = SHAPE_OBJECT, .members = mount_members };

/* A relative path starts at `here`, and fails if that is NULL. */
static int parse_at(const char *here, const char *text, struct grant *ret_grant, struct error *err)
{
    const char *colon = strrchr(text, ':');
    int mode = colon ? text_choice(colon + 1, mount_mode_names) : -1;
    AUTO_FREE char *given = memory_copy(text, mode >= 0 ? (size_t)(colon - text) : strlen(text));
    AUTO_FREE char *absolute = path_join(here && given[0] != '/' ? here : "", given);
    AUTO_FREE char *path = path_normalise(absolute);
    if (!*given || !path || path[0] != '/')
        return error_set(err, ERR_USAGE, "the mount \"%s\" must be PATH or PATH:rw, without \"..\"",
                         text);
    *ret_grant = (struct grant){ TAKE(path), mode >= 0 ? (enum mount_mode)mode : MOUNT_READ };
    return 0;
}

int grant_parse(const char *text, struct grant *ret_grant, struct error *err)
{
    return parse_at(NULL, text, ret_grant, err);
}

int grant_add(struct strings *grants, const char *text, struct error *err)
{
    DONE(grant_done) struct grant grant = { 0 };
    AUTO_FREE char *here = get_current_dir_name();
    if (parse_at(here, text, &grant, err) < 0)
        return -1;
    strings_add_owned(grants, string_format("%s:%s", grant.path, mount_mode_names[grant.mode]));
    return 0;
}

void grant_done(struct grant *grant)
{
    free(TAKE(grant->path));
}

static bool covers(const struct grant *grant, const char *source, enum mount_mode mode)
{
    if (mode == MOUNT_AS_WORKSPACE || grant->mode == MOUNT_AS_WORKSPACE)
        return mode == grant->mode && text_equal(source, grant->path);
    return mode <= grant->mode && path_within(source, grant->path);
}

int grant_find(const struct strings *grants, const char *source, enum mount_mode mode,
               struct grant *ret_grant, struct error *err)
{
    AUTO_FREE char *clean = path_normalise(source);
    struct grant narrowest = { 0 };
    for (size_t i = 0; clean && i < grants->count; i++) {
        struct grant grant = { 0 };
        if (grant_parse(grants->items[i], &grant, err) == 0 && covers(&grant, clean, mode) &&
            (!narrowest.path || strlen(grant.path) > strlen(narrowest.path))) {
            grant_done(&narrowest);
            narrowest = grant;
        } else {
            grant_done(&grant);
        }
    }
    if (!narrowest.path)
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "the run mounts %.200s%s, which no policy grants; start the workers "
                         "with --allow-mount %.200s%s%s",
                         source, mode == MOUNT_READ ? "" : " for writing", source,
                         mode == MOUNT_READ ? "" : ":",
                         mode == MOUNT_READ ? "" : mount_mode_names[mode]);
    *ret_grant = narrowest;
    return 0;
}

/* As many of the last names of `path` as `pattern` has. */
static const char *end_like(const char *path, const char *pattern)
{
    const char *start = path + strlen(path);
    for (const char *slash = pattern; slash; slash = strchr(slash + 1, '/')) {
        start -= start > path && slash != pattern;
        while (start > path && start[-1] != '/')
            start--;
    }
    return start;
}

const char *mount_blocks_end(const struct strings *blocked, const char *path)
{
    for (size_t i = 0; i < blocked->count; i++)
        if (fnmatch(blocked->items[i], end_like(path, blocked->items[i]), FNM_PATHNAME) == 0)
            return blocked->items[i];
    return NULL;
}

int mount_check_source(const struct strings *blocked, const char *path, struct error *err)
{
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        AUTO_FREE char *start = memory_copy(path, (size_t)(end - path));
        const char *pattern = mount_blocks_end(blocked, start);
        if (pattern)
            return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                             "%.200s cannot be mounted, as \"%.100s\" is a blocked pattern; mount "
                             "something else, or set blocked_patterns in a --mount-allowlist",
                             path, pattern);
    }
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

enum mount_mode mount_mode_of(const struct json *mount)
{
    return json_is_true(json_get(mount, "writable")) ? MOUNT_WRITE : MOUNT_READ;
}

bool mounts_can_write(const struct json *mounts)
{
    JSON_FOR_EACH(mount, mounts)
        if (mount_mode_of(mount) == MOUNT_WRITE)
            return true;
    return false;
}

int mount_check(const struct json *mount, struct strings *targets, struct error *err)
{
    AUTO_FREE char *source = path_normalise(json_get_string(mount, "source"));
    if (!source || source[0] != '/')
        return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                         "a source must be an absolute path without \"..\"");
    if (mount_check_target(json_get_string(mount, "target"), err) < 0)
        return -1;
    AUTO_FREE char *target = path_normalise(json_get_string(mount, "target"));
    for (size_t i = 0; i < targets->count; i++)
        if (path_within(target, targets->items[i]) || path_within(targets->items[i], target))
            return error_set(err, ERR_MOUNT_NOT_ALLOWED,
                             "the targets %.200s and %.200s overlap; keep them apart",
                             targets->items[i], target);
    strings_add_owned(targets, TAKE(target));
    return 0;
}

char *mount_python_prefix(const char *python)
{
    AUTO_FREE char *folder = path_parent(python);
    return path_within(folder, "/usr") || text_equal(folder, "/bin") ? NULL : path_parent(folder);
}
