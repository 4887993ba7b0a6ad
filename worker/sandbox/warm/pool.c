#include "worker/sandbox/warm/pool.h"

#include <fts.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "worker/sandbox/embedded.h"

#define PREFIX_NAMES_MAX 500000

EMBED_BUILT(warm_plugin, "warm-plugin.so")

static bool is_roots_alone(const struct stat *status)
{
    return status->st_uid == 0 &&
           (S_ISLNK(status->st_mode) || !(status->st_mode & (S_IWGRP | S_IWOTH)));
}

static int distrust(const char *path, struct error *err)
{
    return error_set(err, ERR_USAGE,
                     "others than root may be able to change %.300s, and a warm interpreter would "
                     "run that with privilege; let root alone write to the installation of "
                     "--python, or set --warm-python 0",
                     path);
}

/* In a sticky folder, others cannot replace what is root's. */
static int check_above(const char *path, struct error *err)
{
    AUTO_FREE char *folder = string_copy(path);
    while (!text_equal(folder, "/")) {
        AUTO_FREE char *inner = folder;
        folder = path_parent(inner);
        struct stat status;
        if (stat(folder, &status) < 0 ||
            !(is_roots_alone(&status) || (status.st_uid == 0 && (status.st_mode & S_ISVTX))))
            return distrust(folder, err);
    }
    return 0;
}

static int check_beneath(char *path, struct error *err)
{
    FTS *walk =
        memory_checked(fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL));
    int status = 0;
    size_t count = 0;
    for (const FTSENT *entry; status == 0 && (entry = fts_read(walk));) {
        if (entry->fts_errno != 0 || !is_roots_alone(entry->fts_statp))
            status = distrust(entry->fts_path, err);
        else if (++count > PREFIX_NAMES_MAX)
            status = error_set(err, ERR_USAGE,
                               "%.300s holds too many files to check who can change them; name a "
                               "smaller installation with --python, or set --warm-python 0",
                               path);
    }
    fts_close(walk);
    return status;
}

int warm_pool_open(struct warm_pool *pool, int64_t seats, const char *python,
                   const struct strings *prefixes, struct error *err)
{
    if (seats == 0)
        return 0;
    for (size_t i = 0; geteuid() == 0 && i < prefixes->count; i++)
        if (check_above(prefixes->items[i], err) < 0 || check_beneath(prefixes->items[i], err) < 0)
            return -1;

    AUTO_CLOSE int plugin_fd = embedded_open("runfleet-warm", warm_plugin(), false);
    AUTO_CLOSE int seats_fd = memfd_create("runfleet-seats", MFD_CLOEXEC);
    if (plugin_fd < 0 || seats_fd < 0)
        return error_errno(err, ERR_SYSTEM, "make a file in memory");
    *pool = (struct warm_pool){ seats, python, prefixes, fd_take(&plugin_fd), fd_take(&seats_fd) };
    return 0;
}

void warm_pool_done(struct warm_pool *pool)
{
    if (pool->seats == 0)
        return;
    fd_close(&pool->plugin_fd);
    fd_close(&pool->seats_fd);
    pool->seats = 0;
}

/* A seat is a lock on a byte. This kind belongs to a process, and its children do not get it. */
bool warm_pool_take_seat(const struct warm_pool *pool)
{
    for (int64_t seat = 0; seat < pool->seats; seat++) {
        struct flock lock = { .l_type = F_WRLCK, .l_start = seat, .l_len = 1 };
        if (fcntl(pool->seats_fd, F_SETLK, &lock) == 0)
            return true;
    }
    return false;
}

void warm_pool_leave_seat(const struct warm_pool *pool)
{
    fcntl(pool->seats_fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK });
}
