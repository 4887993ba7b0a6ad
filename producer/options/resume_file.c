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

/* A file that is locked belongs to a command that is still at work. */
static void take_file(const char *name, struct resume_file *resume)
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
    resume->path = TAKE(path);
    resume->fd = fd_take(&fd);
}

int resume_file_open(const struct settings *settings, const struct digest *requests,
                     struct resume_file *resume, struct error *err)
{
    const char *given = settings_text(settings, SETTING_BATCH);
    if (given && (text_is_blank(given) || strlen(given) > BATCH_NAME_BYTES_MAX))
        return error_set(err, ERR_USAGE, "--batch takes a name of 1 to %d bytes",
                         BATCH_NAME_BYTES_MAX);
    if (!settings_switch(settings, SETTING_DRY_RUN))
        take_file(identify(settings, requests).text, resume);

    AUTO_BUFFER struct buffer kept = { 0 };
    if (resume->path)
        fd_read_all(resume->fd, sizeof HEADING + BATCH_NAME_BYTES_MAX, &kept);
    const char *earlier = text_after(buffer_text(&kept), HEADING);
    resume->is_resumed = !given && earlier && *earlier;
    resume->batch = given || resume->is_resumed ? string_copy(given ? given : earlier)
                                                : memory_copy(token_new().text, NEW_NAME_DIGITS);
    return 0;
}

void resume_file_keep(struct resume_file *resume)
{
    if (!resume->path || resume->is_resumed)
        return;
    AUTO_FREE char *text = string_format(HEADING "%s", resume->batch);
    if (ftruncate(resume->fd, 0) < 0 || lseek(resume->fd, 0, SEEK_SET) < 0 ||
        fd_write_all(resume->fd, slice_of(text)) < 0)
        resume_file_forget(resume);
}

void resume_file_forget(struct resume_file *resume)
{
    if (!resume->path)
        return;
    unlink(resume->path);
    fd_close(&resume->fd);
    free(TAKE(resume->path));
}

void resume_file_done(struct resume_file *resume)
{
    struct stat status;
    if (resume->path && fstat(resume->fd, &status) == 0 && status.st_size == 0)
        resume_file_forget(resume);
    if (resume->path)
        fd_close(&resume->fd);
    free(resume->path);
    free(resume->batch);
}
