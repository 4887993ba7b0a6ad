#include "worker/plan/variables.h"

#include "shared/base/text.h"

static bool is_wanted(const struct unit *unit, const char *name)
{
    const struct json *wanted = unit ? json_get(unit->extras, "allowed_env_keys") : NULL;
    JSON_FOR_EACH(each, wanted)
        if (text_equal(json_string(each), name))
            return true;
    return !wanted;
}

void variables_inherit(struct strings *environment, const struct strings *workers_own,
                       const struct policy *policy, const struct unit *unit)
{
    JSON_FOR_EACH(name, json_get(policy->document, "environment")) {
        const char *value = strings_variable(workers_own, json_string(name));
        if (value && is_wanted(unit, json_string(name)))
            strings_set_variable(environment, json_string(name), value);
    }
}

void variables_of_manifest(struct strings *environment, const struct manifest *manifest,
                           const struct secrets *secrets)
{
    variables_of_map(environment, json_at(manifest->document, "/run_config/environment"));
    JSON_FOR_EACH(variable, json_get(manifest->document, "environment_variables")) {
        const char *ref = json_get_string(variable, "secret_ref");
        const char *value = json_get_string(variable, "value");
        if (ref && *ref)
            value = secrets ? secrets_value(secrets, ref) : NULL;
        if (value)
            strings_set_variable(environment, json_get_string(variable, "name"), value);
    }
}

void variables_of_map(struct strings *environment, const struct json *map)
{
    JSON_FOR_EACH(variable, map)
        strings_set_variable(environment, json_key(variable), json_string(variable));
}
