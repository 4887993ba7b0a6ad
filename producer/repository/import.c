#include "producer/repository/import.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "producer/repository/git.h"
#include "producer/repository/smoke.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/policy.h"
#include "shared/unit/content.h"

static bool holds(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

static bool is_git_folder(const char *path)
{
    return holds(path, ".git") || (holds(path, "HEAD") && holds(path, "objects"));
}

static bool is_config_file(const char *path)
{
    return text_equal(path_last(path), REPOSITORY_CONFIG_FILE);
}

bool import_is_meant(const struct settings *settings, const char *location)
{
    if (settings->given[SETTING_COMMIT] || is_config_file(location))
        return true;
    if (access(location, F_OK) < 0)
        return strchr(location, ':');
    return !unit_folder_has_manifest(location) &&
           (holds(location, REPOSITORY_CONFIG_FILE) || is_git_folder(location));
}

static int read_policy(const struct settings *settings, struct repository_policy *policy,
                       struct error *err)
{
    struct limits given;
    if (policy_read_ceilings(settings, &given, err) < 0)
        return -1;
    *policy = repository_default_policy;
    policy->allow_network = settings_list(settings, SETTING_ALLOW_NETWORK)->count > 0;
    if (given.amount[LIMIT_CPU_CORES] > 0)
        policy->max_cpu_cores = given.amount[LIMIT_CPU_CORES];
    int64_t *whole[LIMIT_COUNT] = {
        [LIMIT_MEMORY_MB] = &policy->max_memory_mb,
        [LIMIT_TIMEOUT_SECONDS] = &policy->max_timeout_seconds,
        [LIMIT_MAX_PROCESSES] = &policy->max_processes,
    };
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (whole[i] && given.amount[i] >= 1 && given.amount[i] < 0x1p53)
            *whole[i] = (int64_t)given.amount[i];
    return 0;
}

/* Gives NULL if there is a problem. A link in the file's place could lead to any of the user's. */
static struct repository_config *check(const char *checkout, const struct repository_policy *policy,
                                       struct problems *problems)
{
    AUTO_FREE char *path = path_join(checkout, REPOSITORY_CONFIG_FILE);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = { 0 };
    bool is_there =
        fd >= 0 && (fd_read_all(fd, REPOSITORY_CONFIG_BYTES_MAX, &text) == 0 || errno == EFBIG);

    AUTO(repository_config_free) struct repository_config *config = NULL;
    if (repository_config_read(is_there ? buffer_slice(&text) : slice_of(NULL), &config, problems) <
            0 ||
        repository_check_policy(config, policy, problems) < 0 ||
        repository_check_checkout(config, checkout, problems) < 0)
        return NULL;
    return TAKE(config);
}

int import_check(const struct settings *settings, const char *path, struct problems *problems,
                 struct error *err)
{
    AUTO_FREE char *checkout = is_config_file(path) ? path_parent(path) : string_copy(path);
    if (access(checkout, F_OK) < 0)
        return error_set(err, ERR_USAGE,
                         "only files on this machine can be validated; clone the repository, or "
                         "check a commit with `runfleet unit import`");
    struct repository_policy policy;
    if (read_policy(settings, &policy, err) < 0)
        return -1;
    repository_config_free(check(checkout, &policy, problems));
    return 0;
}

static struct json *manifest_of(const struct settings *settings,
                                const struct repository_config *config,
                                const struct repository_policy *policy,
                                const struct repository_source *source)
{
    struct json *manifest = repository_manifest(config, policy, source);
    if (settings->given[SETTING_UNIT_ID])
        json_put_string(manifest, "unit_id", settings_text(settings, SETTING_UNIT_ID));
    if (settings->given[SETTING_UNIT_VERSION])
        json_put_integer(manifest, "version", settings_integer(settings, SETTING_UNIT_VERSION));
    return manifest;
}

/* Of the checkout as a unit's folder gives it, which is without committed caches. */
static int digest_checkout(const char *unit_path, char **ret_digest, struct error *err)
{
    AUTO_TREE struct tree files = { 0 };
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, unit_path);
    if (fd < 0)
        return error_errno(err, ERR_SYSTEM, "open %s", unit_path);
    if (tree_read_sources(&files, fd, err) < 0)
        return -1;
    *ret_digest = content_checkout_digest(&files);
    return 0;
}

