#include "worker/plan/compile.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/admission.h"
#include "shared/record/large.h"
#include "shared/record/mount.h"
#include "shared/record/tick.h"
#include "worker/plan/access.h"
#include "worker/plan/agent.h"
#include "worker/plan/batch.h"
#include "worker/plan/blocks.h"
#include "worker/plan/container.h"
#include "worker/plan/files.h"
#include "worker/plan/fold.h"
#include "worker/plan/input.h"
#include "worker/plan/layout.h"
#include "worker/plan/output.h"
#include "worker/plan/python.h"
#include "worker/plan/resident.h"
#include "worker/plan/runtimes.h"
#include "worker/plan/tools.h"
#include "worker/plan/variables.h"

#define INLINE_FILE_NAME "main.py"

static int compile_exec(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    const struct request *request = spec->request;
    const char *cwd = json_get_string(request->body, "cwd");
    const char *text = json_get_string(request->body, "stdin");
    AUTO_FREE char *clean = path_normalise(cwd ? cwd : ".");
    if (!clean)
        return error_set(err, ERR_INPUT_INVALID, "/exec/cwd must not hold \"..\"");
    if (text && json_first(request->input))
        return error_set(err, ERR_INPUT_INVALID,
                         "`exec` reads `input` on its standard input, so give that or /exec/stdin");

    AUTO_FREE char *directory = path_join(clean[0] == '/' ? "" : WORKSPACE_PATH, clean);
    struct step *step = plan_add_command(plan, directory, spec->python);
    if (json_get(request->body, "shell")) {
        strings_add(&step->spec.argv, SHELL_PROGRAM);
        strings_add(&step->spec.argv, "-c");
        strings_add(&step->spec.argv, json_get_string(request->body, "shell"));
    }
    json_to_strings(json_get(request->body, "argv"), &step->spec.argv);
    variables_inherit(&step->spec.environment, spec->variables, spec->policy, NULL);
    variables_of_map(&step->spec.environment, json_get(request->body, "env"));
    if (text)
        json_add_bytes_to(&step->input, text);
    else if (json_first(request->input))
        json_write(&step->input, request->input, JSON_SPACED);
    return 0;
}

static void add_read_only_paths(const struct unit *unit, struct sandbox_spec *sandbox)
{
    json_to_strings(json_get(unit->extras, "read_only_paths"), &sandbox->read_only_paths);
    if (unit->manifest->mode == MODE_REPOSITORY)
        strings_add(&sandbox->read_only_paths, REPOSITORY_CHECKOUT_FOLDER);
}

/* Adds the step that puts its program in place, if it needs one. */
static struct strings add_program(const struct manifest *manifest, const char *directory,
                                  struct plan *plan)
{
    if (manifest->mode == MODE_NATIVE)
        return python_add_shim(plan, manifest);
    if (manifest->mode == MODE_INLINE)
        json_add_bytes_to(&plan_add_helper(plan, STEP_STAGE, INLINE_FILE_NAME, directory)->input,
                          json_string(json_at(manifest->document, "/artifact_source/source")));
    if (manifest->mode != MODE_INLINE || json_at(manifest->document, "/run_config/command/0"))
        return manifest_command(manifest);
    struct strings argv = { 0 };
    strings_add_split(&argv, "python3 -I " INLINE_FILE_NAME, ' ');
    return argv;
}

static bool is_resident(const struct plan_spec *spec)
{
    return spec->unit && spec->unit->residence.max_runs > 0;
}

static bool takes_batches(const struct plan_spec *spec)
{
    return spec->unit && spec->unit->batching.max > 0;
}

/* A resident gets its input with the call, and a batch once its members are known. */
static int inject(const struct plan_spec *spec, const char *file_path, struct injection *injection,
                  struct error *err)
{
    if (unit_is_agent(spec->unit))
        return agent_write_input(spec, &injection->stdin_bytes, err);
    if (is_resident(spec) || takes_batches(spec))
        return input_check_type(spec->request->input, err);
    return input_inject(spec->unit->manifest->input_mode, spec->request->input, file_path,
                        injection, err);
}

static int compile_unit(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    const struct manifest *manifest = spec->unit->manifest;
    AUTO_FREE char *directory = path_join(WORKSPACE_PATH, spec->unit->working_directory);
    AUTO_FREE char *input_path = path_join(directory, INPUT_FILE_NAME);
    DONE(injection_done) struct injection injection = { 0 };
    bool is_agent = unit_is_agent(spec->unit);
    if (inject(spec, input_path, &injection, err) < 0)
        return -1;

    add_read_only_paths(spec->unit, &plan->sandbox);
    struct strings argv = add_program(manifest, directory, plan);
    if (injection.file.size > 0)
        plan_add_helper(plan, STEP_STAGE, INPUT_FILE_NAME, directory)->input =
            buffer_take(&injection.file);

    /* The file of an earlier run must not pass for this one's. */
    if (manifest->output_mode == OUTPUT_FILE_JSON && spec->keeping == KEEPING_JOINS)
        plan_add_helper(plan, STEP_STAGE, OUTPUT_FILE_NAME, directory);

    const char *python = python_for(spec->unit, spec->python);
    struct step *step = plan_add_command(plan, directory, python);
    step->spec.argv = argv;
    python_substitute(&step->spec.argv, python);
    strings_add_all(&step->spec.argv, &injection.arguments);
    variables_inherit(&step->spec.environment, spec->variables, spec->policy, spec->unit);
    variables_of_manifest(&step->spec.environment, manifest, is_agent ? NULL : spec->secrets);
    if (injection.variables.count > 0)
        strings_set_variables(&step->spec.environment, &injection.variables);
    step->input = buffer_take(&injection.stdin_bytes);

    if (manifest->output_mode == OUTPUT_FILE_JSON && !is_resident(spec)) {
        AUTO_FREE char *output_path = path_join(directory, OUTPUT_FILE_NAME);
        strings_set_variable(&step->spec.environment, "ZEROTH_OUTPUT_FILE", output_path);
        plan_add_helper(plan, STEP_COLLECT, OUTPUT_FILE_NAME, directory);
    }
    return 0;
}

