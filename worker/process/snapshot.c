/* An entry is its kind's letter, its name, a NUL, the size of its content as a size_t, the content,
 * and a NUL. */
#include "worker/process/snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

void snapshot_add(struct snapshot_writer *writer, enum snapshot_kind kind, const char *name,
                  struct slice content)
{
    AUTO_BUFFER struct buffer head = { 0 };
    buffer_add_char(&head, (char)kind);
    buffer_add(&head, name, strlen(name) + 1);
    buffer_add(&head, &content.size, sizeof content.size);
    if (writer->failure == 0 && (fd_write_all(writer->fd, buffer_slice(&head)) < 0 ||
                                 fd_write_all(writer->fd, content) < 0 ||
                                 fd_write_all(writer->fd, (struct slice){ "", 1 }) < 0))
        writer->failure = errno;
}

/* A pipe was read to its end at the start, and would now pass for an empty file, or block. */
static int record_file(struct file_proxy *proxy, const char *path, size_t limit, struct buffer *out,
                       struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, ERR_USAGE, "%s is not a regular file, so it cannot be read again",
                         path);
    size_t start = out->size;
    if (file_read_directly(AT_FDCWD, path, limit, out, err) < 0)
        return -1;
    snapshot_add(CONTAINER_OF(proxy, struct snapshot_writer, proxy), SNAPSHOT_FILE, path,
                 slice_from(buffer_slice(out), start));
    return 0;
}

static char *record_real_path(struct file_proxy *proxy, const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        snapshot_add(CONTAINER_OF(proxy, struct snapshot_writer, proxy), SNAPSHOT_REAL_PATH, path,
                     slice_of(real));
    return real;
}

void snapshot_record_files(struct snapshot_writer *writer)
{
    writer->proxy = (struct file_proxy){ record_file, record_real_path };
    file_use_proxy(&writer->proxy);
}

/* Moves `rest` past the entry that it starts with. False if that entry is cut short. */
static bool take_entry(struct snapshot *snapshot, struct slice *rest)
{
    struct slice key = { rest->data, strnlen(rest->data, rest->size) };
    struct slice content = { 0 };
    size_t head_size = key.size + 1 + sizeof content.size;
    if (head_size >= rest->size)
        return false;
    memcpy(&content.size, rest->data + key.size + 1, sizeof content.size);
    content.data = rest->data + head_size;
    if (content.size >= rest->size - head_size || content.data[content.size] != '\0')
        return false;
    if (!map_get(&snapshot->entries, key))
        map_put(&snapshot->entries, key, memory_copy(&content, sizeof content));
    *rest = slice_from(*rest, head_size + content.size + 1);
    return true;
}

int snapshot_open(int fd, struct snapshot *snapshot, struct error *err)
{
    struct stat status;
    void *bytes = fstat(fd, &status) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return error_errno(err, ERR_SYSTEM, "map the copy of the config");
    snapshot->bytes = (struct slice){ bytes, (size_t)status.st_size };
    for (struct slice rest = snapshot->bytes; rest.size > 0;)
        if (!take_entry(snapshot, &rest))
            return error_set(err, ERR_SYSTEM, "the copy of the config is cut short; try again");
    return 0;
}

void snapshot_done(struct snapshot *snapshot)
{
    if (snapshot->bytes.data)
        munmap((void *)snapshot->bytes.data, snapshot->bytes.size);
    map_clear(&snapshot->entries, free);
    *snapshot = (struct snapshot){ 0 };
}

struct slice snapshot_get(const struct snapshot *snapshot, enum snapshot_kind kind,
                          const char *name)
{
    AUTO_FREE char *key = string_format("%c%s", kind, name);
    const struct slice *content = map_get(&snapshot->entries, slice_of(key));
    return content ? *content : (struct slice){ 0 };
}

static int replay_file(struct file_proxy *proxy, const char *path, size_t limit, struct buffer *out,
                       struct error *err)
{
    struct slice content =
        snapshot_get(CONTAINER_OF(proxy, struct snapshot, proxy), SNAPSHOT_FILE, path);
    if (!content.data)
        return file_read_directly(AT_FDCWD, path, limit, out, err);
    buffer_add_slice(out, content);
    return 0;
}

static char *replay_real_path(struct file_proxy *proxy, const char *path)
{
    struct slice real =
        snapshot_get(CONTAINER_OF(proxy, struct snapshot, proxy), SNAPSHOT_REAL_PATH, path);
    return real.data ? string_copy(real.data) : realpath(path, NULL);
}

void snapshot_replay_files(struct snapshot *snapshot)
{
    snapshot->proxy = (struct file_proxy){ replay_file, replay_real_path };
    file_use_proxy(&snapshot->proxy);
}
