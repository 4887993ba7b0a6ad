#include "worker/plan/compile.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/unit/admission.h"
#include "shared/unit/mount.h"
#include "worker/plan/input.h"
#include "worker/plan/output.h"

#define INLINE_FILE_NAME "main.py"

static void set_variables(struct strings *environment, const struct json *map)
{
    JSON_FOR_EACH(variable, map)
        strings_set_variable(environment, json_key(variable), json_string(variable));
}

static int compile_exec(const struct order *order, struct plan *plan, struct error *err)
{
    const struct request *request = order->request;
    const char *cwd = json_get_string(request->body, "cwd");
    const char *text = json_get_string(request->body, "stdin");
    AUTO_FREE char *clean = path_normalise(cwd ? cwd : ".");
    if (!clean)
        return error_set(err, ERR_INPUT_INVALID, "/exec/cwd must not hold \"..\"");
    if (text && json_first(request->input))
        return error_set(err, ERR_INPUT_INVALID,
                         "`exec` reads `input` on its standard input, so give that or /exec/stdin");

    AUTO_FREE char *directory = path_join(clean[0] == '/' ? "" : WORKSPACE_PATH, clean);
    struct step *step = plan_add_command(plan, directory, order->python);
    if (json_get(request->body, "shell")) {
        strings_add(&step->spec.argv, SHELL_PROGRAM);
        strings_add(&step->spec.argv, "-c");
        strings_add(&step->spec.argv, json_get_string(request->body, "shell"));
    }
    json_to_strings(json_get(request->body, "argv"), &step->spec.argv);
    set_variables(&step->spec.environment, json_get(request->body, "env"));
    if (text)
        json_add_bytes_to(&step->input, text);
    else if (json_first(request->input))
        json_write(&step->input, request->input, JSON_SPACED);
    return 0;
}

static void add_access(const struct unit *unit, struct sandbox_spec *sandbox)
{
    JSON_FOR_EACH(mount, json_get(unit->extras, "mounts")) {
        strings_add(&sandbox->mount_sources, json_get_string(mount, "source"));
        strings_add_owned(&sandbox->mount_targets,
                          path_normalise(json_get_string(mount, "target")));
        strings_add(&sandbox->mount_modes, json_is_true(json_get(mount, "writable")) ? "rw" : "ro");
    }
    json_to_strings(json_get(unit->extras, "read_only_paths"), &sandbox->read_only_paths);
}

static void add_unit_variables(const struct manifest *manifest, struct strings *environment)
{
    set_variables(environment, json_at(manifest->document, "/run_config/environment"));
    JSON_FOR_EACH(variable, json_get(manifest->document, "environment_variables"))
        if (json_get_string(variable, "value"))
            strings_set_variable(environment, json_get_string(variable, "name"),
                                 json_get_string(variable, "value"));
}

/* Input may hold many thousands of variables, so they are not set one by one. */
static void add_input_variables(const struct strings *variables, struct strings *environment)
{
    struct strings merged = { 0 };
    strings_add_all(&merged, variables);
    for (size_t i = 0; i < environment->count; i++) {
        const char *entry = environment->items[i];
        AUTO_FREE char *name = memory_copy(entry, strcspn(entry, "="));
        if (!strings_variable(variables, name))
            strings_add(&merged, entry);
    }
    strings_done(environment);
    *environment = merged;
}

static void add_unit_command(const struct order *order, struct strings *argv)
{
    const struct manifest *manifest = order->unit->manifest;
    *argv = manifest_command(manifest);
    if (manifest->mode == MODE_INLINE && !json_at(manifest->document, "/run_config/command/0")) {
        strings_done(argv);
        strings_add_split(argv, "python3 -I " INLINE_FILE_NAME, ' ');
    }
    if (text_equal(argv->items[0], "python3")) {
        free(argv->items[0]);
        argv->items[0] = string_copy(order->python);
    }
}

static int compile_unit(const struct order *order, struct plan *plan, struct error *err)
{
    const struct manifest *manifest = order->unit->manifest;
    if (manifest->mode != MODE_WRAPPED_COMMAND && manifest->mode != MODE_INLINE)
        return error_set(err, ERR_NOT_SUPPORTED, "this release does not run `%s` units",
                         unit_mode_names[manifest->mode]);

    AUTO_FREE char *directory = path_join(WORKSPACE_PATH, order->unit->working_directory);
    AUTO_FREE char *input_path = path_join(directory, INPUT_FILE_NAME);
    DONE(injection_done) struct injection injection = { 0 };
    if (input_inject(manifest->input_mode, order->request->input, input_path, &injection, err) < 0)
        return -1;

    add_access(order->unit, &plan->sandbox);
    plan->sandbox.has_network = unit_wants_network(order->unit) && !order->request->refuses_network;
    if (manifest->mode == MODE_INLINE)
        json_add_bytes_to(&plan_add_helper(plan, STEP_STAGE, INLINE_FILE_NAME, directory)->input,
                          json_string(json_at(manifest->document, "/artifact_source/source")));
    if (injection.file.size > 0)
        plan_add_helper(plan, STEP_STAGE, INPUT_FILE_NAME, directory)->input =
            buffer_take(&injection.file);

    struct step *step = plan_add_command(plan, directory, order->python);
    add_unit_command(order, &step->spec.argv);
    strings_add_all(&step->spec.argv, &injection.arguments);
    add_unit_variables(manifest, &step->spec.environment);
    if (injection.variables.count > 0)
        add_input_variables(&injection.variables, &step->spec.environment);
    step->input = buffer_take(&injection.stdin_bytes);

    if (manifest->output_mode == OUTPUT_FILE_JSON) {
        AUTO_FREE char *output_path = path_join(directory, OUTPUT_FILE_NAME);
        strings_set_variable(&step->spec.environment, "ZEROTH_OUTPUT_FILE", output_path);
        plan_add_helper(plan, STEP_COLLECT, OUTPUT_FILE_NAME, directory);
    }
    return 0;
}

int plan_compile(const struct order *order, struct plan *plan, struct error *err)
{
    const struct unit *unit = order->unit;
    struct limits limits = limits_resolve(unit ? &unit->limits : &(struct limits){ 0 },
                                          &order->request->limits, &order->policy->ceilings);
    plan_init(plan, &limits, unit ? unit->files.text : "");
    if ((unit ? compile_unit(order, plan, err) : compile_exec(order, plan, err)) < 0)
        return -1;

    struct step_spec *command = &plan->steps[plan->main_step].spec;
    strings_set_variable(&command->environment, "RUNFLEET_RUN_ID", order->run_id);
    strings_set_variable(&command->environment, "RUNFLEET_OPERATION_KEY", order->operation_key);
    size_t size = strings_bytes(&command->argv) + strings_bytes(&command->environment) +
                  strlen(command->directory);
    if (size > COMMAND_BYTES_MAX)
        return error_set(err, ERR_INPUT_INVALID,
                         "the arguments and variables take %zu bytes and the limit is %zu; pass "
                         "large input on stdin or in a file",
                         size, COMMAND_BYTES_MAX);
    return 0;
}

void plan_set_attempt(struct plan *plan, int64_t attempt)
{
    AUTO_FREE char *text = string_format("%" PRId64, attempt);
    strings_set_variable(&plan->steps[plan->main_step].spec.environment, "RUNFLEET_ATTEMPT", text);
}
