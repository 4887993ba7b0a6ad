/* Step 7: whether the paths that the script names are there, and stay inside the checkout. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producer/repository/config/config.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define LINKS_MAX 40 /* As many as the kernel follows. */

/* What a path is named for. */
struct role {
    bool may_be_root;
    int (*look)(const char *path, struct stat *ret_status);
    mode_t type; /* 0 for any. */
    const char *escapes_code;
    const char *missing_code;
    const char *missing_message;
};

static const struct role entry = {
    .look = lstat,
    .type = S_IFREG,
    .escapes_code = "script_path_escapes_checkout",
    .missing_code = "script_not_a_file",
    .missing_message = "the commit has no regular file there; commit the script, and name it "
                       "rather than a link to it",
};

static const struct role working_directory = {
    .may_be_root = true,
    .look = stat,
    .type = S_IFDIR,
    .escapes_code = "workdir_escapes_checkout",
    .missing_code = "workdir_not_a_directory",
    .missing_message = "the commit has no folder there; correct the path, or commit a file in it",
};

static const struct role smoke_file = {
    .look = stat,
    .escapes_code = "smoke_path_escapes_checkout",
    .missing_code = "smoke_file_missing",
    .missing_message = "the commit has nothing there; correct the path, or commit the file",
};

/* Where `path` leads from the resolved `folder`. Unlike realpath(), this carries on past what does
 * not exist, so that a verdict never tells what lies outside the checkout. It leaves
 * `links_left` negative if it had to give up. */
static char *resolve(const char *folder, const char *path, int *links_left)
{
    char *place = string_copy(path[0] == '/' ? "/" : folder);
    while (*(path += strspn(path, "/"))) {
        AUTO_FREE char *name = memory_copy(path, strcspn(path, "/"));
        AUTO_FREE char *parent = place;
        path += strlen(name);
        place = text_equal(name, "..") ? path_parent(parent) : path_join(parent, name);

        /* The kernel could still follow a link here, by a shorter name, but we cannot read it. */
        if (strlen(place) >= PATH_MAX)
            *links_left = -1;
        char target[PATH_MAX] = { 0 };
        if (readlink(place, target, sizeof target - 1) > 0 && (*links_left)-- > 0) {
            free(place);
            place = resolve(parent, target, links_left);
        }
    }
    return place;
}

static int check_path(const struct repository_config *config, const char *root, const char *field,
                      const struct role *role, struct problems *problems)
{
    int links_left = LINKS_MAX;
    AUTO_FREE char *path = repository_path(config, field);
    AUTO_FREE char *place = resolve(root, path, &links_left);
    const char *inside = path_within(place, root);
    if (!inside || (*inside == '\0' && !role->may_be_root))
        return repository_refuse(config, problems, field, role->escapes_code,
                                 "this leads %s the checkout; name something inside it",
                                 inside ? "to the root of" : "through a link out of");

    AUTO_FREE char *named = path_join(root, path);
    struct stat status;
    if (links_left < 0 || role->look(named, &status) < 0 ||
        (role->type && (status.st_mode & S_IFMT) != role->type))
        return repository_refuse(config, problems, field, role->missing_code, "%s",
                                 role->missing_message);
    return 0;
}

int repository_check_checkout(const struct repository_config *config, const char *checkout,
                              struct problems *problems)
{
    AUTO_FREE char *root = realpath(checkout, NULL);
    if (!root)
        return repository_refuse(config, problems, "/entry", entry.missing_code,
                                 "cannot open the checkout %s: %s; check it out again", checkout,
                                 strerrordesc_np(errno));

    size_t before = problems_total(problems);
    check_path(config, root, "/entry", &entry, problems);
    check_path(config, root, "/working_directory", &working_directory, problems);
    for (size_t i = 0; i < json_count(json_at(config->script, "/smoke/files_exist")); i++) {
        AUTO_FREE char *field = string_format("/smoke/files_exist/%zu", i);
        check_path(config, root, field, &smoke_file, problems);
    }
    return problems_total(problems) == before ? 0 : -1;
}
