/* The commands that run something on the fleet as if it ran here. */
#include <unistd.h>

#include "producer/commands/commands.h"
#include "producer/live/remote.h"

#define SHELL_SECONDS 3600
#define SHELL_CHOICE "command -v bash >/dev/null && exec bash; exec sh"

static struct json *request_for(const struct strings *operands, size_t first)
{
    struct json *request = json_new_object();
    struct json *argv = json_put(object_under(request, "exec"), "argv", json_new_array());
    for (size_t i = first; i < operands->count; i++)
        json_append(argv, json_new_string(operands->items[i]));
    return request;
}

static int exec(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_JSON struct json *request = request_for(operands, 0);
    if (request_check_texts(operands, err) < 0)
        return -1;
    return remote_run(settings, request, settings_switch(settings, SETTING_TERMINAL), err);
}

static int exec_in_workspace(const struct settings *settings, const struct strings *operands,
                             struct error *err)
{
    AUTO_JSON struct json *request = request_for(operands, 1);
    json_put_string(request, "workspace", operands->items[0]);
    if (request_check_texts(operands, err) < 0)
        return -1;
    return remote_run(settings, request, settings_switch(settings, SETTING_TERMINAL), err);
}

static int shell(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_JSON struct json *request = json_new_object();
    json_put_string(object_under(request, "exec"), "shell", SHELL_CHOICE);
    json_put_string(request, "workspace", operands->items[0]);
    json_put_integer(object_under(request, "limits"), "timeout_seconds", SHELL_SECONDS);
    if (request_check_texts(operands, err) < 0)
        return -1;
    return remote_run(settings, request, isatty(STDIN_FILENO), err);
}

const struct command exec_command = {
    "exec",
    "-- COMMAND...",
    1,
    SIZE_MAX,
    "Run one command in a sandbox, and pass on its input, its output and its exit code.",
    SETTINGS(SETTING_WORKSPACE, SETTING_TERMINAL, SETTING_DETACH, REMOTE_SETTINGS, SETTING_JSON),
    exec,
};

const struct command workspace_exec_command = {
    "workspace exec",
    "NAME -- COMMAND...",
    2,
    SIZE_MAX,
    "Run one command on a workspace, as `exec --workspace NAME` does.",
    SETTINGS(SETTING_TERMINAL, SETTING_DETACH, REMOTE_SETTINGS, SETTING_JSON),
    exec_in_workspace,
};

const struct command workspace_shell_command = {
    "workspace shell",
    "NAME",
    1,
    1,
    "Open a shell on a workspace, which is saved when the shell ends.",
    SETTINGS(REMOTE_SETTINGS),
    shell,
};
