#include "worker/sandbox/docker/setup.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/files/entry_stream.h"

#define INSPECT_PATIENCE_MS (60 * MS_PER_SECOND)
#define COPY_TIMEOUT_MS (300 * MS_PER_SECOND)

int setup_confirm_mounts(struct tunnel *tunnel, const struct layout *layout, struct error *err)
{
    AUTO_BUFFER struct buffer paths = { 0 };
    AUTO_BUFFER struct buffer statuses = { 0 };
    for (size_t i = 0; i < layout->count; i++)
        buffer_add(&paths, layout->mounts[i].target, strlen(layout->mounts[i].target) + 1);
    frame_add(&tunnel->outgoing, FRAME_INSPECT, paths.data, paths.size);
    if (tunnel_await(tunnel, FRAME_MOUNTS, INSPECT_PATIENCE_MS, &statuses, err) < 0)
        return error_wrap(err, ERR_ISOLATION_UNAVAILABLE, "cannot check the container's mounts");
    if (statuses.size != layout->count * sizeof(struct mount_status))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the container has another guest");

    int are_all_same = 1;
    for (size_t i = 0; i < layout->count; i++) {
        struct mount_status seen;
        memcpy(&seen, statuses.data + i * sizeof seen, sizeof seen);
        int is_same = layout_confirm(&layout->mounts[i], &seen, err);
        if (is_same < 0)
            return -1;
        are_all_same &= is_same;
    }
    return are_all_same;
}

struct packing {
    const struct layout *layout;
    FILE *out;
};

static enum walk_answer pack_visited(const struct entry *entry, int parent_fd, const char *name,
                                     void *context, struct error *err)
{
    const struct packing *packing = context;
    AUTO_FREE char *path = path_join(WORKSPACE_PATH, entry->path);
    return layout_hides(packing->layout, path)
               ? WALK_AROUND
               : entry_stream_add_visited(entry, parent_fd, name, packing->out, err);
}

/* In a process of its own, as reading the files blocks. */
static _Noreturn void pack(const struct layout *layout, int fd)
{
    struct packing packing = { layout, stream_open(fd, "w") };
    struct error err;
    if (!packing.out)
        _exit(EXIT_FAILED);
    if ((walk(layout->tree.fd, ".", ".", pack_visited, &packing, &err) < 0 ||
         entry_stream_end(packing.out, NULL, &err) < 0) &&
        !ferror(packing.out))
        log_warning("%s", err.message);
    _exit(EXIT_OK);
}

static int judge_copy(const struct relay *relay, int errors_fd, struct error *err)
{
    char cause[400] = "it was killed; raise memory_mb, which the files count towards";
    ssize_t size = pread(errors_fd, cause, sizeof cause - 1, 0);
    if (size > 0)
        cause[size] = '\0';
    if (relay->exit.code == 0)
        return 0;
    if (relay->usage.oom_kills > 0 && relay->usage.memory_refusals == 0)
        return error_set(err, ERR_HOST_OUT_OF_MEMORY,
                         "the engine's host ran out of memory while the run's files were copied; "
                         "give it more memory, or lower --max-containers");
    return error_set(err, relay->usage.oom_kills > 0 ? ERR_OUT_OF_MEMORY : ERR_STAGING_FAILED,
                     "cannot copy the run's files into its container: %s",
                     relay->exit.error.code != ERR_NONE ? relay->exit.error.message : cause);
}

int setup_workspace(struct tunnel *tunnel, struct worker_link *worker, const struct layout *layout,
                    struct error *err)
{
    if (!layout->tree.path)
        return 0;
    int ends[2];
    AUTO_CLOSE int errors_fd = memfd_create("runfleet-errors", MFD_CLOEXEC);
    if (errors_fd < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_unavailable(err, "make a pipe");
    AUTO_CLOSE int entries_fd = ends[0];
    pid_t pid = fork();
    if (pid == 0) {
        fd_close(&entries_fd);
        pack(layout, ends[1]);
    }
    fd_close(&ends[1]);
    if (pid < 0)
        return error_unavailable(err, "start a process");

    const struct message spawn = {
        .type = MESSAGE_SPAWN,
        .spawn = { STEP_PUT, .argv = { (char *[]){ ".", NULL }, 1 }, .directory = WORKSPACE_PATH,
                   .timeout_ms = COPY_TIMEOUT_MS, .output_bytes = 4 * KIB, },
        .fds = { entries_fd, errors_fd, errors_fd },
        .fd_count = STREAM_COUNT,
    };
    struct relay relay = { tunnel, worker, &spawn, .is_ours = true };
    int status = relay_run(&relay, err);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    if (status < 0 && err->code != ERR_CANCELLED)
        return error_wrap(err, ERR_STAGING_FAILED,
                          "cannot copy the run's files into its container");
    return status < 0 ? -1 : judge_copy(&relay, errors_fd, err);
}
