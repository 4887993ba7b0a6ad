#include "producer/client/files/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/crypto/digest.h"

#define OWN_FDS "/proc/self/fd"

static int refuse(const char *path, struct error *err)
{
    return error_errno(err, ERR_SYSTEM, "write %.300s", path);
}

int target_open_in(int folder_fd, const char *path, struct target *target, struct error *err)
{
    *target = (struct target){
        .writer.fd = -1,
        .name = string_copy(path),
        .folder_fd = fcntl(folder_fd, F_DUPFD_CLOEXEC, 0),
        .temporary_name = string_format(".runfleet-%s", token_new().text),
    };
    /* A file without a name leaves nothing behind if we are killed. Not every file system has them.
     */
    if (access(OWN_FDS, X_OK) == 0)
        target->writer.fd = openat(folder_fd, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    target->is_nameless = target->writer.fd >= 0;
    if (!target->is_nameless)
        target->writer.fd = openat(folder_fd, target->temporary_name,
                                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return target->writer.fd < 0 ? refuse(path, err) : 0;
}

int target_open(const struct destination *destination, struct target *target, struct error *err)
{
    const char *path = destination->path;
    struct stat status;
    if (path && (lstat(path, &status) < 0 || S_ISREG(status.st_mode))) {
        AUTO_FREE char *parent = path_parent(path);
        AUTO_CLOSE int folder_fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
        return folder_fd < 0 ? refuse(path, err) : target_open_in(folder_fd, path, target, err);
    }
    int fd = path ? open(path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC)
                  : fcntl(destination->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return refuse(path ? path : "-", err);
    *target = (struct target){ fd_writer_new(fd), string_copy(path ? path : "the output"),
                               .folder_fd = -1 };
    return 0;
}

int target_write(struct target *target, struct slice bytes, struct error *err)
{
    return fd_writer_write(&target->writer, bytes) < 0 ? refuse(target->name, err) : 0;
}

int target_commit(struct target *target, unsigned mode, struct error *err)
{
    if (!target->temporary_name)
        return 0;
    AUTO_FREE char *self = string_format(OWN_FDS "/%d", target->writer.fd);
    int folder_fd = target->folder_fd;
    if ((target->is_nameless &&
         linkat(AT_FDCWD, self, folder_fd, target->temporary_name, AT_SYMLINK_FOLLOW) < 0) ||
        fchmod(target->writer.fd, mode) < 0 ||
        renameat(folder_fd, target->temporary_name, folder_fd, path_last(target->name)) < 0)
        return refuse(target->name, err);
    free(TAKE(target->temporary_name));
    return 0;
}

void target_done(struct target *target)
{
    if (!target->name)
        return;
    if (target->temporary_name)
        unlinkat(target->folder_fd, target->temporary_name, 0);
    fd_writer_done(&target->writer);
    fd_close(&target->writer.fd);
    fd_close(&target->folder_fd);
    free(TAKE(target->temporary_name));
    free(TAKE(target->name));
}

int target_open_folder(const char *path, struct error *err)
{
    int fd = folder_make(path, 0777) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_errno(err, ERR_SYSTEM, "make or open the folder %s", path) : fd;
}
