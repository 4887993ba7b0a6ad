#include "worker/sandbox/isolation/filter.h"

#include <linux/filter.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/isolation/setuid.h"

/* Left out on purpose, so they answer ENOSYS: the keyring, bpf, perf_event_open, userfaultfd,
 * io_uring, ptrace and other ways into another process's memory, modules, kexec, the clock, swap,
 * quotas, fanotify, and file handles. */
static const char always[] =
    /* Files. */
    "access chdir chown close close_range copy_file_range dup dup2 dup3 faccessat faccessat2 "
    "fadvise64 fallocate fchdir fchown fchownat fcntl fdatasync fgetxattr flistxattr flock "
    "fremovexattr fsetxattr fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 "
    "getxattr inotify_add_watch inotify_init inotify_init1 inotify_rm_watch ioctl lchown lgetxattr "
    "link linkat listxattr llistxattr lremovexattr lseek lsetxattr lstat mkdir mkdirat newfstatat "
    "pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink "
    "readlinkat readv removexattr rename renameat renameat2 rmdir sendfile setxattr splice stat "
    "statfs statx symlink symlinkat sync_file_range syncfs tee truncate umask unlink unlinkat "
    "utime utimensat utimes write writev "
    /* Waiting. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv io_cancel io_destroy io_getevents io_setup io_submit pause poll ppoll "
    "pselect6 select "
    /* Memory. */
    "brk get_mempolicy madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect "
    "mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    /* Processes. */
    "arch_prctl capget capset clone execve execveat exit exit_group fork getcpu getegid geteuid "
    "getgid getgroups getpgid getpgrp getpid getppid getpriority getrandom getresgid getresuid "
    "getrlimit getrusage getsid gettid getuid ioprio_get landlock_add_rule landlock_create_ruleset "
    "landlock_restrict_self pidfd_open prctl prlimit64 restart_syscall rseq sched_get_priority_max "
    "sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler "
    "sched_rr_get_interval sched_setaffinity sched_setparam sched_setscheduler sched_yield seccomp "
    "set_robust_list set_tid_address setfsgid setfsuid setgid setgroups setpgid setpriority "
    "setregid setresgid setresuid setreuid setrlimit setsid setuid sysinfo times uname vfork wait4 "
    "waitid "
    /* Signals and time. */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep "
    "pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn "
    "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd signalfd4 "
    "tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime tkill "
    /* Sockets, and IPC within the run's own namespace. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown msgctl msgget msgrcv msgsnd semctl semget "
    "semop semtimedop shmat shmctl shmdt shmget";

/* A run must not have clone3, whose flags a filter cannot see. */
static const char only_for_set_up[] = "clone3 mount mount_setattr move_mount open_tree openat2 "
                                      "pivot_root sethostname setns umount2 unshare";

static const unsigned socket_families[] = { AF_UNIX, AF_INET, AF_INET6 };

struct rules {
    scmp_filter_ctx context;
    int failure; /* A negated errno. */
};

static struct scmp_arg_cmp masked(unsigned argument, uint64_t mask, uint64_t value)
{
    return (struct scmp_arg_cmp){ argument, SCMP_CMP_MASKED_EQ, mask, value };
}

static struct scmp_arg_cmp equal(unsigned argument, uint64_t value)
{
    return (struct scmp_arg_cmp){ argument, SCMP_CMP_EQ, value, 0 };
}

static void add_rule(struct rules *rules, uint32_t action, int number,
                     const struct scmp_arg_cmp *conditions, unsigned count)
{
    if (number >= 0 && rules->failure == 0) /* Not every architecture has every call. */
        rules->failure = seccomp_rule_add_array(rules->context, action, number, count, conditions);
}

#define RULE(rules, action, number, ...)                                                           \
    add_rule(rules, action, number, (struct scmp_arg_cmp[]){ __VA_ARGS__ },                        \
             sizeof((struct scmp_arg_cmp[]){ __VA_ARGS__ }) / sizeof(struct scmp_arg_cmp))

