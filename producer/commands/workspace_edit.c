/* The commands that change a workspace's files. Each does so by a request, which is admitted,
 * sandboxed and audited like any other. */
#include "producer/client/runs/sender.h"
#include "producer/commands/commands.h"
#include "producer/live/verdict.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/settings/output_table.h"

#define CHORE_SETTINGS DRAFT_SETTINGS, SENDER_SETTINGS, SETTING_JSON
#define POLL_MS 100
#define GIT_SECONDS 300

/* A sandbox ends with its command, so git must leave nothing to do in the background. */
static const char git_script[] =
    "set -e\n"
    "if [ ! -e .git ]; then\n"
    "    git -c init.defaultBranch=main init -q\n"
    "    git config gc.autoDetach false\n"
    "    mkdir -p .git/info\n"
    "    printf '%s\\n' '/runs/run_*/' >>.git/info/exclude\n"
    "    [ ! -d work/inputs ] || [ -w work/inputs ] || echo /work/inputs/ >>.git/info/exclude\n"
    "fi\n"
    "git config user.name >/dev/null || git config user.name Runfleet\n"
    "git config user.email >/dev/null || git config user.email runfleet@localhost\n"
    "if ! git rev-parse -q --verify HEAD; then\n"
    "    git add -A\n"
    "    git commit -q --allow-empty -m 'Initial commit'\n"
    "    git rev-parse HEAD\n"
    "fi\n";

static const struct column columns[] = {
    { "WORKSPACE", "/name", 24 },
    { "REVISION", "/revision", 8 },
    { "CHANGED", "/changed", 7 },
    { "BYTES", "/bytes", 10 },
    { "ENTRIES", "/entries", 7 },
    { "", "/commit /run_id", 0 },
    { 0 },
};

/* The same work as either kind of request, as a policy may allow only one of them. */
struct chore {
    struct route route;
    struct blob_client blobs;
    struct json *request; /* Without a kind. */
    struct json *exec, *tool;
    struct json *result;
};

static int chore_open(const struct settings *settings, const char *workspace, struct chore *chore,
                      struct error *err)
{
    if (route_find(settings, ROUTE_TO_SEND, &chore->route, err) < 0 ||
        route_check_unbound(&chore->route, err) < 0)
        return -1;
    chore->blobs = blob_client_new(settings, chore->route.tenant);
    chore->request = json_new_object();
    chore->exec = json_new_object();
    chore->tool = json_new_object();
    json_put_string(chore->request, "workspace", workspace);
    return 0;
}

static void chore_done(struct chore *chore)
{
    blob_client_done(&chore->blobs);
    json_free(chore->request);
    json_free(chore->exec);
    json_free(chore->tool);
    json_free(chore->result);
    route_done(&chore->route);
}

static int check_name(const struct strings *operands, struct error *err)
{
    return draft_check_texts(&(struct strings){ operands->items, 1 }, err);
}

static int ask(struct chore *chore, struct sender *sender, const char *kind,
               const struct json *body, struct json **ret_result, struct error *err)
{
    AUTO_BATCH struct batch batch = { 0 };
    AUTO_DRAFT struct draft draft = { .blobs = &chore->blobs };
    AUTO_JSON struct json *request = json_copy(chore->request);
    json_put(request, kind, json_copy(body));
    json_put_string(request, "run_id", token_new().text);
    if (draft_apply(&draft, request, err) < 0 || batch_add(&batch, &chore->blobs, request, err) < 0)
        return -1;
    int status = sender_send(sender, &batch, err);
    while (status == 0 && !*ret_result)
        status = sender_receive(sender, POLL_MS, ret_result, NULL, err);
    return status < 0 ? sender_refer_to_status(sender, err) : 0;
}

static bool is_rejected_as(const struct json *result, enum error_code code)
{
    return text_equal(json_get_string(result, "reason"), error_name(code));
}

