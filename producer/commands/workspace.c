/* The commands that look after workspaces and read them. They need only Redis. */
#include "shared/store/workspace.h"

#include "producer/client/audit/writer.h"
#include "producer/client/files/download.h"
#include "producer/commands/commands.h"
#include "producer/io/redis.h"
#include "producer/options/route_flags.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "shared/settings/output_table.h"

#define HEAD_SETTINGS SETTING_TENANT, ROUTE_SETTINGS, SETTING_REDIS_URL, SETTING_JSON
#define AUTO_OFFICE DONE(office_done) struct office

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

struct office {
    const struct settings *settings;
    const char *tenant, *name;
    struct route route;
    struct workspaces all;
    struct workspace workspace;
    struct kafka_options kafka;
    struct audit_writer audit;
};

static void office_done(struct office *office)
{
    redis_free(office->all.redis);
    workspace_done(&office->workspace);
    audit_writer_done(&office->audit);
    kafka_options_done(&office->kafka);
    route_done(&office->route);
}

/* Finds the workspace `name`, unless that is NULL. */
static int office_open(const struct settings *settings, const char *name, struct office *office,
                       struct error *err)
{
    *office = (struct office){ settings, .name = name,
                               .all.fleet = settings_text(settings, SETTING_FLEET) };
    if (route_find(settings, ROUTE_TO_LOOK, &office->route, err) < 0)
        return -1;
    office->tenant = office->route.tenant;
    if (name && !run_id_is_sound(slice_of(name)))
        return error_set(err, ERR_USAGE, "a workspace's name is UTF-8 text of 1 to %d bytes",
                         REQUEST_ID_BYTES_MAX);
    if (redis_reach(settings, SETTING_REDIS_URL, &office->all.redis, err) < 0)
        return -1;
    return name ? workspace_find(&office->all, office->tenant, name, &office->workspace, err) : 0;
}

static struct json *digest_or_null(const struct digest *digest)
{
    return json_new_string(*digest->text ? digest->text : NULL);
}

static struct json *describe(const struct workspace *workspace)
{
    struct json *row = json_new_object();
    json_put_string(row, "name", workspace->name);
    json_put_string(row, "tenant", workspace->tenant);
    json_put_string(row, "state",
                    workspace->is_pinned ? "pinned" : workspace_state_names[workspace->state]);
    json_put_boolean(row, "in_use", workspace->is_in_use);
    json_put_integer(row, "revision", workspace->revision);
    json_put(row, "listing", digest_or_null(&workspace->listing));
    json_put_integer(row, "bytes", workspace->bytes);
    json_put_integer(row, "entries", workspace->entries);
    json_put_string(row, "created_at", clock_format(workspace->created_ms).text);
    json_put_string(row, "used_at", clock_format(workspace->used_ms).text);
    json_put_string(row, "expires_at", clock_format(workspace->expires_ms).text);
    return row;
}

static int print_row(const struct office *office, const struct json *row)
{
    struct table table = table_new(office->settings, head_columns);
    table_print(&table, row);
    return EXIT_OK;
}

static int check_exists(const struct office *office, struct error *err)
{
    if (office->workspace.state != WORKSPACE_ABSENT)
        return 0;
    return error_set(err, ERR_MALFORMED,
                     "the tenant %.100s has no workspace %s; see `runfleet workspace list`, and "
                     "--tenant",
                     office->tenant, office->name);
}

static int check_live(const struct office *office, struct error *err)
{
    if (office->workspace.state != WORKSPACE_EXPIRED)
        return check_exists(office, err);
    return error_set(err, ERR_WORKSPACE_EXPIRED,
                     "the workspace %s expired at %s, and its files are gone; `runfleet workspace "
                     "create` starts it afresh",
                     office->name, clock_format(office->workspace.expires_ms).text);
}

/* The record goes first, so that no change is missing from the trail. */
static int announce(struct office *office, const char *name, struct error *err)
{
    if (!settings_text(office->settings, SETTING_AUDIT_KEY))
        return 0;
    AUTO_JSON struct json *event = audit_writer_event(name);
    json_put_string(event, "tenant", office->tenant);
    json_put_string(event, "workspace", office->name);
    json_put_integer(event, "revision", office->workspace.revision);
    json_put(event, "listing", digest_or_null(&office->workspace.listing));
    if (kafka_options_for_command(office->settings, &office->kafka, err) < 0 ||
        audit_writer_open(office->settings, SETTING_AUDIT_KEY, &office->kafka, &office->audit,
                          err) < 0)
        return -1;
    return audit_writer_record(&office->audit, event, err);
}

static int64_t wished_ttl_ms(const struct settings *settings)
{
    return settings_integer(settings, SETTING_UNUSED_HOURS) * MS_PER_HOUR;
}

static int create(const struct settings *settings, const struct strings *operands,
                  struct error *err)
{
    AUTO_OFFICE office = { 0 };
    if (office_open(settings, operands->items[0], &office, err) < 0)
        return -1;
    if (office.workspace.state != WORKSPACE_LIVE) {
        workspace_done(&office.workspace);
        if (announce(&office, "workspace_created", err) < 0)
            return -1;
    }
    bool is_new;
    if (audit_writer_end(&office.audit, workspace_create(&office.all, office.tenant, office.name,
                                                         wished_ttl_ms(settings), &is_new,
                                                         &office.workspace, err)) < 0)
        return -1;
    AUTO_JSON struct json *row = describe(&office.workspace);
    json_put_boolean(row, "created", is_new);
    return print_row(&office, row);
}

