/* The commands that look at a unit on disk. */
#include <stdio.h>

#include "producer/commands/commands.h"
#include "producer/io/problems.h"
#include "shared/unit/folder.h"

static const struct column columns[] = {
    { "UNIT", "/unit_id", 24 },
    { "VERSION", "/version", 7 },
    { "VALID", "/valid", 5 },
    { "DIGEST", "/digest", 0 },
    { 0 },
};

static bool validate_one(const char *path, struct table *table)
{
    DONE(unit_folder_done) struct unit_folder folder = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    unit_folder_read(path, &folder, &problems);
    if (folder.unit)
        unit_check_integrity(folder.unit, folder.manifest_path, &problems);
    if (!folder.unit || problems.count > 0) {
        problems_print(&problems, table->as_json);
        return false;
    }

    AUTO_JSON struct json *row = json_new_object();
    json_put_boolean(row, "valid", true);
    json_put_string(row, "unit_id", folder.unit->manifest->unit_id);
    json_put_integer(row, "version", folder.unit->manifest->version);
    json_put_string(row, "digest", folder.unit->manifest->digest.text);
    table_print(table, row);
    return true;
}

static int validate(const struct settings *settings, const struct strings *operands,
                    struct error *err)
{
    (void)err;
    struct table table = table_new(settings, columns);
    bool all_valid = true;
    for (size_t i = 0; i < operands->count; i++)
        all_valid &= validate_one(operands->items[i], &table);
    return all_valid ? EXIT_OK : EXIT_FAILED;
}

/* Only the shape has to be right: this is how a wrong integrity.digest gets mended. */
static int digest(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    (void)settings;
    DONE(unit_folder_done) struct unit_folder folder = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    unit_folder_read_manifest(operands->items[0], &folder, &problems);
    AUTO(manifest_free)
    struct manifest *manifest =
        folder.document ? manifest_read(folder.document, folder.manifest_path, &problems) : NULL;
    if (!manifest)
        return problems_to_error(&problems, ERR_MALFORMED, err);
    puts(manifest->digest.text);
    return EXIT_OK;
}

const struct command unit_validate_command = {
    "unit validate",
    "PATH...",
    1,
    SIZE_MAX,
    "List every problem of a unit's folder, or of a manifest alone.",
    SETTINGS(SETTING_JSON),
    validate,
};

const struct command unit_digest_command = {
    "unit digest", "PATH", 1, 1, "Print the digest of a unit's manifest.", NULL, digest,
};
