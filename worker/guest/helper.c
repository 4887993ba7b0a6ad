/* Steps that move files in and out. They run confined like any other, so a link that a run made
 * leads nowhere that the run could not go itself. A failure is explained on standard error. */
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/unit/tree.h"
#include "worker/guest/guest.h"

static int copy(int from_fd, int to_fd)
{
    char chunk[64 * KIB];
    ssize_t size;
    while ((size = read(from_fd, chunk, sizeof chunk)) > 0)
        if (fd_write_all(to_fd, (struct slice){ chunk, (size_t)size }) < 0)
            return -1;
    return (int)size;
}

static int stage(const char *name, struct error *err)
{
    unlink(name);
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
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

static int unpack(struct error *err)
{
    AUTO_TREE struct tree files = { 0 };
    if (tree_read_folder(&files, STDIN_FILENO, err) < 0)
        return -1;
    return tree_write_folder(&files, AT_FDCWD, err);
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

static int work(const struct step_spec *step, struct error *err)
{
    switch ((enum step_kind)step->kind) {
    case STEP_STAGE:
        return stage(step->argv.items[0], err);
    case STEP_COLLECT:
        return collect(step->argv.items[0], err);
    case STEP_UNPACK:
        return unpack(err);
    case STEP_PACK:
        return pack(err);
    case STEP_COMMAND:
    case STEP_KIND_COUNT:
        break;
    }
    return error_set(err, ERR_SYSTEM, "this step has no helper");
}

int helper_main(const struct step_spec *step)
{
    struct error err;
    if (work(step, &err) == 0)
        return EXIT_OK;
    fd_write_all(STDERR_FILENO, slice_of(err.message));
    return EXIT_FAILED;
}
