#include "worker/sandbox/launcher/reader.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/dispatcher.h"
#include "worker/sandbox/packet.h"
#include "worker/sandbox/reader_protocol.h"

/* The files take the places of the sockets, so `read-config` hears nothing from the worker. */
static _Noreturn void become_read_config(pid_t reader, int snapshot_fd, int grants_fd)
{
    char *argv[] = { program_invocation_short_name, READ_CONFIG_COMMAND, NULL };
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == reader &&
        dup2(snapshot_fd, READER_WORKER_FD) >= 0 && dup2(grants_fd, READER_GRANTS_FD) >= 0)
        fexecve(READER_PROGRAM_FD, argv, (char *[]){ NULL });
    _exit(EXIT_FAILED);
}

/* The child is killed if it takes too long, or if the worker hangs up. */
static bool run_read_config(int snapshot_fd, int grants_fd)
{
    pid_t reader = getpid();
    pid_t child = fork();
    if (child == 0)
        become_read_config(reader, snapshot_fd, grants_fd);
    if (child < 0)
        return false;

    AUTO_CLOSE int child_fd = pidfd_open(child, 0);
    struct pollfd ends[] = { { child_fd, POLLIN, 0 }, { READER_WORKER_FD, POLLRDHUP, 0 } };
    if (child_fd >= 0)
        poll(ends, ARRAY_LENGTH(ends), READ_CONFIG_MS_MAX);
    if (!ends[0].revents)
        kill(child, SIGKILL);
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

static int answer_request(void)
{
    AUTO_CLOSE int snapshot_fd = memfd_create("snapshot", MFD_CLOEXEC);
    AUTO_CLOSE int grants_fd = memfd_create("grants", MFD_CLOEXEC);
    bool has_read = snapshot_fd >= 0 && grants_fd >= 0 && run_read_config(snapshot_fd, grants_fd);
    const char answer = has_read ? READER_HAS_READ : READER_HAS_FAILED;
    const struct slice bytes = { &answer, 1 };
    /* A sidecar has grants of its own, so with a sidecar nobody listens. */
    if (has_read)
        packet_send(READER_GRANTS_FD, bytes, &grants_fd, 1);
    return packet_send(READER_WORKER_FD, bytes, &snapshot_fd, has_read);
}

int reader_main(void)
{
    dispatcher_reset_process(READER_PROCESS_NAME);
    signal(SIGCHLD, SIG_DFL);
    close(READER_OWN_PROGRAM_FD);
    /* The settings may hold a password. A backend that reads no grants must not block the reader.
     */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || fcntl(READER_GRANTS_FD, F_SETFL, O_NONBLOCK) < 0)
        return EXIT_FAILED;
    for (char request; read(READER_WORKER_FD, &request, 1) > 0;)
        if (answer_request() < 0)
            break;
    return EXIT_OK;
}
