/* Our program in a container. Its first thread is the init that every sandbox has. The second
 * stands in for the worker, and carries all that passes over descriptors 0 and 1.
 *
 * They are threads so that both are process 1, which a run can neither stop nor kill although it
 * has the same user. In a named container that process only holds the container open, and each run
 * has a guest beside it. */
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
#include "worker/docker/frame.h"
#include "worker/docker/guest/ferry.h"
#include "worker/guest/family.h"
#include "worker/guest/guest.h"

static void reset_process(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    umask(022);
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

static int fail(const char *action)
{
    fprintf(stderr, "cannot %s: %m\n", action);
    return EXIT_FAILED;
}

int main(int argc, char **argv)
{
    reset_process();
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail("keep runs out of the guest's memory");
    if (argc > 1 && text_equal(argv[1], GUEST_HOLDS))
        hold();
    if (getpid() != 1 && family_adopt() < 0)
        return fail("follow the run's processes, which `name` needs and this runtime lacks");

    const struct guest_hello hello = { is_busy(), getuid(), prctl(PR_GET_SECCOMP) > 0 };
    AUTO_BUFFER struct buffer greeting = { 0 };
    frame_add(&greeting, FRAME_HELLO, &hello, sizeof hello);
    if (fd_write_all(STDOUT_FILENO, buffer_slice(&greeting)) < 0 || hello.is_busy)
        return EXIT_FAILED;

    static const struct guest confined_already;
    static int pair[2];
    struct init init;
    pthread_t thread;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ||
        steps_init(&init, &confined_already, pair[0]) < 0)
        return fail("start the run's init");
    if ((errno = pthread_create(&thread, NULL, ferry_main, &pair[1])) != 0)
        return fail("start a thread");
    steps_serve(&init);
}