static int use(struct office *office, struct error *err)
{
    if (workspace_touch(&office->all, office->tenant, office->name, wished_ttl_ms(office->settings),
                        &office->workspace, err) < 0)
        return -1;
    return check_live(office, err);
}

static int touch(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_OFFICE office = { 0 };
    if (office_open(settings, operands->items[0], &office, err) < 0 || use(&office, err) < 0)
        return -1;
    AUTO_JSON struct json *row = describe(&office.workspace);
    return print_row(&office, row);
}

static int discard(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    AUTO_OFFICE office = { 0 };
    if (office_open(settings, operands->items[0], &office, err) < 0 ||
        check_exists(&office, err) < 0 || announce(&office, "workspace_deleted", err) < 0 ||
        audit_writer_end(&office.audit, workspace_delete(&office.all, office.tenant, office.name,
                                                         &office.workspace, err)) < 0 ||
        check_exists(&office, err) < 0)
        return -1;
    if (office.workspace.is_pinned)
        log_info("the folder that it is pinned to is left as it is");
    AUTO_JSON struct json *row = describe(&office.workspace);
    json_put_string(row, "state", "deleted");
    json_put(row, "expires_at", NULL);
    return print_row(&office, row);
}

/* Only a run can tell that a policy pins a workspace, so one that has had none gets a warning. */
static int load_listing(const struct office *office, struct blob_client *blobs,
                        struct listing *listing, struct error *err)
{
    if (office->workspace.is_pinned)
        return error_set(
            err, ERR_MALFORMED,
            "the workspace %s is pinned to a folder of the workers' host, so its files "
            "are not in Redis; fetch them with `runfleet workspace exec --collect`",
            office->name);
    if (!*office->workspace.listing.text) {
        log_warning("the workspace %s has no files, unless a policy pins it to a folder",
                    office->name);
        return 0;
    }
    if (blob_client_connect(blobs, err) < 0)
        return -1;
    return blob_store_load_listing(&blobs->blob_store, &office->workspace.listing, listing, err);
}

static void print_entry(struct table *table, const struct entry *entry)
{
    static const char *const kinds[] = {
        [ENTRY_FILE] = "file", [ENTRY_FOLDER] = "folder", [ENTRY_LINK] = "link"
    };
    AUTO_JSON struct json *row = json_new_object();
    AUTO_FREE char *mode = string_format("%03o", entry->mode);
    json_put_string(row, "path", entry->path);
    json_put_string(row, "kind", kinds[entry->kind]);
    json_put_string(row, "mode", mode);
    json_put_integer(row, "size_bytes", entry->size);
    if (*entry->note)
        json_put_string(row, entry->kind == ENTRY_FILE ? "blob" : "link", entry->note);
    table_print(table, row);
}

static int list_entries(const struct office *office, struct error *err)
{
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(office->settings, office->tenant);
    AUTO_LISTING struct listing listing = { 0 };
    if (check_live(office, err) < 0 || load_listing(office, &blobs, &listing, err) < 0)
        return -1;
    struct table table = table_new(office->settings, entry_columns);
    for (size_t i = 0; i < listing.count; i++)
        print_entry(&table, &listing.entries[i]);
    return EXIT_OK;
}

struct census {
    const char *tenant; /* NULL for all. */
    struct map rows;    /* By tenant and name. */
};

static int count_in(const struct workspace *workspace, void *context, struct error *err)
{
    (void)err;
    struct census *census = context;
    AUTO_FREE char *key = string_format("%s\n%s", workspace->tenant, workspace->name);
    if (!census->tenant || text_equal(census->tenant, workspace->tenant))
        json_free(map_put(&census->rows, slice_of(key), describe(workspace)));
    return 0;
}

static void print_and_free(void *row, void *table)
{
    table_print(table, row);
    json_free(row);
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_OFFICE office = { 0 };
    if (office_open(settings, operands->count > 0 ? operands->items[0] : NULL, &office, err) < 0)
        return -1;
    if (office.name)
        return list_entries(&office, err);
    struct census census = { .tenant = office.route.only_tenant };
    struct table table = table_new(settings, head_columns);
    int status = workspaces_visit(&office.all, count_in, &census, err);
    map_visit(&census.rows, print_and_free, &table);
    map_done(&census.rows);
    return status;
}

static int get(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *given = operands->count > 2 ? operands->items[1] : ".";
    const char *target = operands->items[operands->count - 1];
    AUTO_FREE char *path = NULL;
    if (entry_clean_path(given, true, &path, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    AUTO_OFFICE office = { 0 };
    if (office_open(settings, operands->items[0], &office, err) < 0 || use(&office, err) < 0)
        return -1;
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(settings, office.tenant);
    AUTO_LISTING struct listing listing = { 0 };
    if (load_listing(&office, &blobs, &listing, err) < 0)
        return -1;
    if (download(&blobs, &listing, path, target, settings_switch(settings, SETTING_TAR), err) < 0)
        return error_wrap(err, err->code, "the workspace %.100s", office.name);
    return EXIT_OK;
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
