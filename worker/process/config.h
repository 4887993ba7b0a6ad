/* A generation, with the parts of it that the core knows only by name. */
#pragma once

#include "worker/core/generation.h"
#include "worker/environment/vault.h"

struct config {
    struct generation generation;
    struct vault vault;
};

/* Gives an empty config that the caller holds. generation_release() frees it. */
struct config *config_new(void);
/* Fills in the policies and the variables that they grant. Blocks. Fails with ERR_USAGE. */
int config_read_policies(struct config *config, const struct settings *settings, struct error *err);
