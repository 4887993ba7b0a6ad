/* The commands that look at a unit on disk. */
#include <stdio.h>

#include "producer/commands/commands.h"
#include "producer/output/problems.h"
#include "producer/repository/import.h"

static const struct column columns[] = {
    { "UNIT", "/unit_id /path", 24 },
    { "VERSION", "/version", 7 },
    { "VALID", "/valid", 5 },
    { "DIGEST", "/digest", 0 },
    { 0 },
};

static int validate_one(const struct settings *settings, const char *path, struct table *table,
                        struct error *err)
{
    DONE(unit_folder_done) struct unit_folder folder = { 0 };
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (!import_is_meant(settings, path))
        unit_folder_check(path, &folder, &problems);
    else if (import_check(settings, path, &problems, err) < 0)
        return -1;
    if (problems.count > 0) {
        problems_print(&problems, table->as_json);
        return EXIT_FAILED;
    }

    AUTO_JSON struct json *row = json_new_object();
    json_put_boolean(row, "valid", true);
    json_put_string(row, "path", path);
    if (folder.unit) {
        json_put_string(row, "unit_id", folder.unit->manifest->unit_id);
        json_put_integer(row, "version", folder.unit->manifest->version);
        json_put_string(row, "digest", folder.unit->manifest->digest.text);
    }
    table_print(table, row);
    return EXIT_OK;
}

static int validate(const struct settings *settings, const struct strings *operands,
                    struct error *err)
{
    struct table table = table_new(settings, columns);
    int worst = EXIT_OK;
    for (size_t i = 0; worst >= 0 && i < operands->count; i++) {
        int status = validate_one(settings, operands->items[i], &table, err);
        worst = status == EXIT_OK ? worst : status;
    }
    return worst;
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
    "List every problem of a unit's folder, a manifest alone, or a repository's .zeroth.yaml.",
    SETTINGS(SETTING_CEILING, SETTING_ALLOW_NETWORK, SETTING_JSON),
    validate,
};

const struct command unit_digest_command = {
    "unit digest", "PATH", 1, 1, "Print the digest of a unit's manifest.", NULL, digest,
};
