#include "producer/options/local_files.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

static int spool(int from_fd, const char *name, size_t limit, struct error *err)
{
    AUTO_FREE char *path = path_join(folder_temporary(), "runfleet.XXXXXX");
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0)
        return error_errno(err, ERR_SYSTEM, "make a temporary file in TMPDIR, %s", path);
    AUTO_BUFFER struct buffer chunk = { 0 };
    for (size_t total = 0; total <= limit; total += chunk.size) {
        buffer_truncate(&chunk, 0);
        if (fd_read_some(from_fd, MIB, &chunk) < 0 || fd_write_all(fd, buffer_slice(&chunk)) < 0)
            return error_errno(err, ERR_SYSTEM, "copy %s to a temporary file", name);
        if (chunk.size == 0 && lseek(fd, 0, SEEK_SET) == 0 && fchmod(fd, 0644) == 0)
            return fd_take(&fd);
    }
    return error_set(err, ERR_USAGE, "%s passes the limit of %zu MB for what is not a regular file",
                     name, limit / MIB);
}

int local_file_open(const char *name, size_t pipe_limit, struct error *err)
{
    bool is_stdin = text_equal(name, "-");
    AUTO_CLOSE int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : open(name, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, ERR_USAGE, "read %s", name);
    /* The files of /proc claim to be empty. */
    if (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && status.st_blocks > 0))
        return fd_take(&fd);
    if (S_ISREG(status.st_mode) && pread(fd, &(char){ 0 }, 1, status.st_size) == 0)
        return fd_take(&fd);
    return spool(fd, is_stdin ? "standard input" : name, pipe_limit, err);
}

struct upload upload_from_flags(const struct settings *settings, int fd, const char *name)
{
    return (struct upload){ fd, name, *settings_list(settings, SETTING_EXCLUDE),
                            settings_switch(settings, SETTING_WITH_CREDENTIALS) };
}

struct destination destination_folder(const char *path)
{
    mode_t mask = umask(0);
    umask(mask);
    return (struct destination){ path, -1, 0666 & ~mask };
}

struct destination destination_named(const char *name)
{
    struct destination to = destination_folder(name);
    return text_equal(name, "-") ? (struct destination){ NULL, STDOUT_FILENO, to.usual_mode } : to;
}
