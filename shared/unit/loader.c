#include "shared/unit/loader.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

static int64_t version_of(const struct json *document)
{
    const struct json *stated = json_get(document, "version");
    if (json_type(document) == JSON_OBJECT && !stated)
        return 1;
    int64_t version = json_integer(stated, 0);
    if (json_string(stated) && !text_to_integer(json_string(stated), &version))
        return CATALOG_VERSION_UNKNOWN;
    return version > 0 ? version : CATALOG_VERSION_UNKNOWN;
}

static void refuse(struct unit_keeper *keeper, struct catalog *catalog, const char *path,
                   const struct json *document, const struct error *cause)
{
    log_warning("the unit in %s does not load: %s", path, cause->message);
    const char *stated = json_get_string(document, "unit_id");
    AUTO_FREE char *id = stated ? string_copy(stated) : unit_folder_guess_id(path);
    const struct broken_unit broken = { id ? id : path_last(path), version_of(document),
                                        cause->message };
    if (keeper)
        keeper->note_broken(keeper, &broken);
    catalog_add_broken(catalog, broken.id, broken.version, broken.cause);
}

/* A repository becomes a unit only at a commit, so its working files are not even a broken unit. */
static bool is_repository(const char *path)
{
    AUTO_FREE char *config = path_join(path, REPOSITORY_CONFIG_FILE);
    return access(config, F_OK) == 0 && !unit_folder_has_manifest(path);
}

/* Gives 1 if the unit has loaded. Fails only if the disk has, which is no fault of the unit. */
static int load_one(const char *path, struct unit_keeper *keeper, struct catalog *catalog,
                    struct error *err)
{
    if (is_repository(path)) {
        log_info("%s is a repository; `runfleet unit import` or `unit publish` makes a unit of a "
                 "commit",
                 path);
        return 0;
    }
    if (!unit_folder_has_manifest(path)) {
        log_warning("%s is passed over: it has no unit.json or unit.yaml that the worker can reach",
                    path);
        return 0;
    }
    DONE(unit_folder_done) struct unit_folder folder = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    unit_folder_read(path, &folder, &problems);

    if (problems_to_error(&problems, ERR_MALFORMED, err) < 0 ||
        (keeper && keeper->keep(keeper, &folder, err) < 0)) {
        if (keeper && keeper->is_fault_of_disk(err))
            return error_wrap(err, ERR_SYSTEM, "the --state-dir cannot take the unit in %s", path);
        refuse(keeper, catalog, path, folder.document, err);
        return 0;
    }
    unit_check_integrity(folder.unit, folder.manifest_path, &problems);
    if (problems_to_error(&problems, ERR_MALFORMED, err) < 0)
        log_warning("%s", err->message);
    if (catalog_add(catalog, TAKE(folder.unit)))
        return 1;

    error_record(err, ERR_MALFORMED, 0, "two folders have this id and version; remove one");
    refuse(keeper, catalog, path, folder.document, err);
    return 0;
}

int units_load(const char *path, struct unit_keeper *keeper, struct catalog *catalog,
               struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = { 0 };
    if (fd < 0 || folder_list(fd, &names) < 0)
        return error_errno(err, ERR_USAGE, "read the --units folder %s", path);

    /* Somebody who works on one unit may name its folder directly. */
    if (unit_folder_has_manifest(path) || is_repository(path))
        return load_one(path, keeper, catalog, err) < 0 ? -1 : 0;
    size_t loaded = 0;
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        if (names.items[i][0] == '.' || stat(inner, &status) < 0 || !S_ISDIR(status.st_mode))
            continue;
        int count = load_one(inner, keeper, catalog, err);
        if (count < 0)
            return -1;
        loaded += (size_t)count;
    }
    log_line(loaded > 0 ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "loaded %zu units from %s", loaded,
             path);
    return 0;
}
