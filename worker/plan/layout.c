#include "worker/plan/layout.h"

#include <ctype.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/format/base64.h"
#include "shared/record/mount.h"
#include "worker/plan/files.h"

#define RUNS_FOLDER "runs"

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

/* As a whole word: CMAKE_RUNTIME_OUTPUT_DIRECTORY does not name OUTPUT_DIR. */
static bool text_names(const char *text, const char *variable)
{
    for (const char *at = text; at && (at = strstr(at, variable)); at++)
        if ((at == text || !is_word_character(at[-1])) && !is_word_character(at[strlen(variable)]))
            return true;
    return false;
}

static bool value_names(const struct json *value, const char *variable)
{
    JSON_FOR_EACH(item, value)
        if (value_names(item, variable))
            return true;
    return text_names(json_string(value), variable);
}

/* The program may be a script that comes with the request. */
static bool program_names(const struct request *request, const char *variable)
{
    JSON_FOR_EACH(file, json_get(request->document, "files")) {
        AUTO_BUFFER struct buffer decoded = { 0 };
        if (json_get_string(file, "base64"))
            base64_decode(&decoded, json_get_string(file, "base64"));
        if (text_names(json_get_string(file, "text"), variable) ||
            text_names(buffer_text(&decoded), variable))
            return true;
    }
    return value_names(request->body, variable);
}

/* A file of the request needs no such test, as the folders that lead to it are made with it. */
static bool is_collected_from(const struct plan_spec *spec, const char *folder)
{
    const struct collect_spec *collect = spec->staged_files ? spec->staged_files->collect : NULL;
    for (size_t i = 0; collect && i < collect->globs.count; i++) {
        const char *inner = path_within(collect->globs.items[i], folder);
        if (inner && *inner)
            return true;
    }
    return false;
}

static bool wants_all(const struct request *request)
{
    return json_is_true(json_get(request->document, "layout"));
}

static void make_folder(struct plan *plan, const char *folder)
{
    for (size_t i = 0; i <= plan->main_step; i++) /* A tool first checks that its `cwd` exists. */
        if (i == plan->main_step || plan->steps[i].spec.kind == STEP_TOOL)
            strings_add(&plan->steps[i].spec.folders, folder);
    files_add_scaffold(plan, folder);
}

/* Sets the variable, and gives whether the program reaches the folder by it. It does not if the
 * variable was set already, and so names another. */
static bool name_folder(const struct plan_spec *spec, struct plan *plan, const char *variable,
                        const char *folder)
{
    if (strings_variable(&plan->steps[plan->main_step].spec.environment, variable))
        return false;
    AUTO_FREE char *path = path_join(*folder == '/' ? "" : WORKSPACE_PATH, folder);
    for (size_t i = plan->main_step; plan_is_main_step(plan, i); i++)
        strings_set_variable(&plan->steps[i].spec.environment, variable, path);
    return *folder && program_names(spec->request, variable);
}

static void add_run_folder(const struct plan_spec *spec, struct plan *plan)
{
    /* Nothing would ever remove it from a folder of the host. */
    bool is_apart = policy_pinned_folder(spec->policy, spec->request->workspace) != NULL;
    AUTO_BUFFER struct buffer own = { 0 };
    struct timestamp time = clock_format(spec->received_ms);
    buffer_add_text(&own, is_apart ? TEMPORARY_PATH "/run_" : RUNS_FOLDER "/run_");
    for (const char *at = time.text; *at; at++)
        if (!strchr("-:Z", *at))
            buffer_add_char(&own, *at);
    buffer_printf(&own, "_%.8s", spec->operation_key);

    bool is_named = name_folder(spec, plan, "RUN_DIR", buffer_text(&own));
    bool wants_runs = wants_all(spec->request) || is_collected_from(spec, RUNS_FOLDER);
    if (wants_runs || (is_named && !is_apart))
        make_folder(plan, RUNS_FOLDER);
    if (wants_runs || is_named)
        make_folder(plan, buffer_text(&own));
}

void layout_add(const struct plan_spec *spec, struct plan *plan)
{
    static const struct {
        const char *variable, *folder;
    } usual[] = {
        { "SKILLS_DIR", "skills" },
        { "WORK_DIR", "work" },
        { "OUTPUT_DIR", OUTPUT_FOLDER },
    };
    if (!wants_all(spec->request) &&
        (spec->unit || plan->steps[plan->main_step].spec.kind != STEP_COMMAND))
        return;
    name_folder(spec, plan, "WORKSPACE_DIR", "");
    for (size_t i = 0; i < ARRAY_LENGTH(usual); i++)
        if (name_folder(spec, plan, usual[i].variable, usual[i].folder) ||
            wants_all(spec->request) || is_collected_from(spec, usual[i].folder))
            make_folder(plan, usual[i].folder);
    add_run_folder(spec, plan);
}
