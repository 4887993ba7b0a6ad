#include "producer/options/resume_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define HEADING "runfleet-batch-1 "
#define NEW_NAME_DIGITS 20

static char *find_folder(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (state && *state == '/')
        return path_join(state, "runfleet/batches");
    return home && *home == '/' ? path_join(home, ".local/state/runfleet/batches") : NULL;
}

static struct digest identify(const struct settings *settings, const struct digest *requests)
{
    AUTO_STRINGS struct strings where = { 0 };
    settings_add_flags(settings, SETTING_BROKERS, &where);
    settings_add_flags(settings, SETTING_FLEET, &where);
    settings_add_flags(settings, SETTING_TOPIC, &where);
    strings_add(&where, requests->text);
    AUTO_FREE char *text = strings_join(&where, "\n");
    return digest_of(slice_of(text));
}

/* One that is locked belongs to a command that is still at work. */
static void take_file(const char *name, struct bookmark *bookmark)
{
    AUTO_FREE char *folder = find_folder();
    if (!folder || folder_make(folder, 0700) < 0)
        return;
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct stat status;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0 ||
        status.st_nlink == 0)
        return;
    bookmark->path = TAKE(path);
    bookmark->fd = fd_take(&fd);
}

int bookmark_open(const struct settings *settings, const struct digest *requests,
                  struct bookmark *bookmark, struct error *err)
{
    const char *given = settings_text(settings, SETTING_BATCH);
    if (given && (text_is_blank(given) || strlen(given) > BATCH_NAME_BYTES_MAX))
        return error_set(err, ERR_USAGE, "--batch takes a name of 1 to %d bytes",
                         BATCH_NAME_BYTES_MAX);
    if (!settings_switch(settings, SETTING_DRY_RUN))
        take_file(identify(settings, requests).text, bookmark);

    AUTO_BUFFER struct buffer kept = { 0 };
    if (bookmark->path)
        fd_read_all(bookmark->fd, sizeof HEADING + BATCH_NAME_BYTES_MAX, &kept);
    const char *earlier = text_after(buffer_text(&kept), HEADING);
    bookmark->is_resumed = !given && earlier && *earlier;
    bookmark->batch = given || bookmark->is_resumed
                          ? string_copy(given ? given : earlier)
                          : memory_copy(token_new().text, NEW_NAME_DIGITS);
    return 0;
}

void bookmark_keep(struct bookmark *bookmark)
{
    if (!bookmark->path || bookmark->is_resumed)
        return;
    AUTO_FREE char *text = string_format(HEADING "%s", bookmark->batch);
    if (ftruncate(bookmark->fd, 0) < 0 || lseek(bookmark->fd, 0, SEEK_SET) < 0 ||
        fd_write_all(bookmark->fd, slice_of(text)) < 0)
        bookmark_forget(bookmark);
}

void bookmark_forget(struct bookmark *bookmark)
{
    if (!bookmark->path)
        return;
    unlink(bookmark->path);
    fd_close(&bookmark->fd);
    free(TAKE(bookmark->path));
}

void bookmark_done(struct bookmark *bookmark)
{
    struct stat status;
    if (bookmark->path && fstat(bookmark->fd, &status) == 0 && status.st_size == 0)
        bookmark_forget(bookmark);
    if (bookmark->path)
        fd_close(&bookmark->fd);
    free(bookmark->path);
    free(bookmark->batch);
}
