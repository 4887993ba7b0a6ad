/* Descriptors, files and folders. Everything here blocks. A function without a `struct error`
 * returns -1 and leaves the cause in errno. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/types.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/base/strings.h"

#define AUTO_CLOSE DONE(fd_close)

/* Closes *fd unless it is negative, and leaves -1 there. Keeps errno. */
void fd_close(int *fd);
/* Hands a descriptor over: gives its value and leaves -1 behind. */
int fd_take(int *fd);

/* Opens /dev/null on any of 0, 1 and 2 that is closed, so that no file is mistaken for them. */
void fd_fill_standard(void);

int fd_write_all(int fd, struct slice bytes);
/* Appends up to the end of the file. Fails with EFBIG past `limit` bytes. */
int fd_read_all(int fd, size_t limit, struct buffer *out);
/* Appends what one read gives, at most `limit` bytes, and returns as read() does. */
ssize_t fd_read_some(int fd, size_t limit, struct buffer *out);
/* Appends exactly `size` bytes from that place. Fails with ENODATA if the file ends first. */
int fd_read_at(int fd, off_t offset, size_t size, struct buffer *out);
/* Appends the whole file, wherever the descriptor stands. Fails with EFBIG past `limit` bytes. */
int fd_read_from_start(int fd, size_t limit, struct buffer *out);

/* Stands in for the file system, for the next two functions and paths that start at AT_FDCWD. */
struct file_proxy {
    int (*read)(struct file_proxy *proxy, const char *path, size_t limit, struct buffer *out,
                struct error *err);
    char *(*real_path)(struct file_proxy *proxy, const char *path);
};

int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out, struct error *err);
/* As realpath(). The caller frees the path. */
char *file_real_path(const char *path);
/* This thread uses `proxy` until the next call. NULL stands for none. */
void file_use_proxy(struct file_proxy *proxy);
int file_read_directly(int dir_fd, const char *path, size_t limit, struct buffer *out,
                       struct error *err);
/* Gives the descriptor of a copy in memory, for a library that wants a path: /proc/self/fd/N. */
int file_copy_to_memory(const char *path, size_t limit, struct error *err);

/* Fails if the path exists. The mode is exact, whatever the umask. */
int file_create(int dir_fd, const char *path, mode_t mode, struct slice bytes, struct error *err);
/* Writes to a file that exists, such as one in /proc. */
int file_overwrite(int dir_fd, const char *path, const char *text);

/* Opens the folder `name`, which must not be a link. */
int folder_open(int dir_fd, const char *name);
/* Opens a relative path as a folder, a component at a time. Follows neither links nor "..".
 * Makes what is missing if `create` is set. */
int folder_open_beneath(int dir_fd, const char *path, bool create);
/* As `mkdir -p`, so it follows links. A file in the folder's place shows only once that is opened.
 */
int folder_make(const char *path, mode_t mode);
/* $TMPDIR, or else /var/tmp, which unlike /tmp is seldom in memory. */
const char *folder_temporary(void);
/* The names in a folder, in byte order. */
int folder_list(int dir_fd, struct strings *ret_names);
/* Removes a file or a whole tree, without following links. What is absent is no error. */
int folder_remove(int dir_fd, const char *name);
