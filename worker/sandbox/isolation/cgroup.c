#include "worker/sandbox/isolation/cgroup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/isolation/cgroup_path.h"
#include "worker/sandbox/isolation/delegation.h"
#include "worker/sandbox/isolation/reserve.h"

const char *const controller_names[CONTROLLER_COUNT] = { "memory", "cpu", "pids" };

static int remove_base(int parent_fd, const char *name)
{
    AUTO_CLOSE int fd = folder_open(parent_fd, name);
    AUTO_STRINGS struct strings children = { 0 };
    folder_list(fd, &children);
    for (size_t i = 0; i < children.count; i++)
        unlinkat(fd, children.items[i], AT_REMOVEDIR);
    return unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static bool has_controllers(const char *path)
{
    AUTO_FREE char *file = string_format("%s/cgroup.controllers", path);
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_STRINGS struct strings names = { 0 };
    struct error err;
    if (file_read(AT_FDCWD, file, KIB, &text, &err) < 0)
        return false;
    buffer_truncate(&text, strcspn(buffer_text(&text), "\n"));
    strings_add_split(&names, buffer_text(&text), ' ');
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (!strings_contain(&names, controller_names[i]))
            return false;
    return true;
}

static int add_hierarchy(struct cgroups *cgroups, const char *path, struct error *err)
{
    AUTO_CLOSE int own_fd = folder_open(AT_FDCWD, path);
    if (own_fd < 0 ||
        scratch_make(own_fd, 0755, remove_base, &cgroups->bases[cgroups->hierarchies]) < 0)
        return error_unavailable(err, "make a cgroup in %s", path);
    size_t i = cgroups->hierarchies++;
    cgroups->own_fds[i] = fd_take(&own_fd);
    cgroups->base_paths[i] = path_join(path, cgroups->bases[i].name);
    return 0;
}

static int add_unified(struct cgroups *cgroups, const char *own, bool is_top, pid_t worker,
                       struct error *err)
{
    AUTO_FREE char *path = NULL;
    if (delegation_take(own, is_top, worker, &path, err) < 0 ||
        add_hierarchy(cgroups, path, err) < 0)
        return -1;
    if (delegation_enable(cgroups->bases[0].fd) < 0)
        return error_unavailable(err, "enable the controllers in %s", path);
    return 0;
}

/* cpuacct is often in the hierarchy of cpu. */
static void add_inherited(struct cgroups *cgroups, const char *memberships, const char *mounts)
{
    static const char *const names[] = { "cpuset", "cpuacct" };
    AUTO_FREE char *of_cpu = path_parent(cgroups->base_paths[CONTROLLER_CPU]);
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        AUTO_FREE char *path = cgroup_own_path(memberships, mounts, names[i]);
        if (path && !text_equal(path, of_cpu) && access(path, X_OK) == 0)
            strings_add(&cgroups->inherited, path);
    }
}

static int add_hierarchies(struct cgroups *cgroups, pid_t worker, struct error *err)
{
    AUTO_BUFFER struct buffer own = { 0 };
    AUTO_BUFFER struct buffer mounts = { 0 };
    if (cgroup_read_own(&own, &mounts, err) < 0)
        return -1;

    AUTO_FREE char *unified = cgroup_own_path(buffer_text(&own), buffer_text(&mounts), "");
    if (unified && has_controllers(unified))
        return add_unified(cgroups, unified, cgroup_is_top(buffer_text(&own)), worker, err);

    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        const char *name = controller_names[i];
        AUTO_FREE char *path = cgroup_own_path(buffer_text(&own), buffer_text(&mounts), name);
        if (!path)
            return error_set(
                err, ERR_ISOLATION_UNAVAILABLE,
                "the worker's cgroup lacks one of the controllers memory, cpu and pids");
        if (add_hierarchy(cgroups, path, err) < 0)
            return -1;
    }
    add_inherited(cgroups, buffer_text(&own), buffer_text(&mounts));
    return 0;
}

int cgroups_open(struct cgroups *cgroups, pid_t worker, struct error *err)
{
    if (add_hierarchies(cgroups, worker, err) == 0) {
        if (reserve_keep(cgroups) < 0)
            log_warning("runs may take the memory that the worker needs, as their cgroup cannot be "
                        "limited: %m");
        return 0;
    }
    cgroups_remove(cgroups);
    err->code = ERR_ISOLATION_UNAVAILABLE;
    return -1;
}

void cgroups_remove(struct cgroups *cgroups)
{
    while (cgroups->hierarchies > 0) {
        size_t i = --cgroups->hierarchies;
        remove_base(cgroups->own_fds[i], cgroups->bases[i].name);
        fd_close(&cgroups->own_fds[i]);
        fd_close(&cgroups->bases[i].fd);
        free(TAKE(cgroups->base_paths[i]));
    }
    strings_done(&cgroups->inherited);
}