/* The unit's folder is scratch, so its problems are laid at what the user gave. */
static void read_unit(const char *unit_path, const char *location, struct unit_folder *folder,
                      struct problems *problems)
{
    size_t first = problems->count;
    unit_folder_read(unit_path, folder, problems);
    for (size_t i = first; i < problems->count; i++) {
        struct problem *problem = &problems->items[i];
        free(problem->file);
        problem->file = string_copy(text_equal(problem->pointer, "/unit_id") ? "--id" : location);
    }
}

static int check_network_is_granted(const struct settings *settings, const struct unit *unit,
                                    struct error *err)
{
    const char *id = unit->manifest->unit_id;
    const struct strings *patterns = settings_list(settings, SETTING_ALLOW_NETWORK);
    bool is_granted = !unit_wants_network(unit);
    for (size_t i = 0; i < patterns->count; i++)
        is_granted |= fnmatch(patterns->items[i], id, 0) == 0;
    if (is_granted)
        return 0;
    return error_set(
        err, ERR_USAGE,
        "--allow-network does not name this unit; give --allow-network %s, here and on "
        "the workers, or choose its id with --id",
        id);
}

static int import_in(const char *scratch, const struct settings *settings, const char *location,
                     struct unit_folder *folder, struct problems *problems, struct error *err)
{
    AUTO_FREE char *git_path = path_join(scratch, "git");
    AUTO_FREE char *unit_path = path_join(scratch, "unit");
    AUTO_FREE char *checkout = path_join(unit_path, REPOSITORY_CHECKOUT_FOLDER);
    const char *revision = settings_text(settings, SETTING_COMMIT);
    const struct git_source git = { location, revision ? revision : "HEAD", git_path };
    struct repository_policy policy;
    AUTO_TREE struct tree files = { 0 };
    AUTO_FREE char *commit = NULL;
    if (read_policy(settings, &policy, err) < 0 ||
        git_read(&git, &files, REPOSITORY_CHECKOUT_FOLDER, &commit, err) < 0 ||
        unit_folder_write(unit_path, NULL, &files, err) < 0)
        return -1;
    log_info("checking the commit %s%s", commit,
             holds(location, ".git") ? "; what is not committed has no part in it" : "");
    AUTO(repository_config_free)
    struct repository_config *config = check(checkout, &policy, problems);
    if (!config)
        return 0;

    AUTO_FREE char *digest = NULL;
    if (digest_checkout(unit_path, &digest, err) < 0)
        return -1;
    const struct repository_source source = { 0, git_repository_id(location), commit, digest };
    AUTO_JSON struct json *manifest = manifest_of(settings, config, &policy, &source);
    if (unit_folder_write(unit_path, manifest, &(struct tree){ 0 }, err) < 0)
        return -1;
    read_unit(unit_path, location, folder, problems);
    if (!folder->unit)
        return 0;
    if (check_network_is_granted(settings, folder->unit, err) < 0)
        return -1;
    return smoke_run(settings, unit_path, folder->unit->manifest->unit_id, config, problems, err);
}

int import_repository(const struct settings *settings, const char *location,
                      struct unit_folder *folder, struct problems *problems, struct error *err)
{
    if (is_config_file(location) || (holds(location, ".") && !is_git_folder(location)))
        return error_set(err, ERR_USAGE,
                         "%s is not the top folder of a git repository; name that, or make one "
                         "with `git init` and commit the files",
                         location);
    AUTO_FREE char *scratch = path_join(folder_temporary(), "runfleet-import.XXXXXX");
    if (!mkdtemp(scratch))
        return error_errno(err, ERR_SYSTEM, "create %s", scratch);
    int status = import_in(scratch, settings, location, folder, problems, err);
    folder_remove(AT_FDCWD, scratch);
    return status;
}
