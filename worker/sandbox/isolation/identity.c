#include "worker/sandbox/isolation/identity.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/isolation/userns.h"

#define LEASE_FOLDER "/run/runfleet"
#define LEASE_FILE LEASE_FOLDER "/uids"

/* A lease is a lock on the byte whose offset is the uid, so it ends with its holder. */
static int lease_uid(uid_t first_uid, uid_t *ret_uid, struct error *err)
{
    if (mkdir(LEASE_FOLDER, 0700) < 0 && errno != EEXIST)
        return error_unavailable(err, "create " LEASE_FOLDER ", where user ids are leased");
    AUTO_CLOSE int fd = open(LEASE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_unavailable(err, "open " LEASE_FILE ", where user ids are leased");

    for (uid_t uid = first_uid; uid < first_uid + RUN_UID_COUNT; uid++) {
        struct flock lock = { .l_type = F_WRLCK, .l_start = uid, .l_len = 1 };
        if (fcntl(fd, F_OFD_SETLK, &lock) == 0) {
            fd_take(&fd); /* Stays open for good. */
            *ret_uid = uid;
            return 0;
        }
        if (errno != EAGAIN && errno != EACCES)
            break;
    }
    return error_unavailable(err, "lease a user id");
}

static int write_map(const char *process, const char *file, unsigned inside, unsigned outside)
{
    AUTO_FREE char *path = string_format("/proc/%s/%s", process, file);
    AUTO_FREE char *line = string_format("%u %u 1", inside, outside);
    return file_overwrite(AT_FDCWD, path, line);
}

int identity_enter_user_namespace(struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    struct userns_facts facts = userns_facts_read();
    bool was_made = unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0;
    if (was_made && file_overwrite(AT_FDCWD, "/proc/self/setgroups", "deny") == 0 &&
        write_map("self", "uid_map", uid, uid) == 0 && write_map("self", "gid_map", gid, gid) == 0)
        return 0;
    error_record(err, ERR_ISOLATION_UNAVAILABLE, errno, "make a user namespace");
    error_append(err, ". %s", userns_explain(facts, errno, was_made));
    return -1;
}

int identity_take(uid_t first_uid, bool for_namespaces, struct identity *identity,
                  struct error *err)
{
    *identity = (struct identity){ .uid = geteuid(), .gid = getegid(), .is_own = geteuid() == 0 };
    if (!identity->is_own)
        return for_namespaces ? identity_enter_user_namespace(err) : 0;

    if (lease_uid(first_uid, &identity->uid, err) < 0)
        return -1;
    identity->gid = identity->uid;
    return setgroups(0, NULL) < 0 ? error_unavailable(err, "give up root's groups") : 0;
}

/* A namespace can only be opened through a process that is in it. */
static int make_mapper(const struct identity *identity, uid_t owner, gid_t group)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0)
        return -1;
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep(60); /* Its parent kills it at once. */
        _exit(0);
    }

    AUTO_FREE char *process = string_format("%d", pid);
    AUTO_FREE char *path = string_format("/proc/%d/ns/user", pid);
    bool mapped = write_map(process, "uid_map", owner, identity->uid) == 0 &&
                  write_map(process, "gid_map", group, identity->gid) == 0;
    int fd = mapped ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    int cause = errno;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    errno = cause;
    return fd;
}

int identity_mapper(struct identity *identity, uid_t owner, gid_t group)
{
    AUTO_FREE char *key = string_format("%u:%u", owner, group);
    int *known = map_get(&identity->mappers, slice_of(key));
    if (known)
        return *known;
    int fd = make_mapper(identity, owner, group);
    if (fd >= 0)
        map_put(&identity->mappers, slice_of(key), memory_copy(&fd, sizeof fd));
    return fd;
}
