#include "worker/plan/tools.h"

#include <inttypes.h>
#include <string.h>

#include "shared/base/embed.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/admission.h"
#include "shared/record/files.h"
#include "shared/record/mount.h"
#include "shared/record/result.h"
#include "shared/record/tool.h"
#include "worker/plan/blocks.h"
#include "worker/plan/excerpt.h"
#include "worker/plan/variables.h"

/* Of each stream of a command, in the text. */
#define SHOWN_BYTES_MAX (64 * KIB)
#define INTERPRETER_NAME "runfleet-python.py"

EMBED_TEXT(interpreter, "worker/sandbox/guest/interpreter.py");

/* A step makes its folder if that is missing, and a model's mistyped one would then look empty. */
static void add_cwd_check(const char *path, struct plan *plan)
{
    struct step *step = plan_add_helper(plan, STEP_TOOL, "check_cwd", WORKSPACE_PATH);
    strings_add(&step->spec.argv, path);
    while (step->spec.argv.count < TOOL_ARGUMENT_COUNT)
        strings_add(&step->spec.argv, "-1");
}

/* In a kept sandbox, the script goes to an interpreter that stays. */
static struct step *add_python(const struct plan_spec *spec, const char *code,
                               const char *directory, struct plan *plan)
{
    blocks_add_script(spec, plan, LANGUAGE_PYTHON, 0, code);
    if (spec->keeping == KEEPING_NONE)
        return blocks_add_command(spec, plan, LANGUAGE_PYTHON, 0, directory);

    buffer_add_text(&plan_add_helper(plan, STEP_STAGE, INTERPRETER_NAME, TEMPORARY_PATH)->input,
                    interpreter);
    struct step *step = blocks_add_command(spec, plan, LANGUAGE_PYTHON, 0, directory);
    AUTO_STRINGS struct strings plain = step->spec.argv;
    step->spec.argv = (struct strings){ 0 };
    strings_add(&step->spec.argv, plain.items[0]);
    strings_add_split(&step->spec.argv, "-I -B " TEMPORARY_PATH "/" INTERPRETER_NAME, ' ');
    strings_add(&step->spec.argv, plain.items[1]);
    return step;
}

static void compile_command(const struct plan_spec *spec, const char *path, struct plan *plan)
{
    const struct json *arguments = json_get(spec->request->body, "arguments");
    AUTO_FREE char *directory = path_join(WORKSPACE_PATH, path);
    struct step *step;
    if (!text_equal(path, "."))
        add_cwd_check(path, plan);
    if (tool_of(spec->request->body) == TOOL_RUN_PYTHON) {
        step = add_python(spec, json_get_string(arguments, "code"), directory, plan);
    } else {
        step = plan_add_command(plan, directory, spec->python);
        strings_add_split(&step->spec.argv, SHELL_PROGRAM " -c", ' ');
        strings_add(&step->spec.argv, json_get_string(arguments, "command"));
        variables_inherit(&step->spec.environment, spec->variables, spec->policy, NULL);
    }
    step_shorten(step, json_double(json_get(arguments, "timeout"), 0));
    plan->limits.amount[LIMIT_TIMEOUT_SECONDS] = (double)step->spec.timeout_ms / 1e3;
    if (json_get_string(arguments, "stdin"))
        json_add_bytes_to(&step->input, json_get_string(arguments, "stdin"));
}

static int64_t line_number(const struct json *arguments, const char *key, const char *other_key)
{
    const struct json *value = json_get(arguments, json_get(arguments, key) ? key : other_key);
    return json_is_set(value) ? json_integer(value, INT64_MAX) : -1;
}

static void compile_helper(const struct json *call, const char *path, struct plan *plan)
{
    const struct json *arguments = json_get(call, "arguments");
    int64_t numbers[TOOL_ARGUMENT_COUNT] = {
        [TOOL_FIRST_LINE] = line_number(arguments, "start_line", "from_line"),
        [TOOL_LAST_LINE] = line_number(arguments, "end_line", "to_line"),
        [TOOL_MAX_CHARS] = json_integer(json_get(arguments, "max_chars"), -1),
        [TOOL_AS_HEX] = json_is_true(json_get(arguments, "binary_as_hex")),
        [TOOL_NUMBERS_LINES] = json_is_true(json_get(arguments, "line_numbers")),
    };
    file_mode_read(json_get(arguments, "mode"), -1, &numbers[TOOL_MODE], &(struct error){ 0 });

    plan->main_step = plan->step_count;
    struct step *step =
        plan_add_helper(plan, STEP_TOOL, json_get_string(call, "name"), WORKSPACE_PATH);
    step->output_limit = STREAM_BYTES_MAX;
    step_shorten(step, plan->limits.amount[LIMIT_TIMEOUT_SECONDS]);
    strings_add(&step->spec.argv, path);
    for (size_t i = TOOL_PATH + 1; i < TOOL_ARGUMENT_COUNT; i++)
        strings_add_owned(&step->spec.argv, string_format("%" PRId64, numbers[i]));
    if (json_get_string(arguments, "content"))
        json_add_bytes_to(&step->input, json_get_string(arguments, "content"));
}

void tools_compile(const struct plan_spec *spec, struct plan *plan)
{
    const struct json *call = spec->request->body;
    AUTO_FREE char *path = tool_path(call);
    if (tool_of(call) == TOOL_SHELL || tool_of(call) == TOOL_RUN_PYTHON)
        compile_command(spec, path, plan);
    else
        compile_helper(call, path, plan);
    plan->steps[plan->main_step].keeps_tails = true;
}

