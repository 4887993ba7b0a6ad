#include "worker/plan/build.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/files/tree.h"
#include "shared/record/mount.h"
#include "worker/plan/container.h"
#include "worker/plan/python.h"
#include "worker/plan/runtimes.h"
#include "worker/plan/variables.h"
#include "worker/plan/verdict.h"

/* Of the rule that dates a unit's files on disk, which decides what `make` builds. */
#define FILE_TIMES_VERSION 2

static const struct limits default_limits = { {
    [LIMIT_TIMEOUT_SECONDS] = 900,
    [LIMIT_MEMORY_MB] = 2048,
    [LIMIT_CPU_CORES] = 2,
    [LIMIT_MAX_PROCESSES] = 512,
    [LIMIT_DISK_MB] = 1024,
} };

struct cache_key cache_key_of(const struct json *parts)
{
    static const char *const names[] = {
        "runtime",      "runtime_version", "dependency_manifest",
        "build_config", "sandbox_policy",  "identity",
    };
    AUTO_JSON struct json *whole = json_new_object();
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        json_add(whole, names[i], json_copy(json_get(parts, names[i])));
    struct cache_key key;
    snprintf(key.text, sizeof key.text, CACHE_KEY_PREFIX "%s", digest_of_json(whole).text);
    return key;
}

static bool has_network(const struct build_spec *spec)
{
    return policy_names_unit(spec->policy, "build_network", spec->unit->manifest->unit_id);
}

static struct json *identity_of(const struct build_spec *spec)
{
    const struct manifest *manifest = spec->unit->manifest;
    struct json *identity = json_new_object();
    AUTO_STRINGS struct strings variables = { 0 };
    variables_inherit(&variables, spec->variables, spec->policy, spec->unit);
    struct json *names = json_add(identity, "allowed_env_keys", json_new_array());
    for (size_t i = 0; i < variables.count; i++) {
        const char *entry = variables.items[i];
        json_append(names, json_new_bytes((struct slice){ entry, strcspn(entry, "=") }));
    }

    strings_done(&variables);
    variables_of_manifest(&variables, manifest, NULL);
    struct json *overlay = json_add(identity, "overlay", json_new_object());
    for (size_t i = 0; i < variables.count; i++) {
        char *value = strchr(variables.items[i], '=');
        *value++ = '\0';
        json_add(overlay, variables.items[i], json_new_string(value));
    }

    struct json *scope = json_add(identity, "cache_identity", json_new_object());
    json_add(scope, "manifest", json_copy(json_get(manifest->document, "cache_identity_fields")));
    json_put_string(scope, "tenant_id", spec->policy->tenant);
    json_add(scope, "workspace_id", NULL);
    return identity;
}

struct cache_key build_cache_key(const struct build_spec *spec, const char *toolchain,
                                 const char *architecture)
{
    const struct manifest *manifest = spec->unit->manifest;
    AUTO_FREE char *version = string_format("%" PRId64, manifest->version);
    AUTO_JSON struct json *parts = json_new_object();
    json_add(parts, "runtime", json_copy(json_get(manifest->document, "runtime")));
    json_put_string(parts, "runtime_version", version);
    json_add(parts, "dependency_manifest", json_copy(json_get(manifest->document, "dependencies")));
    json_add(parts, "build_config", json_copy(json_get(manifest->document, "build_config")));
    json_add(parts, "sandbox_policy", json_copy(json_get(manifest->document, "resource_limits")));

    /* The formula leaves out all that tells two projects, or two hosts, apart. */
    struct json *identity = json_add(parts, "identity", identity_of(spec));
    struct json *ours = json_add(identity, "runfleet", json_new_object());
    json_put_string(ours, "unit_id", manifest->unit_id);
    json_put_string(ours, "files", spec->unit->files.text);
    json_put_string(ours, "working_directory", spec->unit->working_directory);
    json_put_string(ours, "toolchain", toolchain);
    json_put_string(ours, "python", spec->python);
    json_put_string(ours, "architecture", architecture);
    json_put_integer(ours, "file_times", FILE_TIMES_VERSION);
    AUTO_STRINGS struct strings granted = { 0 };
    variables_inherit(&granted, spec->variables, spec->policy, spec->unit);
    json_add(ours, "granted_variables", json_new_strings(&granted));
    json_put_boolean(ours, "network", has_network(spec));
    struct json *container = container_of_build(spec->unit, spec->policy);
    if (container)
        json_add(ours, "container", container);
    return cache_key_of(parts);
}

