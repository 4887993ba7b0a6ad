#include "worker/launcher/launcher.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/launcher/root.h"

/* Signals are blocked and not ignored, so that a step only has to clear the mask. A supervisor that
 * signals every process must not cut short the worker's drain. */
static void reset_process(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* By system call: posix_spawn() leaves two signals ignored that signal() will not touch. */
    static const uint64_t default_action[4];
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof(uint64_t));
    signal(SIGCHLD, SIG_IGN);
    umask(022);
    prctl(PR_SET_NAME, "runfleet-launch");
    log_use_timestamps();
}

static int prepare(struct launcher *launcher, const struct settings *settings, struct error *err)
{
    const char *python = settings_text(settings, SETTING_PYTHON);
    const struct strings *denied = settings_list(settings, SETTING_DENY_NETWORK);
    if (root_find_python(python, &launcher->extra_paths, err) < 0 ||
        denied_ranges_read(denied, &launcher->denied, err) < 0 ||
        filters_compile(&launcher->filters, err) < 0)
        return -1;

    struct error cause;
    if (cgroups_open(&launcher->cgroups, getppid(), &cause) == 0)
        return 0;
    if (text_equal(settings_text(settings, SETTING_STRICTNESS), "permissive"))
        log_warning("%s. Going on with rlimits: CPU is not limited, and memory only process by "
                    "process",
                    cause.message);
    else
        error_record(&launcher->refusal, ERR_ISOLATION_UNAVAILABLE, 0,
                     "%s. Give the worker a cgroup of its own, as `systemd-run --scope -p "
                     "Delegate=yes` does, or accept weaker limits with --strictness permissive",
                     cause.message);
    return 0;
}

static void start_keeper(const struct launcher *launcher, int socket_fd)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid < 0)
        log_error("cannot start a slot's keeper: %m");
    if (pid != 0)
        return;
    close(CONTROL_FD);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILED);
    signal(SIGCHLD, SIG_DFL);
    keeper_main(launcher, socket_fd);
}

static void serve(const struct launcher *launcher)
{
    for (;;) {
        AUTO_MESSAGE struct message message = { 0 };
        if (message_receive(CONTROL_FD, &message) <= 0 || message.type != MESSAGE_CONNECT)
            break;
        start_keeper(launcher, message.fds[0]);
    }
    while (wait(NULL) >= 0 || errno == EINTR)
        continue;
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    struct launcher launcher = {
        .trees_path = operands->items[0],
        .grants = settings_list(settings, SETTING_ALLOW_MOUNT),
        .grants_network = settings_switch(settings, SETTING_GRANT_NETWORK),
        .first_uid = (uid_t)settings_integer(settings, SETTING_FIRST_UID),
    };
    struct stat control;
    if (fstat(CONTROL_FD, &control) < 0 || !S_ISSOCK(control.st_mode))
        return error_set(err, ERR_USAGE, "only a worker starts the launcher");
    AUTO_CLOSE int trees_fd = folder_open(AT_FDCWD, launcher.trees_path);
    if (trees_fd < 0 || flock(trees_fd, LOCK_SH) < 0 || chdir("/") < 0)
        return error_errno(err, ERR_SYSTEM, "use %s", launcher.trees_path);

    reset_process();
    struct message ready = { .type = MESSAGE_READY };
    struct error failure;
    if (prepare(&launcher, settings, &failure) < 0)
        ready.ready = failure;
    if (message_send(CONTROL_FD, &ready) == 0)
        serve(&launcher);

    cgroups_remove(&launcher.cgroups);
    folder_remove(AT_FDCWD, launcher.trees_path);
    filters_done(&launcher.filters);
    denied_ranges_done(&launcher.denied);
    strings_done(&launcher.extra_paths);
    return EXIT_OK;
}

const struct command launcher_command = {
    "launcher",
    "TREES",
    .operands_least = 1,
    .operands_most = 1,
    .settings = SETTINGS(SETTING_ALLOW_MOUNT, SETTING_GRANT_NETWORK, SETTING_DENY_NETWORK,
                         SETTING_STRICTNESS, SETTING_FIRST_UID, SETTING_PYTHON),
    .run = run,
};
