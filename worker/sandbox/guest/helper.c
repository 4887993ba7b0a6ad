#include "worker/sandbox/guest/helper.h"

#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/files/tree.h"

/* Each page of the chunk is a fault, and most files here are small. */
static int copy(int from_fd, int to_fd)
{
    char chunk[8 * KIB];
    ssize_t size;
    while ((size = read(from_fd, chunk, sizeof chunk)) > 0)
        if (fd_write_all(to_fd, (struct slice){ chunk, (size_t)size }) < 0)
            return -1;
    return (int)size;
}

int helper_create(const char *path)
{
    unlink(path);
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

static int stage(const char *name, struct error *err)
{
    AUTO_CLOSE int fd = helper_create(name);
    if (fd < 0 || copy(STDIN_FILENO, fd) < 0)
        return error_errno(err, ERR_SYSTEM, "write %s", name);
    return 0;
}

static int collect(const char *name, struct error *err)
{
    struct stat status;
    AUTO_CLOSE int fd = open(name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(err, ERR_SYSTEM, "the unit did not write %s", name);
    if ((fd < 0 && errno == ELOOP) || (fstat(fd, &status) == 0 && !S_ISREG(status.st_mode)))
        return error_set(err, ERR_SYSTEM, "%s must be a regular file", name);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "read %s", name);

    /* Just enough for the worker to see that there is too much: a sparse file has no end. */
    for (size_t total = 0; total <= COLLECTED_BYTES_MAX;) {
        AUTO_BUFFER struct buffer chunk = { 0 };
        ssize_t size = fd_read_some(fd, MIB, &chunk);
        if (size == 0)
            break;
        if (size < 0 || fd_write_all(STDOUT_FILENO, buffer_slice(&chunk)) < 0)
            return error_errno(err, ERR_SYSTEM, "read %s", name);
        total += (size_t)size;
    }
    return 0;
}

static int pack(struct error *err)
{
    AUTO_TREE struct tree files = { 0 };
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, ".");
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "open the workspace");
    if (tree_read_folder(&files, fd, err) < 0)
        return -1;
    return tree_pack_to(&files, STDOUT_FILENO) < 0 ? error_errno(err, ERR_SYSTEM, "send the files")
                                                   : 0;
}

static int work(const struct step_spec *step, const struct strings *touched, struct error *err)
{
    switch ((enum step_kind)step->kind) {
    case STEP_STAGE:
        return stage(step->argv.items[0], err);
    case STEP_COLLECT:
        return collect(step->argv.items[0], err);
    case STEP_UNPACK:
        return helper_unpack(err);
    case STEP_PACK:
        return pack(err);
    case STEP_PUT:
        return helper_put(err);
    case STEP_GATHER:
        return helper_gather(&step->argv, err);
    case STEP_SNAPSHOT:
        return helper_snapshot(&step->argv, touched, err);
    case STEP_TOOL:
        return helper_tool(&step->argv, err);
    case STEP_COMMAND:
    case STEP_KIND_COUNT:
        break;
    }
    return error_set(err, ERR_SYSTEM, "this step has no helper");
}

int helper_main(const struct step_spec *step, const struct strings *touched)
{
    struct error err;
    if (work(step, touched, &err) == 0)
        return EXIT_OK;
    fd_write_all(STDERR_FILENO, slice_of(err.message));
    return err.number == ENOSPC || err.number == ENOMEM ? HELPER_EXIT_NO_ROOM : EXIT_FAILED;
}
