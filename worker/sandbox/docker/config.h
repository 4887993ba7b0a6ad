/* The container options of a plan, checked against the helper's own settings, as the worker is not
 * trusted to have checked them. No I/O happens here. */
#pragma once

#include "shared/format/json.h"
#include "worker/sandbox/docker/api.h"
#include "worker/sandbox/grants.h"
#include "worker/sandbox/protocol.h"

#define CONFIG_NETWORK_REMEDY                                                                      \
    "name one of the engine's networks in `network`, and filter that in the host's firewall"

struct container_rules {
    const struct grants *grants;
    enum strictness strictness;
    bool is_root;
};

/* Zeroed, it is empty. */
struct container_config {
    struct json *document; /* The other members point into it. */
    const struct json *options;
    const char *tenant;
    const char *name;          /* Or NULL. */
    bool is_kept;              /* It outlasts a run that ends by itself. */
    bool may_be_root;          /* For the sake of a writable mount. */
    bool has_filtered_network; /* It has a network, and names none of the engine's. */
};

/* Every error means that the run is rejected. Call container_config_done() even after a failure.
 */
int container_config_read(const struct container_rules *rules, const struct sandbox_spec *spec,
                          struct container_config *config, struct error *err);
void container_config_done(struct container_config *config);

/* Judges by the name of the runtime. */
bool container_config_uses_gvisor(const struct container_config *config, const struct api *api);

/* Fails with ERR_ISOLATION_UNAVAILABLE if the engine enforces less than `rules` require. */
int container_config_check_engine(const struct container_rules *rules, const struct api *api,
                                  struct error *err);
/* Fails likewise if the helper cannot give the run a filtered network, or the run could undo it. */
int container_config_check_network(const struct container_rules *rules,
                                   const struct container_config *config, const struct api *api,
                                   struct error *err);
/* Fails likewise if `rules` forbid the user that the container turns out to have. */
int container_config_check_user(const struct container_rules *rules, int64_t uid,
                                struct error *err);
