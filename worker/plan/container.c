#include "worker/plan/container.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/policy/container_grants.h"
#include "shared/record/mount.h"

const struct json *container_of(const struct unit *unit, const struct policy *policy)
{
    const struct json *own = unit ? json_get(unit->extras, "container") : NULL;
    return own ? own : json_get(policy->document, "container");
}

static void remove_options(struct json *options, const char *const *names)
{
    for (; *names; names++)
        json_free(json_remove(options, *names));
}

static void name_container(const struct json *options, const struct policy *policy,
                           struct sandbox_spec *sandbox)
{
    AUTO_STRINGS struct strings grants = { 0 };
    json_to_strings(json_get(policy->document, "container_grants"), &grants);
    AUTO_JSON struct json *whole = json_new_object();
    remove_options(json_add(whole, "options", json_copy(options)),
                   (const char *const[]){ "memory", "cpus", "env", "volumes", NULL });
    json_put_string(whole, "tenant", policy->tenant);
    json_put_boolean(whole, "may_be_root", container_is_granted(&grants, CONTAINER_ROOT_GRANT));
    sandbox->container = json_print(whole, JSON_COMPACT);
}

/* They lie above what every sandbox sets, and beneath the unit's and the request's. */
static void add_variables(const struct json *options, struct plan *plan)
{
    DONE(plan_done) struct plan bare = { 0 };
    plan_make_room(&bare, 1);
    const struct strings *usual = &plan_add_command(&bare, "/", "python3")->spec.environment;
    for (size_t i = 0; i < plan->step_count; i++) {
        struct step_spec *step = &plan->steps[i].spec;
        JSON_FOR_EACH(variable, step->kind == STEP_COMMAND ? json_get(options, "env") : NULL) {
            const char *value = strings_variable(&step->environment, json_key(variable));
            if (!value || text_equal(value, strings_variable(usual, json_key(variable))))
                strings_set_variable(&step->environment, json_key(variable), json_string(variable));
        }
    }
}

static void set_directory(const char *workdir, struct plan *plan)
{
    for (size_t i = 0; workdir && i < plan->step_count; i++) {
        struct step_spec *step = &plan->steps[i].spec;
        if (step->kind == STEP_COMMAND && text_equal(step->directory, WORKSPACE_PATH)) {
            free(step->directory);
            step->directory = string_copy(workdir);
        }
    }
}

int container_compile(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    const struct json *options = container_of(spec->unit, spec->policy);
    if (!options && spec->has_containers)
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the run names no container, and the policy of %s has none for it; see "
                         "--container, or `container` in the policy",
                         spec->policy->topic);
    if (!options)
        return 0;

    bool is_shared =
        json_get(options, "name") || json_get(json_get(options, "named_volumes"), WORKSPACE_PATH);
    if (spec->request->workspace && is_shared)
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the container keeps its " WORKSPACE_PATH " from one run to the next, and "
                         "that would end up in the workspace; use one without `name`, and without "
                         "a volume there");

    struct sandbox_spec *sandbox = &plan->sandbox;
    JSON_FOR_EACH(volume, json_get(options, "volumes"))
        plan_add_mount(plan, json_string(volume), json_key(volume), MOUNT_WRITE);
    /* A unit has a network only if it asks for one, as that decides whether it may be run again. */
    if (!spec->unit && container_wants_network(options))
        sandbox->has_network = !spec->request->refuses_network;
    if (container_turns_off(options, "network"))
        sandbox->has_network = false;
    set_directory(json_get_string(options, "workdir"), plan);
    add_variables(options, plan);
    name_container(options, spec->policy, sandbox);
    return 0;
}

struct json *container_of_build(const struct unit *unit, const struct policy *policy)
{
    static const char *const of_runs[] = {
        "name",    "remove",     "volumes", "named_volumes", "volumes_remove", "ports",
        "devices", "privileged", "workdir", "memory",        "cpus",           NULL,
    };
    struct json *options = json_copy(container_of(unit, policy));
    if (options)
        remove_options(options, of_runs);
    return options;
}

void container_compile_build(const struct unit *unit, const struct policy *policy,
                             struct plan *plan)
{
    AUTO_JSON struct json *options = container_of_build(unit, policy);
    if (!options)
        return;
    add_variables(options, plan);
    name_container(options, policy, &plan->sandbox);
}

void container_describe(const struct sandbox_end *end, struct json *sandbox)
{
    struct json *container = NULL;
    if (json_parse(slice_of(end->container), &container, &(struct error){ 0 }) < 0)
        return;
    json_add(sandbox, "container", container);
    JSON_FOR_EACH(name, json_get(container, "not_enforced"))
        json_free(json_remove(json_get(sandbox, "limits"), json_string(name)));
    if (!end->has_cgroup)
        json_put_string(sandbox, "enforced_by", "none");
}
