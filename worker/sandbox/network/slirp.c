#include "worker/sandbox/network/slirp.h"

#include <arpa/inet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "worker/sandbox/isolation/child.h"
#include "worker/sandbox/isolation/filter.h"
#include "worker/sandbox/isolation/oom_score.h"
#include "worker/sandbox/isolation/rlimit.h"

#define TUN_FOLDER "/dev/net"
#define TUN_PATH TUN_FOLDER "/tun"
#define SEARCH_PATH "/usr/local/bin:/usr/bin:/bin"
#define START_TIMEOUT_MS 10000
#define LINGER_MS 200
#define COMPLAINT_BYTES_MAX 400
#define OPEN_FILES_MAX 4096
#define DATA_BYTES_MAX (512 * (int64_t)MIB)

int slirp_base_make(struct identity *identity, struct slirp_base *ret_base, struct error *err)
{
    struct slirp_base base = { identity, .user_fd = identity_mapper(identity, 0, 0) };
    if (base.user_fd < 0 || netns_make(base.user_fd, &base.netns) < 0)
        return error_unavailable(err, "make namespaces for slirp4netns (see the sysctls "
                                      "user.max_user_namespaces and user.max_net_namespaces)");
    *ret_base = base;
    return 0;
}

static int find_tun(dev_t *ret_number, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open(TUN_PATH, O_RDWR | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_record(err, ERR_ISOLATION_UNAVAILABLE, errno, "open " TUN_PATH);
        error_append(err, ". A run's network needs it: load the module tun, let the worker's user "
                          "read and write it, and start a container with --device " TUN_PATH);
        return -1;
    }
    *ret_number = status.st_rdev;
    return 0;
}

/* The host's node may be for root alone. */
static int make_own_tun(const struct identity *identity, dev_t number)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tun", TUN_FOLDER, "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755,size=4k") < 0 ||
        mknod(TUN_PATH, S_IFCHR | 0600, number) < 0)
        return -1;
    return chown(TUN_PATH, identity->uid, identity->gid);
}

/* Routes do not hold back multicast from a socket that names its device. So the device passes only
 * frames for the gateway, whose hardware address is 52:55 and its IP address, and broadcasts, which
 * ARP needs and slirp4netns does not forward. */
static int make_device(const void *context)
{
    const struct slirp_base *base = context;
    struct {
        uint16_t flags, count;
        unsigned char passed[2][ETH_ALEN];
    } filter = { 0, 2, { { 0x52, 0x55 }, { 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF } } };
    inet_pton(AF_INET, SLIRP_GATEWAY, &filter.passed[0][2]);

    if (setns(base->netns.fd, CLONE_NEWNET) < 0)
        return -1;
    struct ifreq device = { .ifr_name = SLIRP_DEVICE, .ifr_flags = IFF_TAP | IFF_NO_PI };
    AUTO_CLOSE int fd = open(TUN_PATH, O_RDWR | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &device) < 0 || ioctl(fd, TUNSETTXFILTER, &filter) < 0)
        return -1;
    return ioctl(fd, TUNSETPERSIST, 1);
}

