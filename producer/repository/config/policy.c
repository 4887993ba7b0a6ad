/* Step 6: whether the script asks for more than it may have. */
#include "producer/repository/config/config.h"
#include "shared/base/text.h"

const struct repository_policy repository_default_policy = {
    .max_cpu_cores = 1.0,
    .max_memory_mb = 2048,
    .max_timeout_seconds = 600,
    .max_processes = 64,
};

static bool is_reserved(const char *name)
{
    return text_equal(name, "PATH") || text_after(name, "ZEROTH_") || text_after(name, "PYTHON");
}

int repository_check_policy(const struct repository_config *config,
                            const struct repository_policy *policy, struct problems *problems)
{
    const struct {
        const char *field;
        double most;
    } ceilings[] = {
        { "/resources/cpu_cores", policy->max_cpu_cores },
        { "/resources/memory_mb", (double)policy->max_memory_mb },
        { "/resources/timeout_seconds", (double)policy->max_timeout_seconds },
        { "/resources/max_processes", (double)policy->max_processes },
    };
    int result = 0;

    for (size_t i = 0; i < ARRAY_LENGTH(ceilings); i++)
        if (json_double(json_at(config->script, ceilings[i].field), 0) > ceilings[i].most)
            result = repository_refuse(
                config, problems, ceilings[i].field, "resource_limit_above_ceiling",
                "the policy allows at most %.15g; ask for less, or have the ceiling raised",
                ceilings[i].most);

    if (repository_wants_network(config) && !policy->allow_network)
        result = repository_refuse(
            config, problems, "/network/access", "network_access_denied_by_policy",
            "the policy gives repositories no network; write none, or have it allowed");

    JSON_FOR_EACH(variable, json_get(config->script, "environment")) {
        AUTO_FREE char *field = string_format("/environment/%s", json_key(variable));
        if (is_reserved(json_key(variable)))
            result = repository_refuse(
                config, problems, field, "environment_key_reserved",
                "PATH and names that start with ZEROTH_ or PYTHON are reserved; use another name");
    }
    return result;
}