static void add_each(struct rules *rules, uint32_t action, const char *names)
{
    AUTO_STRINGS struct strings list = { 0 };
    strings_add_split(&list, names, ' ');
    for (size_t i = 0; i < list.count; i++)
        add_rule(rules, action, seccomp_syscall_resolve_name(list.items[i]), NULL, 0);
}

static void add_slot_rules(struct rules *rules)
{
    add_each(rules, SCMP_ACT_ALLOW, always);
    add_each(rules, SCMP_ACT_ALLOW, only_for_set_up);

    for (const struct mode_call *call = mode_calls; call->number; call++) {
        int number = (int)call->number;
        unsigned mode = (unsigned)call->mode_argument;
        RULE(rules, SCMP_ACT_ALLOW, number, masked(mode, S_ISUID | S_ISGID, 0));
        if (call->flags_argument != NO_ARGUMENT) {
            RULE(rules, SCMP_ACT_ALLOW, number,
                 masked((unsigned)call->flags_argument, CREATING_FLAGS, 0));
        } else {
            RULE(rules, SCMP_ACT_ERRNO(EPERM), number, masked(mode, S_ISUID, S_ISUID));
            RULE(rules, SCMP_ACT_ERRNO(EPERM), number, masked(mode, S_ISGID, S_ISGID));
        }
    }

    RULE(rules, SCMP_ACT_ALLOW, SYS_ioprio_set, equal(0, IOPRIO_WHO_PROCESS));

    for (size_t i = 0; i < ARRAY_LENGTH(socket_families); i++)
        RULE(rules, SCMP_ACT_ALLOW, SYS_socket, equal(0, socket_families[i]));
    RULE(rules, SCMP_ACT_ALLOW, SYS_socket, equal(0, AF_NETLINK), equal(2, NETLINK_ROUTE));
    RULE(rules, SCMP_ACT_ALLOW, SYS_socketpair, equal(0, AF_UNIX));
}

/* Without capabilities, a user namespace is the only way to any other kind. */
static void add_step_rules(struct rules *rules)
{
    add_each(rules, SCMP_ACT_ERRNO(ENOSYS), only_for_set_up);
    RULE(rules, SCMP_ACT_ERRNO(EPERM), SYS_clone, masked(0, CLONE_NEWUSER, CLONE_NEWUSER));
}

static int compile(uint32_t otherwise, void (*add_rules)(struct rules *rules),
                   struct buffer *program, struct error *err)
{
    struct rules rules = { .context = memory_checked(seccomp_init(otherwise)) };
    seccomp_attr_set(rules.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    seccomp_attr_set(rules.context, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* A binary search. */
    add_rules(&rules);

    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    if (rules.failure == 0)
        rules.failure = fd < 0 ? -errno : seccomp_export_bpf(rules.context, fd);
    seccomp_release(rules.context);
    errno = -rules.failure;
    if (rules.failure < 0 || lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, MIB, program) < 0)
        return error_unavailable(err, "compile the seccomp filter");
    return 0;
}

int filters_compile(struct filters *filters, struct error *err)
{
    if (compile(SCMP_ACT_ERRNO(ENOSYS), add_slot_rules, &filters->slot, err) < 0)
        return -1;
    return compile(SCMP_ACT_ALLOW, add_step_rules, &filters->step, err);
}

void filters_done(struct filters *filters)
{
    buffer_done(&filters->slot);
    buffer_done(&filters->step);
}

int filter_load(const struct buffer *program)
{
    struct sock_fprog filter = {
        .len = (unsigned short)(program->size / sizeof(struct sock_filter)),
        .filter = (struct sock_filter *)(void *)program->data,
    };
    return (int)syscall(SYS_seccomp, 1 /* SECCOMP_SET_MODE_FILTER */, 0, &filter);
}
