#include "producer/client/workspace/workspaces.h"

#include "producer/client/audit/writer.h"
#include "producer/client/files/download.h"
#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "shared/store/workspace.h"

#define AUTO_CALL DONE(call_done) struct call

/* What one call has open. */
struct call {
    const struct fleet *fleet;
    const char *tenant, *name;
    struct workspaces all;
    struct workspace workspace;
    struct kafka_options kafka;
    struct audit_writer audit;
};

static void call_done(struct call *call)
{
    redis_free(call->all.redis);
    workspace_done(&call->workspace);
    audit_writer_done(&call->audit);
    kafka_options_done(&call->kafka);
}

/* Connects, and finds the workspace unless its name is NULL. */
static int call_open(const struct fleet *fleet, struct workspace_name which, struct call *call,
                     struct error *err)
{
    const char *name = which.name;
    *call = (struct call){ fleet, which.tenant, name, .all.fleet = fleet->name };
    if (name && !run_id_is_sound(slice_of(name)))
        return error_set(err, ERR_USAGE, "a workspace's name is UTF-8 text of 1 to %d bytes",
                         REQUEST_ID_BYTES_MAX);
    if (fleet_connect_redis(fleet, REDIS_FOR_RECEIPTS, &call->all.redis, err) < 0)
        return -1;
    return name ? workspace_find(&call->all, call->tenant, name, &call->workspace, err) : 0;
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

static int check_exists(const struct call *call, struct error *err)
{
    if (call->workspace.state != WORKSPACE_ABSENT)
        return 0;
    return error_set(err, ERR_MALFORMED,
                     "the tenant %.100s has no workspace %s; see `runfleet workspace list`, and "
                     "--tenant",
                     call->tenant, call->name);
}

static int check_live(const struct call *call, struct error *err)
{
    if (call->workspace.state != WORKSPACE_EXPIRED)
        return check_exists(call, err);
    return error_set(err, ERR_WORKSPACE_EXPIRED,
                     "the workspace %s expired at %s, and its files are gone; `runfleet workspace "
                     "create` starts it afresh",
                     call->name, clock_format(call->workspace.expires_ms).text);
}

/* The record goes first, so that no change is missing from the trail. */
static int audit_change(struct call *call, const char *name, struct error *err)
{
    if (!call->fleet->has_audit_key)
        return 0;
    AUTO_JSON struct json *event = audit_operator_event(call->fleet, name);
    json_put_string(event, "tenant", call->tenant);
    json_put_string(event, "workspace", call->name);
    json_put_integer(event, "revision", call->workspace.revision);
    json_put(event, "listing", digest_or_null(&call->workspace.listing));
    if (call->fleet->read_kafka_options(call->fleet, &call->kafka, err) < 0 ||
        audit_writer_open(call->fleet, &call->kafka, &call->audit, err) < 0)
        return -1;
    return audit_writer_record(&call->audit, event, err);
}

int workspaces_create(const struct fleet *fleet, struct workspace_name which, int64_t ttl_ms,
                      struct json **ret_row, struct error *err)
{
    AUTO_CALL call = { 0 };
    if (call_open(fleet, which, &call, err) < 0)
        return -1;
    if (call.workspace.state != WORKSPACE_LIVE) {
        workspace_done(&call.workspace);
        if (audit_change(&call, "workspace_created", err) < 0)
            return -1;
    }
    bool is_new;
    if (audit_writer_end(&call.audit, workspace_create(&call.all, call.tenant, call.name, ttl_ms,
                                                       &is_new, &call.workspace, err)) < 0)
        return -1;
    struct json *row = *ret_row = describe(&call.workspace);
    json_put_boolean(row, "created", is_new);
    return 0;
}

static int use(struct call *call, int64_t ttl_ms, struct error *err)
{
    if (workspace_touch(&call->all, call->tenant, call->name, ttl_ms, &call->workspace, err) < 0)
        return -1;
    return check_live(call, err);
}

int workspaces_touch(const struct fleet *fleet, struct workspace_name which, int64_t ttl_ms,
                     struct json **ret_row, struct error *err)
{
    AUTO_CALL call = { 0 };
    if (call_open(fleet, which, &call, err) < 0 || use(&call, ttl_ms, err) < 0)
        return -1;
    *ret_row = describe(&call.workspace);
    return 0;
}

int workspaces_delete(const struct fleet *fleet, struct workspace_name which, struct json **ret_row,
                      struct error *err)
{
    AUTO_CALL call = { 0 };
    if (call_open(fleet, which, &call, err) < 0 || check_exists(&call, err) < 0 ||
        audit_change(&call, "workspace_deleted", err) < 0 ||
        audit_writer_end(&call.audit, workspace_delete(&call.all, call.tenant, call.name,
                                                       &call.workspace, err)) < 0 ||
        check_exists(&call, err) < 0)
        return -1;
    if (call.workspace.is_pinned)
        fleet_notice(fleet, NOTICE_INFO, "the folder that it is pinned to is left as it is");
    struct json *row = *ret_row = describe(&call.workspace);
    json_put_string(row, "state", "deleted");
    json_put(row, "expires_at", NULL);
    return 0;
}

/* Only a run can tell that a policy pins a workspace, so one that has had none gets a warning. */
static int load_listing(const struct call *call, struct blob_client *blobs, struct listing *listing,
                        struct error *err)
{
    if (call->workspace.is_pinned)
        return error_set(
            err, ERR_MALFORMED,
            "the workspace %s is pinned to a folder of the workers' host, so its files "
            "are not in Redis; fetch them with `runfleet workspace exec --collect`",
            call->name);
    if (!*call->workspace.listing.text) {
        fleet_notice(call->fleet, NOTICE_WARNING,
                     "the workspace %s has no files, unless a policy pins it to a folder",
                     call->name);
        return 0;
    }
    if (blob_client_connect(blobs, err) < 0)
        return -1;
    return blob_store_load_listing(&blobs->blob_store, &call->workspace.listing, listing, err);
}

static struct json *describe_entry(const struct entry *entry)
{
    static const char *const kinds[] = {
        [ENTRY_FILE] = "file", [ENTRY_FOLDER] = "folder", [ENTRY_LINK] = "link"
    };
    struct json *row = json_new_object();
    AUTO_FREE char *mode = string_format("%03o", entry->mode);
    json_put_string(row, "path", entry->path);
    json_put_string(row, "kind", kinds[entry->kind]);
    json_put_string(row, "mode", mode);
    json_put_integer(row, "size_bytes", entry->size);
    if (*entry->note)
        json_put_string(row, entry->kind == ENTRY_FILE ? "blob" : "link", entry->note);
    return row;
}

int workspaces_list_files(const struct fleet *fleet, struct workspace_name which, row_handler *take,
                          void *context, struct error *err)
{
    AUTO_CALL call = { 0 };
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(fleet, which.tenant);
    AUTO_LISTING struct listing listing = { 0 };
    if (call_open(fleet, which, &call, err) < 0 || check_live(&call, err) < 0 ||
        load_listing(&call, &blobs, &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        AUTO_JSON struct json *row = describe_entry(&listing.entries[i]);
        take(row, context);
    }
    return 0;
}

struct sorted_rows {
    const char *tenant; /* NULL for all. */
    struct map rows;    /* By tenant and name. */
};

static int add_row(const struct workspace *workspace, void *context, struct error *err)
{
    (void)err;
    struct sorted_rows *sorted = context;
    AUTO_FREE char *key = string_format("%s\n%s", workspace->tenant, workspace->name);
    if (!sorted->tenant || text_equal(sorted->tenant, workspace->tenant))
        json_free(map_put(&sorted->rows, slice_of(key), describe(workspace)));
    return 0;
}

int workspaces_list(const struct fleet *fleet, const char *tenant, row_handler *take, void *context,
                    struct error *err)
{
    AUTO_CALL call = { 0 };
    if (call_open(fleet, (struct workspace_name){ 0 }, &call, err) < 0)
        return -1;
    struct sorted_rows sorted = { .tenant = tenant };
    int status = workspaces_visit(&call.all, add_row, &sorted, err);
    AUTO_FREE void **rows = map_values(&sorted.rows);
    for (void **row = rows; *row; row++) {
        take(*row, context);
        json_free(*row);
    }
    map_done(&sorted.rows);
    return status;
}

int workspaces_download(const struct fleet *fleet, struct workspace_name which, const char *path,
                        const struct destination *to, bool as_tar, struct error *err)
{
    AUTO_FREE char *clean_path = NULL;
    if (entry_clean_path(path, true, &clean_path, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    AUTO_CALL call = { 0 };
    if (call_open(fleet, which, &call, err) < 0 || use(&call, 0, err) < 0)
        return -1;
    AUTO_BLOB_CLIENT struct blob_client blobs = blob_client_new(fleet, call.tenant);
    AUTO_LISTING struct listing listing = { 0 };
    if (load_listing(&call, &blobs, &listing, err) < 0)
        return -1;
    if (download(&blobs, &listing, clean_path, to, as_tar, err) < 0)
        return error_wrap(err, err->code, "the workspace %.100s", call.name);
    return 0;
}
