/* A generation, with the parts of it that the core knows only by name. */
#pragma once

#include "shared/unit/loader.h"
#include "worker/core/generation.h"
#include "worker/environment/tree_cache.h"
#include "worker/environment/vault.h"

struct config {
    struct generation generation;
    struct vault vault;
    /* Of the --units folder. Neither changes once the config is in use. */
    struct map trees;            /* Of struct config_tree, by digest. */
    struct strings broken_units; /* Each is ID@VERSION. */
    bool takes_decoded_records;  /* So the format `registry` can do without a schema registry. */
};

/* Gives an empty config that the caller holds. generation_release() frees it. */
struct config *config_new(void);
/* Fills in the policies, the variables that they grant, the schema registry and the schedules.
 * Blocks. Fails with ERR_USAGE. */
int config_read_policies(struct config *config, const struct settings *settings, struct error *err);
/* Call it once the units are loaded. Fails with ERR_USAGE if a schedule's ticks would be rejected.
 */
int config_check_schedules(const struct config *config, const struct settings *settings,
                           struct error *err);
/* Loads the --units folder at the start, and puts the units' files into `store`. Blocks. */
int config_load_units(struct config *config, const char *path, const struct store *store,
                      struct error *err);

/* Notes that a unit starts from this tree. False if that was noted before. */
bool config_note_tree(struct config *config, const struct digest *digest);
bool config_has_tree(const struct config *config, const struct digest *digest);
/* Keeps its trees in `cache` for as long as the config lives. The trees that a worker starts with
 * are in no cache, and stay in the store. */
void config_hold_trees(struct config *config, struct tree_cache *cache);

void config_note_broken_unit(struct config *config, const struct broken_unit *broken);
bool config_has_broken_unit(const struct config *config, const struct broken_unit *broken);
