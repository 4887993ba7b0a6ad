#include "worker/process/config.h"

#include "worker/core/fault.h"

#include <inttypes.h>
#include <stdlib.h>

#include "shared/schema_registry/address.h"

struct config_tree {
    struct digest digest;
    struct cached_tree *held; /* May be NULL. */
};

static void config_tree_free(void *value)
{
    struct config_tree *tree = value;
    tree_cache_release(tree->held);
    free(tree);
}

static void config_free(struct generation *generation)
{
    struct config *config = CONTAINER_OF(generation, struct config, generation);
    map_clear(&config->trees, config_tree_free);
    strings_done(&config->broken_units);
    schema_registry_free(generation->schema_registry);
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

static int read_schema_registry(struct config *config, const struct settings *settings,
                                struct error *err)
{
    struct generation *generation = &config->generation;
    if (schema_registry_read(settings, &generation->schema_registry, err) < 0)
        return -1;
    if (generation->schema_registry || config->takes_decoded_records)
        return 0;
    for (size_t i = 0; i < generation->policies.count; i++) {
        const struct policy *policy = &generation->policies.items[i];
        if (policy->binding && binding_uses_schema_registry(policy->binding))
            return error_set(err, ERR_USAGE,
                             "the policy of %.249s has the format `registry`, which needs a schema "
                             "registry; start the worker with --schema-registry URL",
                             policy->topic);
    }
    return 0;
}

int config_read_policies(struct config *config, const struct settings *settings, struct error *err)
{
    struct policies *policies = &config->generation.policies;
    if (policies_read(settings, policies, err) < 0 || policies_check_tenants(policies, err) < 0 ||
        read_schema_registry(config, settings, err) < 0 ||
        schedules_read(settings, policies, &config->generation.schedules, err) < 0)
        return -1;
    keep_granted_variables(&config->generation);
    return 0;
}

int config_check_schedules(const struct config *config, const struct settings *settings,
                           struct error *err)
{
    const struct generation *generation = &config->generation;
    bool has_all_units = settings_list(settings, SETTING_TRUST)->count == 0;
    return schedules_check_requests(&generation->schedules, &generation->policies,
                                    has_all_units ? &generation->catalog : NULL, err);
}

struct storing {
    struct unit_keeper keeper;
    struct config *config;
    const struct store *store;
};

static int store_files(struct unit_keeper *keeper, const struct unit_folder *folder,
                       struct error *err)
{
    const struct storing *storing = CONTAINER_OF(keeper, struct storing, keeper);
    if (folder->pack.size == 0)
        return 0;
    if (store_add(storing->store, &folder->unit->files, buffer_slice(&folder->pack), err) < 0)
        return -1;
    config_note_tree(storing->config, &folder->unit->files);
    return 0;
}

static void note_broken(struct unit_keeper *keeper, const struct broken_unit *broken)
{
    config_note_broken_unit(CONTAINER_OF(keeper, struct storing, keeper)->config, broken);
}

int config_load_units(struct config *config, const char *path, const struct store *store,
                      struct error *err)
{
    struct storing storing = { { store_files, note_broken, fault_is_disks }, config, store };
    return units_load(path, &storing.keeper, &config->generation.catalog, err);
}

bool config_has_tree(const struct config *config, const struct digest *digest)
{
    return map_get(&config->trees, slice_of(digest->text)) != NULL;
}

bool config_note_tree(struct config *config, const struct digest *digest)
{
    if (config_has_tree(config, digest))
        return false;
    struct config_tree *tree = NEW(struct config_tree);
    tree->digest = *digest;
    map_put(&config->trees, slice_of(digest->text), tree);
    return true;
}

void config_hold_trees(struct config *config, struct tree_cache *cache)
{
    MAP_FOR_EACH(tree, &config->trees, struct config_tree)
        tree->held = tree_cache_hold(cache, &tree->digest);
}

static char *name_of(const struct broken_unit *broken)
{
    return string_format("%s@%" PRId64, broken->id, broken->version);
}

void config_note_broken_unit(struct config *config, const struct broken_unit *broken)
{
    strings_add_owned(&config->broken_units, name_of(broken));
}

bool config_has_broken_unit(const struct config *config, const struct broken_unit *broken)
{
    AUTO_FREE char *name = name_of(broken);
    return strings_contain(&config->broken_units, name);
}