static struct json *tell_of_command(const struct plan *plan, const struct step_outcome *step,
                                    const struct secrets *secrets, const struct json *result)
{
    AUTO_BUFFER struct buffer text = { 0 };
    const char *reason = json_get_string(result, "reason");
    const char *errors = json_get_string(result, "stderr");
    excerpt_add(&text, json_get_string(result, "stdout"), &step->output, secrets, SHOWN_BYTES_MAX);
    if (*errors) {
        buffer_add_text(&text, "\n[stderr]\n");
        excerpt_add(&text, errors, &step->errors, secrets, SHOWN_BYTES_MAX);
    }
    if (text_equal(reason, error_name(ERR_NONZERO_EXIT)))
        buffer_printf(&text, "\n[exit code: %s]", json_number_text(json_get(result, "exit_code")));
    else if (text_equal(reason, error_name(ERR_TIMEOUT)))
        buffer_printf(&text, "\n[timeout after %gs]", plan->limits.amount[LIMIT_TIMEOUT_SECONDS]);
    bool is_told = !reason || text_equal(reason, error_name(ERR_NONZERO_EXIT)) ||
                   text_equal(reason, error_name(ERR_TIMEOUT));
    const char *message = json_get_string(result, "message");
    if (message && (!is_told || strstr(message, RESULT_LIMIT_MET)))
        buffer_printf(&text, "\n[%s]", message);
    struct slice trimmed = text_trim(buffer_slice(&text));
    return json_new_bytes(trimmed.size > 0 ? trimmed : slice_of("(no output)"));
}

/* The other file tools bound their own answers. */
static bool lists_files(const struct plan *plan)
{
    return text_equal(plan->steps[plan->main_step].spec.argv.items[TOOL_NAME], "list_files");
}

void tools_write(const struct plan *plan, const struct outcome *outcome,
                 const struct secrets *secrets, struct json *result)
{
    const struct step_outcome *step = &outcome->steps[plan->main_step];
    struct json *output = json_put(result, "output", json_new_object());
    if (plan->steps[plan->main_step].spec.kind == STEP_COMMAND) {
        json_add(output, "text", tell_of_command(plan, step, secrets, result));
        return;
    }
    if (text_equal(json_get_string(result, "reason"), error_name(ERR_NONZERO_EXIT))) {
        struct error failure;
        error_record(&failure, ERR_TOOL_FAILED, 0, "%s", json_get_string(result, "stderr"));
        result_set_verdict(result, &failure);
    }
    if (!json_get_string(result, "reason") && lists_files(plan)) {
        AUTO_BUFFER struct buffer text = { 0 };
        excerpt_add(&text, json_get_string(result, "stdout"), &step->output, secrets,
                    SHOWN_BYTES_MAX);
        json_add(output, "text", json_new_bytes(buffer_slice(&text)));
        return;
    }
    const char *key = json_get_string(result, "reason") ? "message" : "stdout";
    json_add(output, "text", json_copy(json_get(result, key)));
}

static void tell_of_left_out(struct buffer *text, const struct json *workspace)
{
    AUTO_STRINGS struct strings paths = { 0 };
    json_to_strings(json_get(workspace, "left_out"), &paths);
    AUTO_FREE char *named = strings_join(&paths, ", ");
    int64_t more = json_integer(json_get(workspace, "left_out_count"), 0) - (int64_t)paths.count;
    buffer_printf(text, "[not saved, as each holds a secret: %s", named);
    if (more > 0)
        buffer_printf(text, " and %" PRId64 " more", more);
    buffer_add_text(text, ". These are as they were before this call, and its other changes are "
                          "saved. Read a secret from its variable, or keep it in /tmp]");
}

void tools_tell_of_saving(enum saving saving, struct json *result)
{
    if (saving == SAVING_DONE && !json_at(result, "/workspace/left_out"))
        return;
    AUTO_BUFFER struct buffer text = { 0 };
    const char *so_far = json_string(json_at(result, "/output/text"));
    json_add_bytes_to(&text, so_far ? so_far : "");
    buffer_add_text(&text, text.size > 0 ? "\n" : "");
    switch (saving) {
    case SAVING_DONE:
        tell_of_left_out(&text, json_get(result, "workspace"));
        break;
    case SAVING_FAILED:
        buffer_printf(&text,
                      "[work lost: nothing that this call changed in the workspace was saved; %s]",
                      json_get_string(result, "message"));
        break;
    case SAVING_UNKNOWN:
        buffer_add_text(&text, "[work lost: the call was cut off, and what it changed in the "
                               "workspace may not have been saved; check that before you go on]");
        break;
    }
    json_add(json_put(result, "output", json_new_object()), "text",
             json_new_bytes(buffer_slice(&text)));
}

void tools_tell_of_lost_sandbox(struct json *result)
{
    const char *so_far = json_string(json_at(result, "/output/text"));
    if (!so_far)
        return;
    AUTO_FREE char *text = string_format(
        "%s\n[new sandbox: the earlier one has ended, with its processes, /tmp and Python "
        "variables. The workspace has its saved files]",
        so_far);
    json_put_string(json_get(result, "output"), "text", text);
}
