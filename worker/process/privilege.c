#include "worker/process/privilege.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "worker/core/sandbox_pool.h"

#define DESCRIPTORS_PER_SLOT 12
#define DESCRIPTORS_PER_SPARE_SANDBOX 4
#define DESCRIPTORS_BESIDES (256 + SPARE_SANDBOXES_MAX * DESCRIPTORS_PER_SPARE_SANDBOX)

static int become(const struct passwd *user, int owned_fd, struct error *err)
{
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;
    if (fchown(owned_fd, uid, gid) < 0 || initgroups(user->pw_name, gid) < 0 ||
        setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return error_errno(err, ERR_SYSTEM, "become the user %s", user->pw_name);
    if (uid != 0 && setuid(0) == 0)
        return error_set(err, ERR_SYSTEM, "the worker could become root again, so it stops");
    return 0;
}

int privilege_drop(const char *user, int owned_fd, struct error *err)
{
    const struct passwd *entry = getpwnam(user ? user : "runfleet");
    if (!entry && !user)
        entry = getpwnam("nobody");

    bool is_root = geteuid() == 0;
    if (!entry && (user || is_root))
        return error_set(err, ERR_USAGE, "there is no user \"%s\"; name another with --user",
                         user ? user : "nobody");
    if (user && !is_root && entry->pw_uid != geteuid())
        return error_set(err, ERR_USAGE, "only root can become the user %s; leave --user out",
                         user);
    if (is_root && become(entry, owned_fd, err) < 0)
        return -1;
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, ERR_SYSTEM, "shield the worker's process");
    return 0;
}

int privilege_reserve_descriptors(size_t slots, struct error *err)
{
    struct rlimit limit;
    size_t needed = slots * DESCRIPTORS_PER_SLOT + DESCRIPTORS_BESIDES;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return error_errno(err, ERR_SYSTEM, "read the limit on open files");
    if (limit.rlim_max < needed)
        return error_set(err, ERR_USAGE,
                         "%zu slots need %zu open files, and the hard limit is %zu; raise it, or "
                         "lower --slots",
                         slots, needed, (size_t)limit.rlim_max);
    limit.rlim_cur = limit.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        return error_errno(err, ERR_SYSTEM, "raise the limit on open files");
    return 0;
}
