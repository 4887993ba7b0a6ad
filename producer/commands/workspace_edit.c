/* The commands that change a workspace's files. */
#include "producer/client/workspace/edit.h"
#include "producer/commands/commands.h"
#include "producer/live/verdict.h"
#include "producer/options/fleet_flags.h"
#include "producer/options/request_flags.h"
#include "producer/options/sender_flags.h"
#include "producer/output/rows.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"

#define EDIT_SETTINGS REQUEST_SETTINGS, SENDER_SETTINGS, SETTING_JSON

static const struct column columns[] = {
    { "WORKSPACE", "/name", 24 },
    { "REVISION", "/revision", 8 },
    { "CHANGED", "/changed", 7 },
    { "BYTES", "/bytes", 10 },
    { "ENTRIES", "/entries", 7 },
    { "", "/commit /run_id", 0 },
    { 0 },
};

static bool has_reason(const struct json *result, enum error_code code)
{
    return text_equal(json_get_string(result, "reason"), error_name(code));
}

static void explain(const struct workspace_edit *edit)
{
    const char *tenant = json_get_string(edit->result, "tenant");
    const char *errors = json_get_string(edit->result, "stderr");
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, errors ? errors : "", '\n');
    for (size_t i = 0; i < lines.count; i++)
        log_error("%s", lines.items[i]);
    verdict_report(edit->result);
    if (has_reason(edit->result, ERR_NONZERO_EXIT))
        log_error("the command failed in the sandbox, as above");
    if (has_reason(edit->result, ERR_FILES_UNAVAILABLE) && tenant && edit->blobs.blob_store.redis &&
        !text_equal(tenant, edit->blobs.tenant))
        log_error("the topic's requests are those of another tenant; give --tenant %s", tenant);
}

/* Unless `key` is NULL, the row has what the run printed under that key. */
static int report(const struct settings *settings, const struct workspace_edit *edit,
                  const char *key)
{
    if (verdict_exit_status(edit->result) != EXIT_OK) {
        explain(edit);
        return EXIT_FAILED;
    }
    verdict_report(edit->result);
    struct json *row = object_under(edit->result, "workspace");
    json_put_string(row, "run_id", json_get_string(edit->result, "run_id"));
    if (key)
        json_put(row, key,
                 json_new_bytes(text_trim(slice_of(json_get_string(edit->result, "stdout")))));
    print_only_row(settings, columns, row);
    return EXIT_OK;
}

/* `local` is what to put at `path`, or NULL for git-init. */
static int edit_workspace(const struct settings *settings, const char *workspace, const char *local,
                          const char *path, struct error *err)
{
    const struct fleet fleet = fleet_from_flags(settings);
    AUTO_ROUTE struct route route = { 0 };
    AUTO_JSON struct json *members = json_new_object();
    DONE(request_flags_done) struct request_flags flags = { .settings = settings };
    if (route_find(settings, ROUTE_TO_SEND, &route, err) < 0 ||
        request_flags_apply(&flags, members, err) < 0)
        return -1;
    AUTO_CLOSE int fd = local ? local_file_open(local, SPOOLED_BYTES_MAX, err) : -1;
    if (local && fd < 0)
        return -1;

    const struct upload upload = upload_from_flags(settings, fd, local);
    DONE(workspace_edit_done)
    struct workspace_edit edit = { &fleet, &route, workspace, members,
                                   .sending = sender_from_flags(settings, true) };
    if ((local ? workspace_edit_put(&edit, &upload, path, err)
               : workspace_edit_git_init(&edit, err)) < 0)
        return refer_to_status(settings, &edit.sender, err);
    return report(settings, &edit, local ? NULL : "commit");
}

static int put(const struct settings *settings, const struct strings *operands, struct error *err)
{
    const char *path = operands->count > 2 ? operands->items[2] : ".";
    return edit_workspace(settings, operands->items[0], operands->items[1], path, err);
}

static int git_init(const struct settings *settings, const struct strings *operands,
                    struct error *err)
{
    return edit_workspace(settings, operands->items[0], NULL, NULL, err);
}

const struct command workspace_put_command = {
    "workspace put",
    "NAME LOCAL [PATH]",
    2,
    3,
    "Copy a file, or what a folder holds, into a workspace; - is standard input.",
    SETTINGS(UPLOAD_SETTINGS, EDIT_SETTINGS, BLOB_SETTINGS),
    put,
};

const struct command workspace_git_init_command = {
    "workspace git-init",
    "NAME",
    1,
    1,
    "Make a workspace a git repository with a first commit, unless it is one.",
    SETTINGS(EDIT_SETTINGS, SETTING_TENANT),
    git_init,
};
