#include "producer/client/workspace/edit.h"

#include "shared/base/text.h"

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

static int begin(struct workspace_edit *edit, struct json *request, struct error *err)
{
    edit->blobs = blob_client_new(edit->fleet, edit->route->tenant);
    json_put_string(request, "workspace", edit->workspace);
    if (route_check_unbound(edit->route, err) < 0)
        return -1;
    return request_check_text(edit->workspace, err);
}

/* Sends `base` with `body` as its `kind`, and waits for the result. */
static int run_as(struct workspace_edit *edit, const struct json *base, const char *kind,
                  const struct json *body, struct json **ret_result, struct error *err)
{
    AUTO_JSON struct json *request = json_copy(base);
    json_put(request, kind, json_copy(body));
    json_put_string(request, "run_id", token_new().text);
    JSON_FOR_EACH(member, edit->members)
        json_put(request, json_key(member), json_copy(member));
    batch_done(&edit->batch);
    if (batch_add(&edit->batch, &edit->blobs, request, err) < 0)
        return -1;
    int status = sender_send(&edit->sender, &edit->batch, err);
    while (status == 0 && !*ret_result)
        status = sender_receive(&edit->sender, POLL_MS, ret_result, NULL, err);
    return status;
}

static bool has_reason(const struct json *result, enum error_code code)
{
    return text_equal(json_get_string(result, "reason"), error_name(code));
}

/* `exec` and `tool` do the same work, as a policy may allow only one of these kinds of request. */
static int run(struct workspace_edit *edit, const struct json *base, const struct json *exec,
               const struct json *tool, struct error *err)
{
    edit->sending.waits = true;
    if (sender_open(edit->fleet, edit->route, &edit->sending, &edit->sender, err) < 0 ||
        run_as(edit, base, "exec", exec, &edit->result, err) < 0)
        return -1;
    if (!has_reason(edit->result, ERR_KIND_NOT_ALLOWED) &&
        !has_reason(edit->result, ERR_RUNTIME_NOT_ALLOWED) &&
        !has_reason(edit->result, ERR_COMMAND_NOT_ALLOWED))
        return 0;

    AUTO_JSON struct json *second = NULL;
    if (run_as(edit, base, "tool", tool, &second, err) < 0)
        return -1;
    if (!has_reason(second, ERR_KIND_NOT_ALLOWED)) {
        json_free(edit->result);
        edit->result = TAKE(second);
    }
    return 0;
}

/* The request's files do the work, so its command only has to be harmless. */
int workspace_edit_put(struct workspace_edit *edit, const struct upload *upload, const char *path,
                       struct error *err)
{
    AUTO_JSON struct json *request = json_new_object();
    AUTO_JSON struct json *exec = json_new_object();
    AUTO_JSON struct json *tool = json_new_object();
    json_append(json_put(exec, "argv", json_new_array()), json_new_string("true"));
    json_put_string(tool, "name", "list_files");
    if (begin(edit, request, err) < 0 ||
        upload_into(&edit->blobs, upload, path, json_put(request, "files", json_new_array()), err) <
            0)
        return -1;
    return run(edit, request, exec, tool, err);
}

int workspace_edit_git_init(struct workspace_edit *edit, struct error *err)
{
    AUTO_JSON struct json *request = json_new_object();
    AUTO_JSON struct json *exec = json_new_object();
    AUTO_JSON struct json *tool = json_new_object();
    json_put_string(exec, "shell", git_script);
    json_put_string(tool, "name", "shell");
    struct json *arguments = json_put(tool, "arguments", json_new_object());
    json_put_string(arguments, "command", git_script);
    json_put_integer(arguments, "timeout", GIT_SECONDS);
    return begin(edit, request, err) < 0 ? -1 : run(edit, request, exec, tool, err);
}

void workspace_edit_done(struct workspace_edit *edit)
{
    sender_done(&edit->sender);
    batch_done(&edit->batch);
    blob_client_done(&edit->blobs);
    json_free(TAKE(edit->result));
}
