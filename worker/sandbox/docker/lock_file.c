#include "worker/sandbox/docker/lock_file.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/crypto/digest.h"

#define PAUSE_MS 20
#define ENGINES_BYTES_MAX (64 * KIB)

/* Each lock is one byte. */
enum {
    VOLUMES,
    TURNSTILE,
    FIRST_PLACE,
    FIRST_NAME = 1 << 20
};

int lock_file_open(void)
{
    return memfd_create("runfleet-locks", MFD_CLOEXEC);
}

static bool set_lock(int fd, short type, off_t start, off_t count)
{
    const struct flock lock = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = count
    };
    return fcntl(fd, F_SETLK, &lock) == 0;
}

static int take_one_of(int fd, off_t first, off_t count, struct worker_link *worker,
                       struct error *err)
{
    do {
        for (off_t i = 0; i < count; i++)
            if (set_lock(fd, F_WRLCK, first + i, 1))
                return 0;
    } while (worker_link_pause(worker, PAUSE_MS, err) == 0);
    return -1;
}

int lock_file_take_name(int locks_fd, const char *name, struct worker_link *worker,
                        struct error *err)
{
    struct digest digest = digest_of(slice_of(name));
    digest.text[12] = '\0';
    return take_one_of(locks_fd, FIRST_NAME + strtoll(digest.text, NULL, 16), 1, worker, err);
}

/* Without the turnstile, a slot that gives a place up would take it again before any other looks.
 */
int lock_file_take_place(int locks_fd, int64_t places, struct worker_link *worker,
                         struct error *err)
{
    if (take_one_of(locks_fd, TURNSTILE, 1, worker, err) < 0)
        return -1;
    int status = take_one_of(locks_fd, FIRST_PLACE, places, worker, err);
    set_lock(locks_fd, F_UNLCK, TURNSTILE, 1);
    return status;
}

void lock_file_release_place(int locks_fd)
{
    set_lock(locks_fd, F_UNLCK, FIRST_PLACE, FIRST_NAME - FIRST_PLACE);
}

int lock_file_take_volumes(int locks_fd, struct worker_link *worker, struct error *err)
{
    return take_one_of(locks_fd, VOLUMES, 1, worker, err);
}

void lock_file_release_volumes(int locks_fd)
{
    set_lock(locks_fd, F_UNLCK, VOLUMES, 1);
}

void lock_file_release_all(int locks_fd)
{
    set_lock(locks_fd, F_UNLCK, 0, 0);
}

void lock_file_list_engines(int locks_fd, struct strings *urls)
{
    AUTO_BUFFER struct buffer text = { 0 };
    ssize_t size = pread(locks_fd, buffer_reserve(&text, ENGINES_BYTES_MAX), ENGINES_BYTES_MAX, 0);
    buffer_commit(&text, size > 0 ? (size_t)size : 0);
    strings_add_split(urls, buffer_text(&text), '\n');
}

void lock_file_note_engine(int locks_fd, const char *url)
{
    AUTO_STRINGS struct strings urls = { 0 };
    lock_file_list_engines(locks_fd, &urls);
    AUTO_FREE char *line = string_format("%s\n", url);
    if (!strings_contain(&urls, url) && fd_write_all(locks_fd, slice_of(line)) < 0)
        log_warning("cannot note to clean up at %s: %m", url);
}
