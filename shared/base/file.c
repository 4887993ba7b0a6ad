#include "shared/base/file.h"

#include <dirent.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/path.h"
#include <stdlib.h>

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(fd_take(fd));
    errno = saved;
}

int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

void fd_fill_standard(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) /* NOLINT: to be inherited. */
            return;
}

int fd_write_all(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return -1;
        if (written > 0)
            bytes = slice_from(bytes, (size_t)written);
    }
    return 0;
}

ssize_t fd_read_some(int fd, size_t limit, struct buffer *out)
{
    char chunk[64 * KIB];
    ssize_t size;
    do
        size = read(fd, chunk, limit < sizeof chunk ? limit : sizeof chunk);
    while (size < 0 && errno == EINTR);
    if (size > 0)
        buffer_add(out, chunk, (size_t)size);
    return size;
}

int fd_read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t total = 0; total <= limit;) {
        ssize_t size = fd_read_some(fd, limit - total + 1, out);
        if (size <= 0)
            return (int)size;
        total += (size_t)size;
    }
    errno = EFBIG;
    return -1;
}

int fd_read_at(int fd, off_t offset, size_t size, struct buffer *out)
{
    while (size > 0) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, buffer_reserve(out, size), size, offset));
        if (got <= 0) {
            errno = got == 0 ? ENODATA : errno;
            return -1;
        }
        buffer_commit(out, (size_t)got);
        offset += got;
        size -= (size_t)got;
    }
    return 0;
}

int fd_read_from_start(int fd, size_t limit, struct buffer *out)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? -1 : fd_read_all(fd, limit, out);
}

static _Thread_local struct file_proxy *current_proxy;

void file_use_proxy(struct file_proxy *proxy)
{
    current_proxy = proxy;
}

char *file_real_path(const char *path)
{
    return current_proxy ? current_proxy->real_path(current_proxy, path) : realpath(path, NULL);
}

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out, struct error *err)
{
    return current_proxy && dir_fd == AT_FDCWD
               ? current_proxy->read(current_proxy, path, limit, out, err)
               : file_read_directly(dir_fd, path, limit, out, err);
}

int file_copy_to_memory(const char *path, size_t limit, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (file_read(AT_FDCWD, path, limit, &bytes, err) < 0)
        return -1;
    AUTO_CLOSE int fd = memfd_create("copy", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, buffer_slice(&bytes)) < 0)
        return error_errno(err, ERR_SYSTEM, "keep a copy of %s", path);
    return fd_take(&fd);
}

int file_read_directly(int dir_fd, const char *path, size_t limit, struct buffer *out,
                       struct error *err)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fd_read_all(fd, limit, out) == 0)
        return 0;
    if (errno == EFBIG)
        return error_set(err, ERR_MALFORMED, "%s is larger than the limit of %zu bytes", path,
                         limit);
    return error_errno(err, ERR_SYSTEM, "read %s", path);
}

int file_create(int dir_fd, const char *path, mode_t mode, struct slice bytes, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "create %s", path);
    if (fchmod(fd, mode) < 0 || fd_write_all(fd, bytes) < 0) {
        error_record(err, ERR_SYSTEM, errno, "write %s", path);
        unlinkat(dir_fd, path, 0);
        return -1;
    }
    return 0;
}

int file_overwrite(int dir_fd, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : fd_write_all(fd, slice_of(text));
}

int folder_open(int dir_fd, const char *name)
{
    return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int folder_open_beneath(int dir_fd, const char *path, bool create)
{
    AUTO_CLOSE int fd = folder_open(dir_fd, ".");
    while (fd >= 0 && *(path += strspn(path, "/"))) {
        size_t size = strcspn(path, "/");
        AUTO_FREE char *name = memory_copy(path, size);
        path += size;
        if (strcmp(name, "..") == 0) {
            errno = EXDEV;
            return -1;
        }
        if (create && mkdirat(fd, name, 0755) < 0 && errno != EEXIST)
            return -1;
        AUTO_CLOSE int parent = fd;
        fd = folder_open(parent, name);
    }
    return fd_take(&fd);
}

int folder_make(const char *path, mode_t mode)
{
    AUTO_FREE char *parent = path_parent(path);
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || strcmp(parent, path) == 0 || folder_make(parent, mode) < 0)
        return -1;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -1;
}

const char *folder_temporary(void)
{
    const char *given = getenv("TMPDIR");
    return given && *given ? given : "/var/tmp";
}

int folder_list(int dir_fd, struct strings *ret_names)
{
    int fd = folder_open(dir_fd, ".");
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        fd_close(&fd);
        return -1;
    }
    for (const struct dirent *entry; (errno = 0, entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            strings_add(ret_names, entry->d_name);
    int cause = errno;
    closedir(folder);
    strings_sort(ret_names);
    errno = cause;
    return cause == 0 ? 0 : -1;
}

int folder_remove(int dir_fd, const char *name)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;

    AUTO_CLOSE int fd = folder_open(dir_fd, name);
    AUTO_STRINGS struct strings names = { 0 };
    if (fd < 0 || folder_list(fd, &names) < 0)
        return -1;
    if (faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
        fchmod(fd, S_IRWXU);
    for (size_t i = 0; i < names.count; i++)
        if (folder_remove(fd, names.items[i]) < 0)
            return -1;
    return unlinkat(dir_fd, name, AT_REMOVEDIR);
}
