/* Process 1 of a run. It keeps its privilege, and stays outside the run's cgroup. When it ends, the
 * kernel kills whatever is left. On the local backend it is an ordinary process, and does that
 * itself. Init shares the keeper's memory; see isolation/child.h. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "worker/sandbox/guest/descendants.h"
#include "worker/sandbox/guest/guest.h"
#include "worker/sandbox/network/network.h"

#define UNPACK_TIMEOUT_MS (60 * MS_PER_SECOND)

static int unpack_files(const struct init *init, int files_fd, struct error *err)
{
    const struct local_folders *local = init->guest->local;
    const struct step_spec unpack = { .kind = STEP_UNPACK,
                                      .directory = local ? local->workspace : WORKSPACE_PATH,
                                      .timeout_ms = UNPACK_TIMEOUT_MS };
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    /* The files are the worker's, and some may be for their owner alone. */
    struct guest guest = *init->guest;
    struct init own = *init;
    guest.reads_all = true;
    own.guest = &guest;
    struct step_exit exit = steps_run(&own, &unpack, (int[]){ files_fd, nowhere, nowhere }, false);
    *err = exit.error;
    if (exit.code == 0 || err->code != ERR_NONE)
        return exit.code == 0 ? 0 : -1;
    if (local)
        return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                         "cannot copy the run's files; see that " LOCAL_PARENT " has room");
    return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                     "this host cannot put the run's files under an overlay, and a copy of them "
                     "does not fit; raise disk_mb and memory_mb");
}

/* It must outlive its keeper to end the run, which it does when the worker hangs up. */
static int set_up_local(struct init *init, struct error *err)
{
    if (descendants_adopt() < 0 ||
        (init->guest->spec->is_resident && (init->proc_fd = folder_open(AT_FDCWD, "/proc")) < 0))
        return error_unavailable(err, "keep track of the run's processes");
    if (!init->guest->local_files->path)
        return 0;
    AUTO_CLOSE int files_fd = folder_open(init->guest->local_files->fd, ".");
    return files_fd < 0 ? error_unavailable(err, "open the run's files")
                        : unpack_files(init, files_fd, err);
}

static int set_up_native(struct init *init, struct error *err)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || setns(init->guest->netns->fd, CLONE_NEWNET) < 0 ||
        sethostname(RUN_HOST_NAME, sizeof RUN_HOST_NAME - 1) < 0)
        return error_unavailable(err, "start the run's init");

    AUTO_CLOSE int files_fd = -1;
    if (view_mount(init->guest, &files_fd, &init->changes_fd, err) < 0 ||
        (files_fd >= 0 && unpack_files(init, files_fd, err) < 0) ||
        (init->guest->spec->is_resident && view_open_proc(&init->proc_fd, err) < 0) ||
        (init->guest->spec->is_joinable && joins_set_up(init, err) < 0))
        return -1;
    return view_attach(init->guest, err);
}

static int set_up(struct init *init, const struct guest *guest, int socket_fd, struct error *err)
{
    if (steps_init(init, guest, socket_fd) < 0)
        return error_unavailable(err, "start the run's init");
    return guest->local ? set_up_local(init, err) : set_up_native(init, err);
}

void init_main(const struct guest *guest, int socket_fd, struct init_report *report)
{
    struct init init;
    struct error err;
    if (set_up(&init, guest, socket_fd, &err) < 0) {
        report->failure = err;
        _exit(EXIT_FAILED);
    }
    init.report = report;
    if (guest->spec->is_joinable)
        joins_serve(&init);
    steps_serve(&init);
}
