#include "producer/repository/git.h"

#include <stdlib.h>
#include <string.h>

#include "producer/repository/child.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

/* What it takes to log in. All else, such as a hook's GIT_DIR, would steer git elsewhere. */
#define INHERITED                                                                                  \
    "PATH HOME XDG_CONFIG_HOME SSH_AUTH_SOCK GIT_SSH_COMMAND GIT_ASKPASS GIT_SSL_CAINFO "          \
    "http_proxy https_proxy no_proxy HTTPS_PROXY NO_PROXY"
/* These overrule the repository's own attributes, by which an archive could differ from it. */
#define ATTRIBUTES                                                                                 \
    "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding\n"
#define ID_DIGITS 12
#define LFS_POINTER_START "version https://git-lfs.github.com/spec/v1\n"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static int git(const struct git_source *source, const char *const *words, struct buffer *ret_output,
               struct error *err)
{
    AUTO_STRINGS struct strings argv = { 0 };
    AUTO_STRINGS struct strings environment = { 0 };
    strings_add_split(&argv, "git -c core.hooksPath=/dev/null -c gc.auto=0 -c maintenance.auto=0",
                      ' ');
    for (; *words; words++)
        strings_add(&argv, *words);
    child_inherit(&environment, INHERITED);
    strings_set_variable(&environment, "GIT_DIR", source->scratch);
    strings_add(&environment, "GIT_ALLOW_PROTOCOL=file:git:http:https:ssh");
    const struct child child = { &argv, &environment, .output_limit = 2 * PACK_BYTES_MAX };
    return child_run(&child, ret_output, err);
}

static int prepare(const struct git_source *source, struct error *err)
{
    if (git(source, WORDS("init", "--quiet", "--bare", "--template="), NULL, err) < 0)
        return -1;
    AUTO_CLOSE int top = folder_open(AT_FDCWD, source->scratch);
    AUTO_CLOSE int info = folder_open_beneath(top, "info", true);
    return file_create(info, "attributes", 0644, slice_of(ATTRIBUTES), err);
}

/* Gives what the revision is called here, or NULL if the repository cannot be read. Only a name or
 * a whole id can be fetched alone, and some servers refuse even the id. */
static char *fetch_revision(const struct git_source *source, struct error *err)
{
    const char *location = source->location;
    const char *revision = source->revision;
    if (!strpbrk(revision, ":*+~^") &&
        git(source, WORDS("fetch", "--quiet", "--depth=1", "--no-tags", "--", location, revision),
            NULL, err) == 0)
        return string_copy("FETCH_HEAD");

    /* HEAD here is the scratch repository's, which may name another branch than theirs does. */
    const char *steps = text_after(revision, "HEAD");
    if (steps && strchr("~^", *steps) &&
        git(source, WORDS("fetch", "--quiet", "--", location, "HEAD"), NULL, err) == 0)
        return string_format("FETCH_HEAD%s", steps);
    if (git(source,
            WORDS("fetch", "--quiet", "--tags", "--", location, "+refs/heads/*:refs/remotes/*"),
            NULL, err) < 0)
        return NULL;
    return string_copy(revision);
}

static int fetch(const struct git_source *source, char **ret_commit, struct error *err)
{
    AUTO_FREE char *name = fetch_revision(source, err);
    if (!name)
        return error_wrap(err, ERR_SYSTEM, "cannot read the repository");
    AUTO_FREE char *wanted = string_format("%s^{commit}", name);
    AUTO_BUFFER struct buffer id = { 0 };
    if (git(source, WORDS("rev-parse", "--verify", "--end-of-options", wanted), &id, err) < 0)
        return error_set(err, ERR_SYSTEM,
                         "the repository has no commit \"%.100s\"; commit the files, and name a "
                         "branch, a tag or a commit's id with --commit",
                         source->revision);
    *ret_commit = memory_copy(id.data, strcspn(buffer_text(&id), "\n"));
    return 0;
}

/* A script would read such a pointer as if it were the file's content. */
static void remove_lfs_pointers(struct tree *tree, const char *folder)
{
    AUTO_FREE void **entries = map_values(&tree->entries);
    for (void **each = entries; *each; each++) {
        const struct tree_entry *entry = *each;
        if (!slice_starts_with(buffer_slice(&entry->content), LFS_POINTER_START) ||
            !strstr(buffer_text(&entry->content), "\noid sha256:"))
            continue;
        AUTO_FREE char *path = string_copy(entry->path);
        log_warning(
            "%s is left out, as its content lies in Git LFS; if the script needs it, commit "
            "the file itself",
            path_within(path, folder));
        tree_remove(tree, path);
    }
}

int git_read(const struct git_source *source, struct tree *tree, const char *folder,
             char **ret_commit, struct error *err)
{
    AUTO_FREE char *commit = NULL;
    AUTO_BUFFER struct buffer tar = { 0 };
    if (prepare(source, err) < 0 || fetch(source, &commit, err) < 0 ||
        git(source, WORDS("archive", "--format=tar", commit), &tar, err) < 0)
        return -1;
    if (tree_add_archive(tree, folder, buffer_slice(&tar), LINKS_LEAD_ANYWHERE, err) < 0)
        return error_wrap(err, ERR_MALFORMED, "the commit %s", commit);
    remove_lfs_pointers(tree, folder);
    *ret_commit = TAKE(commit);
    return 0;
}

int64_t git_repository_id(const char *location)
{
    AUTO_FREE char *real = realpath(location, NULL);
    const char *scheme_end = real ? NULL : strstr(location, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : real ? real : location;
    const char *user_end = memrchr(start, '@', strcspn(start, "/"));
    AUTO_FREE char *name = string_copy(user_end ? user_end + 1 : start);
    for (char *colon = name; (colon = strchr(colon, ':'));)
        *colon = '/';

    size_t size = strlen(name);
    while (size > 0 && name[size - 1] == '/')
        name[--size] = '\0';
    if (size > 4 && text_equal(name + size - 4, ".git"))
        size -= 4;
    struct digest digest = digest_of((struct slice){ name, size });
    digest.text[ID_DIGITS] = '\0';
    return strtoll(digest.text, NULL, 16);
}
