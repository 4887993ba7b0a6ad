#include "worker/plan/access.h"

#include "shared/base/text.h"
#include "shared/record/mount.h"

static void add_mounts(const struct json *mounts, struct plan *plan)
{
    JSON_FOR_EACH(mount, mounts)
        plan_add_mount(plan, json_get_string(mount, "source"), json_get_string(mount, "target"),
                       mount_mode_of(mount));
}

void access_add_mounts(const struct plan_spec *spec, struct plan *plan)
{
    if (spec->unit)
        add_mounts(json_get(spec->unit->extras, "mounts"), plan);
    add_mounts(json_get(spec->request->document, "mounts"), plan);
}

/* These are set later than the plan is made, by an image, or on an agent's stdin. */
static bool is_reserved(const struct unit *unit, const char *name)
{
    const struct json *manifest = unit ? unit->manifest->document : NULL;
    JSON_FOR_EACH(variable, json_get(manifest, "environment_variables"))
        if (text_equal(json_get_string(variable, "name"), name))
            return true;
    return text_equal(name, "PATH") || text_after(name, "RUNFLEET_") || text_after(name, "ZEROTH_");
}

static int add_to_step(const struct plan_spec *spec, struct strings *environment, struct error *err)
{
    JSON_FOR_EACH(ref, json_get(spec->request->document, "secrets")) {
        const char *name = json_key(ref);
        if (is_reserved(spec->unit, name) || strings_variable(environment, name))
            return error_set(err, ERR_SECRET_NOT_ALLOWED,
                             "a secret cannot be called %.100s, as the sandbox, the unit or the "
                             "request sets that variable; choose another name",
                             name);
        if (!unit_is_agent(spec->unit))
            strings_set_variable(environment, name, secrets_value(spec->secrets, json_string(ref)));
    }
    return 0;
}

int access_add_secrets(const struct plan_spec *spec, struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        struct step_spec *step = &plan->steps[i].spec;
        if ((step->kind == STEP_COMMAND || step->kind == STEP_TOOL) &&
            add_to_step(spec, &step->environment, err) < 0)
            return -1;
    }
    return 0;
}
