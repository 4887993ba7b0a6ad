/* The commands that make a unit's folder. */
#include <stdlib.h>
#include <string.h>

#include "producer/commands/commands.h"
#include "producer/output/problems.h"
#include "producer/repository/import.h"
#include "shared/base/embed.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/request.h"

/* A skeleton is the example of its mode, under another id. */
#define SKELETON_FILES(X)                                                                          \
    X(native_manifest, "native", "unit.yaml")                                                      \
    X(native_code, "native", "words.py")                                                           \
    X(native_input, "native", "contracts/text.json")                                               \
    X(native_output, "native", "contracts/count.json")                                             \
    X(command_manifest, "wrapped_command", "unit.yaml")                                            \
    X(command_code, "wrapped_command", "words.sh")                                                 \
    X(project_manifest, "project", "unit.yaml")                                                    \
    X(project_code, "project", "src/words.c")                                                      \
    X(inline_manifest, "inline", "unit.yaml")                                                      \
    X(repository_config, "repository", ".zeroth.yaml")                                             \
    X(repository_code, "repository", "words.py")

#define X(name, mode, path) EMBED_TEXT(skeleton_##name, "ops/examples/" mode "/" path);
SKELETON_FILES(X)
#undef X

static const struct {
    const char *mode, *path, *text;
} skeleton_files[] = {
#define X(name, mode, path) { mode, path, skeleton_##name },
    SKELETON_FILES(X)
#undef X
};

static int require_empty(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS struct strings names = { 0 };
    if (fd < 0 ? errno != ENOENT : folder_list(fd, &names) < 0)
        return error_errno(err, ERR_USAGE, "use %s as a folder", path);
    if (names.count > (size_t)strings_contain(&names, ".git"))
        return error_set(err, ERR_USAGE, "%s is not empty; name a new folder", path);
    return 0;
}

static char *name_after(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *clean = real ? NULL : path_normalise(path);
    return string_copy(path_last(real ? real : clean ? clean : path));
}

/* A manifest's first line holds its id. JSON's quotes are also YAML's. */
static char *with_id(const char *text, const char *id)
{
    if (!text_after(text, "unit_id:"))
        return string_copy(text);
    AUTO_JSON struct json *value = json_new_string(id);
    AUTO_FREE char *quoted = json_print(value, JSON_COMPACT);
    return string_format("unit_id: %s%s", quoted, strchr(text, '\n'));
}

static int check_id(const char *id, struct error *err)
{
    if (!text_is_blank(id) && unit_id_can_be_requested(id))
        return 0;
    return error_set(err, ERR_USAGE,
                     "\"%.100s\" cannot be a unit's id, which is text of up to %d bytes that does "
                     "not end in @ and a number; give another with --id",
                     id, REQUEST_ID_BYTES_MAX);
}

static int init(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *path = operands->count > 0 ? operands->items[0] : ".";
    const char *mode = settings_text(settings, SETTING_UNIT_MODE);
    const char *given = settings_text(settings, SETTING_UNIT_ID);
    AUTO_FREE char *id = given ? string_copy(given) : name_after(path);
    if (check_id(id, err) < 0)
        return -1;
    AUTO_TREE struct tree files = { 0 };
    for (size_t i = 0; i < ARRAY_LENGTH(skeleton_files); i++) {
        AUTO_FREE char *text = with_id(skeleton_files[i].text, id);
        enum tree_kind kind = text_after(text, "#!") ? TREE_PROGRAM : TREE_FILE;
        if (text_equal(skeleton_files[i].mode, mode) &&
            tree_add(&files, skeleton_files[i].path, kind, slice_of(text), err) < 0)
            return -1;
    }
    if (require_empty(path, err) < 0 || unit_folder_write(path, NULL, &files, err) < 0)
        return -1;

    if (text_equal(mode, unit_mode_names[MODE_REPOSITORY]))
        log_info("wrote %s. Commit it with git, then: runfleet unit publish %s --id %s --key FILE",
                 path, path, id);
    else
        log_info("wrote %s. Try it: echo '{\"unit\": \"%s\", \"input\": {\"text\": \"to be\"}}' | "
                 "runfleet-worker once --units %s",
                 path, id, path);
    return EXIT_OK;
}

static int import(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    const char *path = operands->items[1];
    DONE(unit_folder_done) struct unit_folder folder = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (require_empty(path, err) < 0 ||
        import_repository(settings, operands->items[0], &folder, &problems, err) < 0)
        return -1;
    if (problems.count > 0) {
        problems_print(&problems, table_new(settings, NULL).as_json);
        return EXIT_FAILED;
    }
    AUTO_TREE struct tree files = { 0 };
    if (tree_unpack(&files, buffer_slice(&folder.pack), err) < 0 ||
        unit_folder_write(path, folder.document, &files, err) < 0)
        return -1;
    log_info("wrote the unit %s to %s", folder.unit->manifest->unit_id, path);
    return EXIT_OK;
}

const struct command unit_init_command = {
    "unit init",
    "[DIR]",
    0,
    1,
    "Write a small unit that works, to start from. Its id is the folder's name unless given.",
    SETTINGS(SETTING_UNIT_MODE, SETTING_UNIT_ID),
    init,
};

const struct command unit_import_command = {
    "unit import",
    "URL DIR",
    2,
    2,
    "Check a commit of a git repository, and write it to DIR as a unit for --units.",
    SETTINGS(IMPORT_SETTINGS, SETTING_JSON),
    import,
};
