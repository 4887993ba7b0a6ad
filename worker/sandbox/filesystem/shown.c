#include "worker/sandbox/filesystem/shown.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/mount.h"

#define SHOWN_PATHS_MAX 64

static const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32",
};

/* Packages generate these from /usr or install into them, and their programs do not work without
 * them. */
static const char *const generated_folders[] = {
    "/var/cache/fontconfig", "/var/lib/aspell",      "/var/lib/ca-certificates", "/var/lib/gems",
    "/var/lib/ghc",          "/var/lib/ghostscript", "/var/lib/libreoffice",     "/var/lib/texmf",
};

static bool is_in_system_folder(const char *path)
{
    for (size_t i = 0; i < ARRAY_LENGTH(system_folders); i++)
        if (path_within(path, system_folders[i]))
            return true;
    return false;
}

bool shown_includes(const struct strings *shown, const char *real_path)
{
    for (size_t i = 0; i < shown->count; i++)
        if (path_within(real_path, shown->items[i]))
            return true;
    return is_in_system_folder(real_path);
}

/* Whether the sandbox has nothing of its own in that place. */
static bool is_free_place(const char *path)
{
    struct error ignored;
    return mount_check_target(path, &ignored) == 0 && !path_within(path, "/tmp") &&
           !path_within(path, WORKSPACE_PATH);
}

static bool overlap(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

static int check_given(const char *path, const char *state_path, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || stat(real, &status) < 0)
        return error_errno(err, ERR_USAGE, "find --show-path %s", path);
    if (!(status.st_mode & S_IROTH))
        return error_set(err, ERR_USAGE,
                         "--show-path %s: runs see only what every user may read; change its mode, "
                         "or give it to the runs that need it as a secret",
                         path);
    if (state_path && overlap(real, state_path))
        return error_set(err, ERR_USAGE,
                         "--show-path %s would show every tenant's files in --state-dir; name a "
                         "narrower path",
                         path);
    if (text_equal(path, "/etc") || !(path_within(path, "/etc") || is_free_place(path)))
        return error_set(
            err, ERR_USAGE,
            "--show-path %s: the sandbox has its own; name a file or a folder in /etc, "
            "or one elsewhere, such as /opt",
            path);
    return 0;
}

int shown_find(const struct strings *given, const char *state_path, struct strings *shown,
               struct error *err)
{
    if (given->count > SHOWN_PATHS_MAX)
        return error_set(err, ERR_USAGE, "--show-path takes %d paths at most; name their folder",
                         SHOWN_PATHS_MAX);
    for (size_t i = 0; i < ARRAY_LENGTH(generated_folders); i++)
        if (access(generated_folders[i], R_OK | X_OK) == 0)
            strings_add(shown, generated_folders[i]);
    for (size_t i = 0; i < given->count; i++) {
        AUTO_FREE char *path = path_normalise(given->items[i]);
        if (!path || path[0] != '/')
            return error_set(err, ERR_USAGE, "--show-path %s must be absolute, without \"..\"",
                             given->items[i]);
        if (is_in_system_folder(path))
            continue;
        if (check_given(path, state_path, err) < 0)
            return -1;
        strings_add(shown, path);
    }
    strings_sort(shown); /* A folder is then mounted before what lies in it. */
    return 0;
}

/* Only what looks like an installation is shown: the prefix of ~/bin/python is a home folder. */
static bool is_installation(const char *prefix)
{
    AUTO_FREE char *pattern = string_format("%s/{lib/python*,pyvenv.cfg}", prefix);
    glob_t found;
    bool any = glob(pattern, GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    return any && !text_equal(prefix, "/");
}

static int add_prefix(const char *program, struct strings *prefixes, struct error *err)
{
    AUTO_FREE char *prefix = mount_python_prefix(program);
    if (!prefix || strings_contain(prefixes, prefix))
        return 0;
    if (!is_installation(prefix) || !is_free_place(prefix))
        return error_set(err, ERR_USAGE,
                         "--python: %s cannot be shown in the sandbox; name the interpreter in the "
                         "bin folder of an installation or a virtual environment, outside /tmp",
                         prefix);
    strings_add(prefixes, prefix);
    return 0;
}

int shown_find_python(const char *python, struct strings *prefixes, struct error *err)
{
    AUTO_FREE char *real = realpath(python, NULL);
    if (add_prefix(python, prefixes, err) < 0)
        return -1;
    return real ? add_prefix(real, prefixes, err) : 0;
}
