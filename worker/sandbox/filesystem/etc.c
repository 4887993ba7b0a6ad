#include "worker/sandbox/filesystem/etc.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/filesystem/etc_copy.h"
#include "worker/sandbox/isolation/child.h"
#include "worker/sandbox/isolation/identity.h"

#define ETC_BYTES_MAX (128 * MIB)

struct job {
    const char *staging;
    const struct strings *shown;
    struct etc etc;
    int mount_fd;
    struct error err;
};

/* Without root, no process gets back from a user namespace. So a child goes there, which shares the
 * caller's memory and descriptors. */
static int do_in_child(int (*work)(void *job), struct job *job, struct error *err)
{
    sighandler_t before = signal(SIGCHLD, SIG_DFL);
    int status = child_run_sharing_memory(CLONE_FILES, work, job, NULL);
    signal(SIGCHLD, before);
    if (status < 0)
        return error_unavailable(err, "start a process");
    if (status > 0 && job->err.code == ERR_NONE)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "preparing /etc was cut short");
    *err = job->err;
    return status == 0 ? 0 : -1;
}

static int enter_new_namespaces(struct etc *etc, struct error *err)
{
    if (geteuid() != 0) {
        if (identity_enter_user_namespace(err) < 0)
            return -1;
        etc->users_fd = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
    }
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_unavailable(err,
                                 "make a mount namespace (a container needs CAP_SYS_ADMIN for it, "
                                 "without which Docker's default seccomp profile forbids it too)");
    etc->mounts_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return etc->mounts_fd < 0 ? error_unavailable(err, "open a mount namespace") : 0;
}

static int make(struct job *job, struct error *err)
{
    if (enter_new_namespaces(&job->etc, err) < 0)
        return -1;
    AUTO_FREE char *options = string_format("mode=755,size=%zu", ETC_BYTES_MAX);
    if (mount("etc", job->staging, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0 ||
        chdir(job->staging) < 0)
        return error_unavailable(err, "mount the sandbox's /etc");
    if (etc_copy(job->shown, err) < 0)
        return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return error_unavailable(err, "set the sandbox's /etc apart");
    return 0;
}

static int make_in_child(void *context)
{
    struct job *job = context;
    _exit(make(job, &job->err) < 0 ? EXIT_FAILED : EXIT_OK);
}

int etc_make(const char *staging, const struct strings *shown, struct etc *etc, struct error *err)
{
    struct job job = { staging, shown, .etc = ETC_NONE };
    int status = do_in_child(make_in_child, &job, err);
    *etc = job.etc;
    return status;
}

static int open_in_child(void *context)
{
    struct job *job = context;
    if ((job->etc.users_fd < 0 || setns(job->etc.users_fd, CLONE_NEWUSER) == 0) &&
        setns(job->etc.mounts_fd, CLONE_NEWNS) == 0)
        job->mount_fd = open_tree(AT_FDCWD, "/", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (job->mount_fd >= 0)
        _exit(EXIT_OK);
    error_record(&job->err, ERR_ISOLATION_UNAVAILABLE, errno,
                 "clone the mount of /etc (that takes Linux 5.12)");
    _exit(EXIT_FAILED);
}

int etc_open(const struct etc *etc, int *ret_fd, struct error *err)
{
    struct job job = { .etc = *etc, .mount_fd = -1 };
    if (do_in_child(open_in_child, &job, err) < 0)
        return -1;
    *ret_fd = job.mount_fd;
    return 0;
}

void etc_done(struct etc *etc)
{
    fd_close(&etc->mounts_fd);
    fd_close(&etc->users_fd);
}