struct limits build_limits(const struct build_spec *spec)
{
    struct limits defaults = default_limits;
    defaults.amount[LIMIT_MEMORY_MB] =
        fmin(defaults.amount[LIMIT_MEMORY_MB], (double)spec->budget_mb);
    struct limits limits = limits_read(json_get(spec->unit->extras, "build_limits"));
    for (int i = 0; i < LIMIT_COUNT; i++) {
        double of_runs = spec->unit->limits.amount[i];
        if (limits.amount[i] <= 0)
            limits.amount[i] = of_runs > 0 ? of_runs : defaults.amount[i];
    }
    return limits_resolve(&limits, &(struct limits){ 0 }, &spec->policy->ceilings);
}

void build_compile(const struct build_spec *spec, struct plan *plan)
{
    const struct manifest *manifest = spec->unit->manifest;
    struct limits limits = build_limits(spec);
    plan_init(plan, &limits, spec->unit->files.text);
    plan->sandbox.has_network = has_network(spec);
    plan->shared_timeout_ms = llround(limits.amount[LIMIT_TIMEOUT_SECONDS] * 1e3);

    AUTO_STRINGS struct strings variables = { 0 };
    variables_inherit(&variables, spec->variables, spec->policy, spec->unit);
    variables_of_manifest(&variables, manifest, NULL);
    variables_of_map(&variables, json_at(manifest->document, "/build_config/environment"));
    python_add_install(plan, spec->unit, spec->python, &variables, has_network(spec));

    const struct json *command = json_at(manifest->document, "/build_config/command");
    if (manifest->mode == MODE_PROJECT && json_first(command)) {
        const char *python = python_for(spec->unit, spec->python);
        AUTO_FREE char *directory = path_join(WORKSPACE_PATH, spec->unit->working_directory);
        struct step_spec *step = &plan_add_command(plan, directory, python)->spec;
        json_to_strings(command, &step->argv);
        python_substitute(&step->argv, python);
        strings_set_variables(&step->environment, &variables);
    }
    plan_add_helper(plan, STEP_PACK, ".", WORKSPACE_PATH)->output_limit = PACK_BYTES_MAX;
    container_compile_build(spec->unit, spec->policy, plan);
    runtimes_inform(plan);
}

static int judge_step(const struct plan *plan, const struct outcome *outcome, size_t index,
                      struct error *err)
{
    struct plan up_to_here = *plan;
    up_to_here.main_step = index;
    const struct step_outcome *step = &outcome->steps[index];
    if (verdict_of_steps(&up_to_here, outcome, false, err) == 0)
        return 0;
    if (err->code == ERR_ISOLATION_UNAVAILABLE || err->code == ERR_IMAGE_UNAVAILABLE ||
        err->code == ERR_CONTAINER_NOT_ALLOWED || err->code == ERR_HOST_OUT_OF_MEMORY)
        return -1;

    if (err->code == ERR_OUT_OF_MEMORY || err->code == ERR_TIMEOUT)
        error_append(err, " (metadata.runfleet.build_limits has a build's own)");
    if (plan->steps[index].spec.kind == STEP_PACK && step->errors.bytes.size > 0)
        return error_set(err, ERR_BUILD_FAILED, "the build's products cannot be kept: %s",
                         step->errors.bytes.data);
    if (err->code == ERR_NONZERO_EXIT)
        error_append(err, "; stdout and stderr are the build's");
    if (err->code == ERR_NONZERO_EXIT && python_installs_offline(&plan->steps[index].spec))
        error_append(err, ". pip had no network: put the wheels into the unit's folder wheels, or "
                          "grant one with --allow-build-network or a policy's build_network");
    verdict_add_limits_met(plan, outcome, err);
    return error_wrap(err, ERR_BUILD_FAILED, "the build failed");
}

int build_judge(const struct plan *plan, const struct outcome *outcome, size_t *ret_step,
                struct error *err)
{
    for (*ret_step = 0; *ret_step < plan->step_count; ++*ret_step)
        if (judge_step(plan, outcome, *ret_step, err) < 0)
            return -1;
    return 0;
}
