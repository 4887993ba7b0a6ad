/* The commands that read the registry. */
#include "producer/client/registry/registry_client.h"
#include "producer/commands/commands.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/settings/output_table.h"

static const struct column columns[] = {
    { "UNIT", "/unit_id", 24 },
    { "VERSION", "/version", 7 },
    { "STATE", "/state", 9 },
    { "MODE", "/mode /problem", 15 },
    { "SIGNER", "/signer", 16 },
    { "PUBLISHED", "/published_at", 0 },
    { 0 },
};

static int read_rows(const struct settings *settings, const char *unit_id, bool in_full,
                     struct json **ret_rows, struct error *err)
{
    DONE(registry_client_done) struct registry_client registry = { 0 };
    if (registry_client_open(settings, &registry, err) < 0 ||
        registry_client_read(&registry, err) < 0)
        return -1;
    *ret_rows = releases_describe(&registry.releases, unit_id, in_full);

    const char *signer = json_get_string(json_first(*ret_rows), "signer");
    bool is_in_doubt = false;
    JSON_FOR_EACH(row, *ret_rows)
        is_in_doubt |= !text_equal(json_get_string(row, "signer"), signer) ||
                       text_equal(json_get_string(row, "state"), "contested");
    if (is_in_doubt && !registry.releases.is_checked)
        log_info("several keys have signed here; give the workers' --trust to see what they see");
    return 0;
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_JSON struct json *rows = NULL;
    if (read_rows(settings, operands->count > 0 ? operands->items[0] : NULL, false, &rows, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    JSON_FOR_EACH(row, rows)
        table_print(&table, row);
    if (!json_first(rows))
        log_info("nothing is published%s", operands->count > 0 ? " under that id" : "");
    return EXIT_OK;
}

static bool is_revoked(const struct json *row)
{
    return text_equal(json_get_string(row, "state"), "revoked");
}

static int show(const struct settings *settings, const struct strings *operands, struct error *err)
{
    int64_t version;
    AUTO_FREE char *id = request_split_unit(operands->items[0], &version);
    AUTO_JSON struct json *rows = NULL;
    if (read_rows(settings, id, true, &rows, err) < 0)
        return -1;

    const struct json *found = NULL;
    int64_t previous = 0;
    JSON_FOR_EACH(row, rows) {
        int64_t current = json_integer(json_get(row, "version"), 0);
        if (current == previous)
            continue; /* Another key's record of this version, which came later. */
        previous = current;
        if (version > 0 ? current == version : !found || is_revoked(found) || !is_revoked(row))
            found = row;
    }
    if (!found)
        return error_set(err, ERR_UNIT_NOT_FOUND,
                         "%.300s is not published; `runfleet unit list` shows what is",
                         operands->items[0]);
    table_print_alone(settings, found);
    return EXIT_OK;
}

const struct command unit_list_command = {
    "unit list", "[ID]", 0, 1, "List the published units.", SETTINGS(REGISTRY_SETTINGS), list,
};

const struct command unit_show_command = {
    "unit show",
    "ID[@VERSION]",
    1,
    1,
    "Show a published unit: its manifest, its contracts, and whether it has a side effect.",
    SETTINGS(REGISTRY_SETTINGS),
    show,
};
