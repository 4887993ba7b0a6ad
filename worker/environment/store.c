#include "worker/environment/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/files/tree.h"
#include "worker/core/fault.h"
#include "worker/sandbox/scratch.h"

#define BLOCK_BYTES (4 * KIB)

int store_open(const char *state_dir, struct store *store, struct error *err)
{
    AUTO_FREE char *fallback = string_format("/var/tmp/runfleet-%u", geteuid());
    const char *path = state_dir ? state_dir : fallback;
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return error_errno(err, ERR_USAGE, "create the --state-dir %s", path);

    /* In /var/tmp anybody may have got there first. */
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_CLOSE int fd = real ? folder_open(AT_FDCWD, state_dir ? real : path) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(err, ERR_USAGE, "open the --state-dir %s", path);
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return error_set(err, ERR_USAGE,
                         "the --state-dir %s must belong to the user who starts the worker, and "
                         "nobody else may write to it; choose another",
                         path);

    struct scratch scratch;
    if (scratch_make(fd, 0700, folder_remove, &scratch) < 0)
        return error_errno(err, ERR_SYSTEM, "create a folder in %s", path);
    *store = (struct store){ path_join(real, scratch.name), scratch.fd };
    return 0;
}

void store_done(struct store *store)
{
    if (store->path)
        fd_close(&store->fd);
    free(TAKE(store->path));
}

/* Not O_TMPFILE, which some file systems lack. */
int store_new_file(const struct store *store)
{
    struct token name = token_new();
    AUTO_CLOSE int fd = openat(store->fd, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || unlinkat(store->fd, name.text, 0) < 0 ? -1 : fd_take(&fd);
}

/* Only a write reveals a quota or a broken disk. Some file systems report no size at all. */
int store_check(const struct store *store, struct error *err)
{
    static const char block[BLOCK_BYTES];
    struct statvfs room;
    if (fstatvfs(store->fd, &room) == 0 && room.f_blocks > 0 &&
        room.f_bavail * room.f_frsize < STORE_ROOM_LEAST) {
        error_record(err, ERR_SYSTEM, ENOSPC, "write to %s", store->path);
        return -1;
    }
    AUTO_CLOSE int fd = store_new_file(store);
    if (fd < 0 || fd_write_all(fd, (struct slice){ block, sizeof block }) < 0)
        return error_errno(err, ERR_SYSTEM, "write to %s", store->path);
    return 0;
}

void store_explain_failure(const struct store *store, size_t bytes, struct error *err)
{
    struct statvfs disk;
    if (!fault_is_full_disk(err) || fstatvfs(store->fd, &disk) < 0 || disk.f_blocks == 0)
        return;
    size_t reserved_blocks = disk.f_bfree - disk.f_bavail;
    size_t capacity = (disk.f_blocks - reserved_blocks) * disk.f_frsize;
    if (bytes <= capacity)
        return;
    error_record(err, ERR_STAGING_FAILED, 0,
                 "the files take %zu MB, and the whole disk of the worker's --state-dir has %zu "
                 "MB; send less, or give the workers a larger one",
                 (bytes + MIB - 1) / MIB, capacity / MIB);
    err->number = EFBIG;
}

static int fill(const struct store *store, const char *name, const struct tree *tree,
                struct error *err)
{
    AUTO_CLOSE int fd = folder_open_beneath(store->fd, name, true);
    if (fd < 0 || fchmod(fd, 0755) < 0)
        return error_errno(err, ERR_SYSTEM, "create a folder");
    return tree_write_folder(tree, fd, err);
}

int store_unpack(const struct store *store, struct slice pack, struct unpacked_tree *ret_tree,
                 struct error *err)
{
    AUTO_TREE struct tree tree = { 0 };
    if (tree_unpack(&tree, pack, err) < 0)
        return -1;
    struct token name = token_new();
    size_t bytes = tree.bytes + tree.entries.count * BLOCK_BYTES;
    if (fill(store, name.text, &tree, err) < 0) {
        folder_remove(store->fd, name.text);
        error_prefix(err, ERR_SYSTEM, "in %s", store->path);
        store_explain_failure(store, bytes, err);
        return -1;
    }
    *ret_tree = (struct unpacked_tree){ name, bytes };
    return 0;
}

int store_add(const struct store *store, const struct digest *digest, struct slice pack,
              struct error *err)
{
    struct unpacked_tree unpacked;
    if (faccessat(store->fd, digest->text, F_OK, 0) == 0)
        return 0;
    if (store_unpack(store, pack, &unpacked, err) < 0)
        return -1;
    if (renameat(store->fd, unpacked.name.text, store->fd, digest->text) < 0)
        return error_errno(err, ERR_SYSTEM, "rename a folder in %s", store->path);
    return 0;
}
