#include "worker/process/config.h"

#include <stdlib.h>

static void config_free(struct generation *generation)
{
    struct config *config = CONTAINER_OF(generation, struct config, generation);
    vault_done(&config->vault);
    strings_done(&generation->variables);
    catalog_done(&generation->catalog);
    schedules_done(&generation->schedules);
    policies_done(&generation->policies);
    free(config);
}

struct config *config_new(void)
{
    struct config *config = NEW(struct config);
    config->generation =
        (struct generation){ .vault = &config->vault, .holders = 1, .free = config_free };
    return config;
}

static void keep_granted_variables(struct generation *generation)
{
    for (size_t i = 0; i < generation->policies.count; i++) {
        JSON_FOR_EACH(name, json_get(generation->policies.items[i].document, "environment")) {
            const char *value = getenv(json_string(name));
            if (value)
                strings_set_variable(&generation->variables, json_string(name), value);
        }
    }
}

int config_read_policies(struct config *config, const struct settings *settings, struct error *err)
{
    struct policies *policies = &config->generation.policies;
    if (policies_read(settings, policies, err) < 0 || policies_check_tenants(policies, err) < 0 ||
        schedules_read(settings, policies, &config->generation.schedules, err) < 0)
        return -1;
    keep_granted_variables(&config->generation);
    return 0;
}
