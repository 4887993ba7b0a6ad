/* Our program in a container. Its first thread is the init that every sandbox has. The second
 * stands in for the worker, and carries all that passes over descriptors 0 and 1.
 *
 * They are threads so that both are process 1, which a run can neither stop nor kill although it
 * has the same user. In a named container that process only holds the container open, and each run
 * has a guest beside it. So has each plan that joins a container. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "worker/sandbox/docker/frame.h"
#include "worker/sandbox/docker/guest/forwarder.h"
#include "worker/sandbox/filesystem/git_config.h"
#include "worker/sandbox/guest/descendants.h"
#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/isolation/oom_score.h"
#include "worker/sandbox/isolation/setuid.h"

static void reset_process(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    umask(022);
}

/* Opened first of all: once the guest is not dumpable, that file is root's. gVisor may lack it. */
static int oom_score_fd = -1;

static void set_oom_score(bool is_for_step)
{
    if (oom_score_fd >= 0)
        dprintf(oom_score_fd, "%d", is_for_step ? RUN_OOM_SCORE : GUEST_OOM_SCORE);
}

static uint64_t network_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/net", &status) < 0 ? 0 : status.st_ino;
}

static _Noreturn void hold(void)
{
    signal(SIGCHLD, SIG_IGN);
    for (;;)
        pause();
}

/* Every container has a /dev of its own. The lock lasts as long as this process. */
static bool is_busy(void)
{
    int fd = getpid() == 1 ? -1 : folder_open(AT_FDCWD, "/dev");
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
}

/* Git looks for its configuration in HOME. A named container keeps the file that it has. */
static void configure_git(void)
{
    struct error ignored;
    file_create(AT_FDCWD, TEMPORARY_PATH "/.gitconfig", 0644, slice_of(GIT_CONFIG_TEXT), &ignored);
}

static int fail(const char *action)
{
    fprintf(stderr, "cannot %s: %m\n", action);
    return EXIT_FAILED;
}

/* The guest's own session marks it and its supervisors as ours; see guest/processes.c. */
static int join(const struct guest *guest)
{
    struct init init;
    setsid();
    if (steps_init(&init, guest, -1) < 0 || (init.proc_fd = folder_open(AT_FDCWD, "/proc")) < 0)
        return fail("join the container");
    forwarder_join(&init);
    return EXIT_OK;
}

int main(int argc, char **argv)
{
    const char *job = argc > 1 ? argv[1] : NULL;
    bool joins = argc > 2 && text_equal(argv[2], GUEST_JOINS);
    reset_process();
    oom_score_fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    set_oom_score(false);
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail("keep runs out of the guest's memory");
    if (text_equal(job, GUEST_HOLDS))
        hold();
    if (joins && (descendants_adopt() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 0) < 0))
        return fail(
            "follow a step's processes, which keep_alive_seconds needs and this runtime lacks");
    if (!joins && getpid() != 1 && descendants_adopt() < 0)
        return fail("follow the run's processes, which `name` needs and this runtime lacks");

    const struct guest_hello hello = { !joins && is_busy(), getuid(), prctl(PR_GET_SECCOMP) > 0,
                                       network_namespace() };
    AUTO_BUFFER struct buffer greeting = { 0 };
    frame_add(&greeting, FRAME_HELLO, &hello, sizeof hello);
    if (fd_write_all(STDOUT_FILENO, buffer_slice(&greeting)) < 0 || hello.is_busy)
        return EXIT_FAILED;

    const struct buffer filter = setuid_filter();
    const struct guest confined_already = {
        .filter = text_equal(job, GUEST_SERVES_WITHOUT_SETUID) ? &filter : NULL,
        .around_start = set_oom_score,
    };
    if (joins)
        return join(&confined_already);

    configure_git();
    static int pair[2];
    struct init init;
    pthread_t thread;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
        steps_init(&init, &confined_already, pair[0]) < 0)
        return fail("start the run's init");
    if ((errno = pthread_create(&thread, NULL, forwarder_main, &pair[1])) != 0)
        return fail("start a thread");
    steps_serve(&init);
}
