/* A repository's .zeroth.yaml: checking it, and translating it into a manifest.
 *
 * docs/repositories.md has the keys, the seven steps and their codes. Every check returns 0, or -1
 * with at least one problem added. Problems never quote the document, and their pointers hide any
 * key that is not a well-formed name. Only repository_check_checkout() touches the file system. */
#pragma once

#include "shared/format/json.h"
#include "shared/format/problems.h"
#include "shared/unit/manifest.h"

#define REPOSITORY_CONFIG_BYTES_MAX (128 * KIB)

/* A file that has passed steps 1 to 5, and so has exactly one script. */
struct repository_config;

/* The most that a script may ask for, and what it gets if it does not ask. */
struct repository_policy {
    double max_cpu_cores;
    int64_t max_memory_mb;
    int64_t max_timeout_seconds;
    int64_t max_processes;
    bool allow_network;
};

extern const struct repository_policy repository_default_policy;

/* Which checkout the file came from. */
struct repository_source {
    int64_t installation_id;
    int64_t repository_id;
    const char *commit_sha;
    const char *tree_digest;
};

void repository_config_free(struct repository_config *config);
DEFINE_AUTO(struct repository_config *, repository_config_free)

/* Steps 1 to 5. `text` is the file's bytes, with NULL for `data` if there is no such file. One
 * byte past REPOSITORY_CONFIG_BYTES_MAX is enough to show that it is too large. */
int repository_config_read(struct slice text, struct repository_config **ret_config,
                           struct problems *problems);
/* Step 6. */
int repository_check_policy(const struct repository_config *config,
                            const struct repository_policy *policy, struct problems *problems);
/* Step 7: the paths that the script names, in the folder `checkout`, which must not change
 * meanwhile. Blocks. */
int repository_check_checkout(const struct repository_config *config, const char *checkout,
                              struct problems *problems);

/* The manifest, as a document for manifest_read(), of a file that has passed all seven steps. */
struct json *repository_manifest(const struct repository_config *config,
                                 const struct repository_policy *policy,
                                 const struct repository_source *source);

/* Judges a smoke run by its exit code, then by its standard output. */
int repository_check_smoke(const struct repository_config *config, int exit_code,
                           struct slice output, struct problems *problems);