static int chore_do(struct chore *chore, struct error *err)
{
    AUTO_SENDER struct sender sender = { 0 };
    if (sender_open(chore->blobs.settings, &chore->route, true, &sender, err) < 0 ||
        ask(chore, &sender, "exec", chore->exec, &chore->result, err) < 0)
        return -1;
    if (!is_rejected_as(chore->result, ERR_KIND_NOT_ALLOWED) &&
        !is_rejected_as(chore->result, ERR_RUNTIME_NOT_ALLOWED) &&
        !is_rejected_as(chore->result, ERR_COMMAND_NOT_ALLOWED))
        return 0;

    AUTO_JSON struct json *second = NULL;
    if (ask(chore, &sender, "tool", chore->tool, &second, err) < 0)
        return -1;
    if (!is_rejected_as(second, ERR_KIND_NOT_ALLOWED)) {
        json_free(chore->result);
        chore->result = TAKE(second);
    }
    return 0;
}

static void explain(const struct chore *chore)
{
    const char *tenant = json_get_string(chore->result, "tenant");
    const char *errors = json_get_string(chore->result, "stderr");
    AUTO_STRINGS struct strings lines = { 0 };
    strings_add_split(&lines, errors ? errors : "", '\n');
    for (size_t i = 0; i < lines.count; i++)
        log_error("%s", lines.items[i]);
    verdict_report(chore->result);
    if (is_rejected_as(chore->result, ERR_NONZERO_EXIT))
        log_error("the command failed in the sandbox, as above");
    if (is_rejected_as(chore->result, ERR_FILES_UNAVAILABLE) && tenant &&
        chore->blobs.blob_store.redis && !text_equal(tenant, chore->blobs.tenant))
        log_error("the topic's requests are those of another tenant; give --tenant %s", tenant);
}

/* `key` may be NULL. Otherwise the row has what the run printed under it. */
static int chore_report(const struct chore *chore, const char *key)
{
    if (verdict_exit_status(chore->result) != EXIT_OK) {
        explain(chore);
        return EXIT_FAILED;
    }
    struct json *row = draft_object(chore->result, "workspace");
    json_put_string(row, "run_id", json_get_string(chore->result, "run_id"));
    if (key)
        json_put(row, key,
                 json_new_bytes(text_trim(slice_of(json_get_string(chore->result, "stdout")))));
    struct table table = table_new(chore->blobs.settings, columns);
    table_print(&table, row);
    return EXIT_OK;
}

/* The files are the work. The command only has to be harmless. */
static int put(const struct settings *settings, const struct strings *operands, struct error *err)
{
    DONE(chore_done) struct chore chore = { 0 };
    if (chore_open(settings, operands->items[0], &chore, err) < 0)
        return -1;
    json_append(json_put(chore.exec, "argv", json_new_array()), json_new_string("true"));
    json_put_string(chore.tool, "name", "list_files");
    struct json *files = json_put(chore.request, "files", json_new_array());
    const char *path = operands->count > 2 ? operands->items[2] : ".";
    if (check_name(operands, err) < 0 ||
        upload_into(&chore.blobs, operands->items[1], path, files, err) < 0 ||
        chore_do(&chore, err) < 0)
        return -1;
    return chore_report(&chore, NULL);
}

static int git_init(const struct settings *settings, const struct strings *operands,
                    struct error *err)
{
    DONE(chore_done) struct chore chore = { 0 };
    if (chore_open(settings, operands->items[0], &chore, err) < 0)
        return -1;
    json_put_string(chore.exec, "shell", git_script);
    json_put_string(chore.tool, "name", "shell");
    json_put_string(draft_object(chore.tool, "arguments"), "command", git_script);
    json_put_integer(draft_object(chore.tool, "arguments"), "timeout", GIT_SECONDS);
    if (check_name(operands, err) < 0 || chore_do(&chore, err) < 0)
        return -1;
    return chore_report(&chore, "commit");
}

const struct command workspace_put_command = {
    "workspace put",
    "NAME LOCAL [PATH]",
    2,
    3,
    "Copy a file, or what a folder holds, into a workspace; - is standard input.",
    SETTINGS(UPLOAD_SETTINGS, CHORE_SETTINGS, BLOB_SETTINGS),
    put,
};

const struct command workspace_git_init_command = {
    "workspace git-init",
    "NAME",
    1,
    1,
    "Make a workspace a git repository with a first commit, unless it is one.",
    SETTINGS(CHORE_SETTINGS, SETTING_TENANT),
    git_init,
};
