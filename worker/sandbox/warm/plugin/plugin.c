#include "worker/sandbox/warm/plugin/plugin.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "worker/sandbox/warm/fork_protocol.h"
#include "worker/sandbox/warm/plugin/cpython.h"

#define SEARCHED_FDS 256

static char **first_environment;

static _Noreturn void give_up(const struct error *err)
{
    fd_write_all(STDERR_FILENO, slice_of(err->message));
    _exit(EXIT_FAILED);
}

static bool has_printed(int fd)
{
    int unread_bytes;
    return ioctl(fd, FIONREAD, &unread_bytes) < 0 || unread_bytes > 0;
}

static bool holds_a_file(void)
{
    for (int fd = WARM_PLUGIN_FD + 1; fd < SEARCHED_FDS; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            return true;
    return false;
}

/* What a .pth file or sitecustomize has done must hold for each child too. */
static int prepare(struct error *err)
{
    if (environ != first_environment)
        return error_set(err, ERR_SYSTEM, "it sets variables as it starts");
    if (script_prepare(err) < 0 || process_info_prepare(err) < 0)
        return -1;
    if (has_printed(STDOUT_FILENO) || has_printed(STDERR_FILENO) || holds_a_file())
        return error_set(err, ERR_SYSTEM, "it prints or keeps a file open as it starts");
    if (close(WARM_PLUGIN_FD) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        warm_send(WARM_SOCKET_FD, "", 1, NULL) < 0)
        return error_errno(err, ERR_SYSTEM, "report to its keeper");
    return 0;
}

static _Noreturn void take_over(void)
{
    struct error err;
    if (prepare(&err) < 0)
        give_up(&err);
    py.PyOS_BeforeFork(); /* Once will do, as the parent runs no more Python. */
    heap_plug_holes();
    fork_server_serve();

    /* After a failure init starts the step cold, which reports the cause if there still is one. */
    struct step_spec step;
    if (fork_server_confine(&step) < 0)
        _exit(EXIT_FAILED);
    process_info_change(&step);
    py.PyOS_AfterFork_Child();
    if (script_open(&step) < 0 || warm_send(WARM_SOCKET_FD, "", 1, NULL) < 0)
        _exit(EXIT_FAILED);
    close(WARM_SOCKET_FD);
    script_run();
}

static int on_event(const char *event, struct py_object *arguments, void *context)
{
    (void)context;
    static bool has_taken_over;
    if (!has_taken_over && strcmp(event, "cpython.run_file") == 0) {
        has_taken_over = true;
        take_over();
    }
    script_notice(event, arguments);
    return 0;
}

void plugin_start(void)
{
    first_environment = environ;
    const char *missing = cpython_find();
    if (!missing && py.PySys_AddAuditHook(on_event, NULL) == 0)
        return;
    struct error err;
    error_record(&err, ERR_SYSTEM, 0, "it has no %s", missing ? missing : "room for an audit hook");
    give_up(&err);
}