/* Returns only if it fails. */
static int become_slirp(const struct slirp_base *base, int lifeline_fd, struct error *err)
{
    oom_score_raise(); /* It works for a run. */
    if (base->filter &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_load(base->filter) < 0))
        return error_unavailable(err, "load its seccomp filter");
    dev_t tun;
    if (find_tun(&tun, err) < 0)
        return -1;
    if (base->identity->is_own && make_own_tun(base->identity, tun) < 0)
        return error_unavailable(err,
                                 "make its own " TUN_PATH " (a container needs CAP_MKNOD for it)");
    if (setns(base->user_fd, CLONE_NEWUSER) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return error_unavailable(err, "give up privilege");
    if (child_run_sharing_fds(make_device, base) < 0)
        return error_unavailable(err, "make its device");

    /* Only these copies outlast the exec. */
    char *argv[] = {
        "slirp4netns",
        "--enable-sandbox",
        "--enable-seccomp",
        "--disable-host-loopback",
        string_format("--cidr=%s", SLIRP_SUBNET),
        string_format("--mtu=%d", SLIRP_MTU),
        string_format("--ready-fd=%d", dup(lifeline_fd)),
        string_format("--exit-fd=%d", dup(lifeline_fd)),
        "--netns-type=path",
        string_format("/proc/self/fd/%d", dup(base->netns.fd)),
        SLIRP_DEVICE,
        NULL,
    };
    if (rlimit_lower(RLIMIT_NOFILE, OPEN_FILES_MAX, OPEN_FILES_MAX) < 0 ||
        rlimit_lower(RLIMIT_DATA, DATA_BYTES_MAX, DATA_BYTES_MAX) < 0)
        return error_unavailable(err, "apply its limits");
    static char *environment[] = { "PATH=" SEARCH_PATH, NULL };
    environ = environment;
    execvp(argv[0], argv);
    error_record(err, ERR_ISOLATION_UNAVAILABLE, errno, "run it from " SEARCH_PATH);
    error_append(err, ". Install the package slirp4netns");
    return -1;
}

static pid_t spawn(const struct slirp_base *base, int lifeline_fd, int complaints_fd)
{
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    if (pid != 0)
        return pid;

    struct error err;
    if (dup2(complaints_fd, STDERR_FILENO) >= 0 && become_slirp(base, lifeline_fd, &err) < 0)
        fd_write_all(STDERR_FILENO, slice_of(err.message));
    _exit(EXIT_FAILED);
}

static bool becomes_ready(const struct slirp *slirp)
{
    char sign;
    struct pollfd event = { slirp->lifeline_fd, POLLIN, 0 };
    return poll(&event, 1, START_TIMEOUT_MS) > 0 && read(event.fd, &sign, 1) == 1;
}

static int explain(int complaints_fd, struct error *err)
{
    AUTO_BUFFER struct buffer said = { 0 };
    AUTO_STRINGS struct strings lines = { 0 };
    fd_read_some(complaints_fd, COMPLAINT_BYTES_MAX, &said);
    strings_add_split(&lines, buffer_text(&said), '\n');
    AUTO_FREE char *cause = strings_join(&lines, "; ");
    return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                     "slirp4netns, which gives a run its network, did not start: %s",
                     *cause ? cause : "it gave no reason");
}

int slirp_start(const struct slirp_base *base, struct slirp *slirp, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0)
        return error_unavailable(err, "make a pipe");
    AUTO_CLOSE int complaints = ends[0];
    AUTO_CLOSE int its_complaints = ends[1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_unavailable(err, "make a socket pair");
    AUTO_CLOSE int lifeline = ends[0];

    pid_t pid = spawn(base, ends[1], its_complaints);
    fd_close(&ends[1]);
    if (pid < 0)
        return error_unavailable(err, "start a process for slirp4netns");
    *slirp = (struct slirp){ pid, fd_take(&lifeline) };
    return becomes_ready(slirp) ? 0 : explain(complaints, err);
}

/* A packet wakes it as it is sent, so it sleeps only when it has taken them all. */
static bool is_busy(pid_t pid)
{
    AUTO_FREE char *path = string_format("/proc/%d/stat", pid);
    AUTO_BUFFER struct buffer status = { 0 };
    struct error ignored;
    return file_read(AT_FDCWD, path, 4 * KIB, &status, &ignored) == 0 &&
           strstr(buffer_text(&status), ") R ");
}

bool slirp_stop(struct slirp *slirp)
{
    if (slirp->pid == 0)
        return true;
    int64_t deadline_ms = clock_monotonic_ms() + LINGER_MS;
    while (is_busy(slirp->pid) && clock_monotonic_ms() < deadline_ms)
        clock_sleep_ms(1);

    /* Its end of the lifeline closes early in its death, long before it can be waited for. */
    bool lasted = poll(&(struct pollfd){ slirp->lifeline_fd, POLLIN, 0 }, 1, 0) == 0;
    kill(slirp->pid, SIGKILL);
    waitpid(slirp->pid, NULL, 0);
    fd_close(&slirp->lifeline_fd);
    slirp->pid = 0;
    return lasted;
}
