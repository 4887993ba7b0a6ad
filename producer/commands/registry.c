/* The commands that read the registry. */
#include "producer/client/registry/registry_client.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "shared/base/log.h"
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

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(registry_client_done) struct registry_client registry = { 0 };
    AUTO_JSON struct json *rows = NULL;
    if (registry_client_open(&fleet, settings_list(settings, SETTING_TRUST), &registry, err) < 0 ||
        registry_list(&registry, operands->count > 0 ? operands->items[0] : NULL, &rows, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    JSON_FOR_EACH(row, rows)
        table_print(&table, row);
    if (!json_first(rows))
        log_info("nothing is published%s", operands->count > 0 ? " under that id" : "");
    return EXIT_OK;
}

static int show(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    DONE(registry_client_done) struct registry_client registry = { 0 };
    AUTO_JSON struct json *row = NULL;
    if (registry_client_open(&fleet, settings_list(settings, SETTING_TRUST), &registry, err) < 0 ||
        registry_show(&registry, operands->items[0], &row, err) < 0)
        return -1;
    table_print_alone(settings, row);
    return EXIT_OK;
}

const struct command unit_list_command = {
    "unit list",
    "[ID]",
    0,
    1,
    "List the published units.",
    SETTINGS(SETTING_TRUST, KAFKA_SETTINGS, SETTING_JSON),
    list,
};

const struct command unit_show_command = {
    "unit show",
    "ID[@VERSION]",
    1,
    1,
    "Show a published unit: its manifest, its contracts, and whether it has a side effect.",
    SETTINGS(SETTING_TRUST, KAFKA_SETTINGS, SETTING_JSON),
    show,
};
