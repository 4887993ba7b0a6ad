/* The commands that look after workspaces and read them. They need only Redis. */
#include "producer/client/workspace/workspaces.h"
#include "producer/commands/commands.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/local_files.h"
#include "producer/options/route_flags.h"
#include "producer/output/rows.h"
#include "shared/base/clock.h"

#define HEAD_SETTINGS SETTING_TENANT, ROUTE_SETTINGS, SETTING_REDIS_URL, SETTING_JSON

static const struct column head_columns[] = {
    { "WORKSPACE", "/name", 24 },    { "TENANT", "/tenant", 10 },
    { "STATE", "/state", 7 },        { "REVISION", "/revision", 8 },
    { "BYTES", "/bytes", 10 },       { "ENTRIES", "/entries", 7 },
    { "EXPIRES", "/expires_at", 0 }, { 0 },
};
static const struct column entry_columns[] = {
    { "KIND", "/kind", 6 },
    { "MODE", "/mode", 4 },
    { "BYTES", "/size_bytes", 10 },
    { "PATH", "/path", 0 },
    { 0 },
};

static struct workspace_name named(const struct route *route, const struct strings *operands)
{
    return (struct workspace_name){ route->tenant, operands->items[0] };
}

static int64_t ttl_ms(const struct settings *settings)
{
    return settings_integer(settings, SETTING_UNUSED_HOURS) * MS_PER_HOUR;
}

static int create(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    AUTO_JSON struct json *row = NULL;
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        workspaces_create(&fleet, named(&route, operands), ttl_ms(settings), &row, err) < 0)
        return -1;
    print_only_row(settings, head_columns, row);
    return EXIT_OK;
}

static int touch(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    AUTO_JSON struct json *row = NULL;
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        workspaces_touch(&fleet, named(&route, operands), ttl_ms(settings), &row, err) < 0)
        return -1;
    print_only_row(settings, head_columns, row);
    return EXIT_OK;
}

static int discard(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    AUTO_JSON struct json *row = NULL;
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        workspaces_delete(&fleet, named(&route, operands), &row, err) < 0)
        return -1;
    print_only_row(settings, head_columns, row);
    return EXIT_OK;
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    struct table table = table_new(settings, operands->count > 0 ? entry_columns : head_columns);
    if (operands->count > 0)
        return workspaces_list_files(&fleet, named(&route, operands), print_row, &table, err);
    return workspaces_list(&fleet, route.only_tenant, print_row, &table, err);
}

static int get(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0)
        return -1;
    const char *path = operands->count > 2 ? operands->items[1] : ".";
    const struct destination to = destination_named(operands->items[operands->count - 1]);
    return workspaces_download(&fleet, named(&route, operands), path, &to,
                               settings_switch(settings, SETTING_TAR), err);
}

const struct command workspace_create_command = {
    "workspace create",
    "NAME",
    1,
    1,
    "Make an empty workspace, or start an expired one afresh. One that is live keeps its files.",
    SETTINGS(SETTING_UNUSED_HOURS, SETTING_AUDIT_KEY, HEAD_SETTINGS, KAFKA_SETTINGS),
    create,
};

const struct command workspace_list_command = {
    "workspace list",
    "[NAME]",
    0,
    1,
    "List the workspaces, of all tenants unless one is given; or the files of one.",
    SETTINGS(HEAD_SETTINGS, SETTING_BLOB_REDIS_URL, SETTING_FLEET),
    list,
};

const struct command workspace_get_command = {
    "workspace get",
    "NAME [PATH] TARGET",
    2,
    3,
    "Copy a workspace, or a file or folder of it, to TARGET; - is standard output.",
    SETTINGS(SETTING_TAR, BLOB_SETTINGS, ROUTE_SETTINGS, SETTING_FLEET),
    get,
};

const struct command workspace_touch_command = {
    "workspace touch",
    "NAME",
    1,
    1,
    "Count a workspace as used now, so that it expires later.",
    SETTINGS(SETTING_UNUSED_HOURS, HEAD_SETTINGS, SETTING_FLEET),
    touch,
};

const struct command workspace_delete_command = {
    "workspace delete",
    "NAME",
    1,
    1,
    "Delete a workspace. A run that holds it ends in a conflict.",
    SETTINGS(SETTING_AUDIT_KEY, HEAD_SETTINGS, KAFKA_SETTINGS),
    discard,
};
