#include "worker/sandbox/filesystem/local.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "shared/record/mount.h"
#include "worker/sandbox/filesystem/git_config.h"

static int make_own(const char *path, const struct identity *identity)
{
    if (mkdir(path, 0700) < 0)
        return -1;
    return identity->is_own ? chown(path, identity->uid, identity->gid) : 0;
}

/* The run's temporary folder is also its HOME, where Git looks for its configuration. */
static int make_home(const char *path, const struct identity *identity, struct error *err)
{
    AUTO_FREE char *config = path_join(path, ".gitconfig");
    return make_own(path, identity) < 0
               ? -1
               : file_create(AT_FDCWD, config, 0644, slice_of(GIT_CONFIG_TEXT), err);
}

int local_folders_open(const struct scratch *base, const struct identity *identity,
                       struct local_folders *folders, struct error *err)
{
    folders->top = string_format(LOCAL_PARENT "/%s/%s", base->name, token_new().text);
    folders->workspace = path_join(folders->top, "workspace");
    folders->temporary = path_join(folders->top, "tmp");
    if (mkdir(folders->top, 0711) < 0 || make_own(folders->workspace, identity) < 0 ||
        make_home(folders->temporary, identity, err) < 0)
        return error_unavailable(err, "give the run its folders in %s", folders->top);
    return 0;
}

void local_folders_close(struct local_folders *folders)
{
    if (folders->top && folder_remove(AT_FDCWD, folders->top) < 0)
        log_warning("cannot remove what a run left in %s: %m", folders->top);
    free(TAKE(folders->top));
    free(TAKE(folders->workspace));
    free(TAKE(folders->temporary));
}

/* Looks at what follows the first `kept` bytes. */
static void replace_start(char **text, size_t kept, const char *from, const char *to)
{
    const char *rest = text_after(*text + kept, from);
    if (!rest || (*rest && *rest != '/'))
        return;
    char *replaced = string_format("%.*s%s%s", (int)kept, *text, to, rest);
    free(*text);
    *text = replaced;
}

/* Any other path in /tmp means the host's, so only the places that a plan itself uses move. */
void local_relocate(const struct local_folders *folders, struct step_spec *step)
{
    if (step->kind == STEP_STAGE)
        replace_start(&step->directory, 0, TEMPORARY_PATH, folders->temporary);
    replace_start(&step->directory, 0, WORKSPACE_PATH, folders->workspace);
    for (size_t i = 0; i < step->texts.count; i += 2)
        replace_start(&step->texts.items[i], 0, TEMPORARY_PATH, folders->temporary);

    for (size_t i = 0; i < step->argv.count; i++) {
        char **argument = &step->argv.items[i];
        if (text_after(*argument, TEMPORARY_PATH "/runfleet-native.") ||
            text_after(*argument, TEMPORARY_PATH "/runfleet-resident.") ||
            text_after(*argument, TEMPORARY_PATH "/runfleet-code."))
            replace_start(argument, 0, TEMPORARY_PATH, folders->temporary);
        replace_start(argument, 0, WORKSPACE_PATH, folders->workspace);
    }
    for (size_t i = 0; i < step->environment.count; i++) {
        char **entry = &step->environment.items[i];
        const char *sign = strchr(*entry, '=');
        size_t kept = sign ? (size_t)(sign - *entry) + 1 : 0;
        if (text_equal(*entry, "HOME=" TEMPORARY_PATH) ||
            text_equal(*entry, "TMPDIR=" TEMPORARY_PATH))
            replace_start(entry, kept, TEMPORARY_PATH, folders->temporary);
        replace_start(entry, kept, WORKSPACE_PATH, folders->workspace);
    }
}