static bool requires_hard_isolation(const struct plan_spec *spec)
{
    const struct unit *unit = spec->unit;
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (i != LIMIT_TIMEOUT_SECONDS &&
            (spec->request->limits.amount[i] > 0 || (unit && unit->limits.amount[i] > 0)))
            return true;
    return json_is_set(json_at(spec->request->document, "/limits/network_access")) ||
           (unit &&
            json_is_set(json_at(unit->manifest->document, "/resource_limits/network_access")));
}

static int64_t demands_of(const struct plan_spec *spec)
{
    const struct manifest *manifest = spec->unit ? spec->unit->manifest : NULL;
    bool is_foreign = manifest ? manifest->mode == MODE_INLINE || manifest->mode == MODE_REPOSITORY
                               : spec->request->kind != KIND_EXEC;
    return (requires_hard_isolation(spec) ? DEMAND_HARD_ISOLATION : 0) |
           (is_foreign ? DEMAND_DISTRUST : 0);
}

/* A request cannot give a unit more than its manifest asks for. */
static bool wants_network(const struct plan_spec *spec)
{
    if (spec->request->kind != KIND_UNIT)
        return spec->request->asks_for_network;
    return unit_wants_network(spec->unit) && !spec->request->refuses_network;
}

static int compile_program(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    if (spec->unit)
        return compile_unit(spec, plan, err);
    if (plan->kind != KIND_TOOL)
        return (plan->kind == KIND_CODE ? blocks_compile : compile_exec)(spec, plan, err);
    tools_compile(spec, plan);
    return 0;
}

static void set_everywhere(struct plan *plan, const char *name, const char *value)
{
    for (size_t i = plan->main_step; plan_is_main_step(plan, i); i++)
        strings_set_variable(&plan->steps[i].spec.environment, name, value);
}

static void name_run(const struct plan_spec *spec, struct plan *plan)
{
    set_everywhere(plan, "RUNFLEET_RUN_ID", spec->run_id);
    set_everywhere(plan, "RUNFLEET_OPERATION_KEY", spec->operation_key);
    if (spec->tick)
        set_everywhere(plan, "RUNFLEET_TICK", tick_format(spec->tick).text);
    const struct context *context = &spec->request->context;
    if (*context->traceparent)
        set_everywhere(plan, "TRACEPARENT", context->traceparent);
    if (context->tracestate)
        set_everywhere(plan, "TRACESTATE", context->tracestate);
}

static void heed_request(const struct request *request, struct plan *plan)
{
    struct step *step = &plan->steps[plan->main_step];
    step->spec.terminal = (struct terminal_size){ request->live.rows, request->live.columns };
    if (request->live.rows > 0 && !strings_variable(&step->spec.environment, "TERM"))
        strings_add(&step->spec.environment, "TERM=xterm");
    plan->has_large_output =
        request->allows_large_output && plan->kind != KIND_CODE && plan->kind != KIND_TOOL;
    if (plan->has_large_output)
        step->output_limit = LARGE_VALUE_BYTES_MAX;
}

static int check_sizes(const struct plan *plan, struct error *err)
{
    const struct sandbox_spec *sandbox = &plan->sandbox;
    size_t size = strings_bytes(&sandbox->mount_sources) + strings_bytes(&sandbox->mount_targets);
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        size_t own = strings_bytes(&step->spec.argv) + strings_bytes(&step->spec.environment) +
                     strlen(step->spec.directory);
        size = own > size ? own : size;
    }
    if (size > COMMAND_BYTES_MAX)
        return error_set(err, ERR_INPUT_INVALID,
                         "the arguments and variables take %zu bytes and the limit is %zu; pass "
                         "large input on stdin or in a file",
                         size, COMMAND_BYTES_MAX);
    return 0;
}

int plan_compile(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    plan_init(plan, spec->limits, spec->tree);
    plan->kind = spec->request->kind;
    plan->sandbox.tenant = string_copy(spec->policy->tenant);
    plan->sandbox.demands = demands_of(spec);
    plan->sandbox.has_network = wants_network(spec);
    if (files_compile_in(spec, plan, err) < 0 || compile_program(spec, plan, err) < 0)
        return -1;
    layout_add(spec, plan);
    heed_request(spec->request, plan);
    access_add_mounts(spec, plan);
    if (container_compile(spec, plan, err) < 0 || access_add_secrets(spec, plan, err) < 0 ||
        files_compile_out(spec, plan, err) < 0)
        return -1;
    if (is_resident(spec))
        resident_compile(spec, plan);
    else if (!takes_batches(spec))
        name_run(spec, plan);
    if (takes_batches(spec) && batch_compile(spec, plan, err) < 0)
        return -1;
    runtimes_inform(plan);
    plan->is_for_container = spec->has_containers;
    if (!plan->is_for_container)
        plan_fold_texts(plan);
    return check_sizes(plan, err);
}

void plan_set_attempt(struct plan *plan, int64_t attempt)
{
    set_everywhere(plan, "RUNFLEET_ATTEMPT", text_of_integer(attempt).text);
}
