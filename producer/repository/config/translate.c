/* From a checked script to the unit that runs it. */
#include <inttypes.h>

#include "producer/repository/config/config.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define FREEFORM_CONTRACT "contract://repo-freeform"

/* The way from `folder` to `path`, going by their text alone. Both are normalised. */
static char *relative_path(const char *path, const char *folder)
{
    const char *rest = text_equal(folder, ".") ? path : path_within(path, folder);
    if (rest)
        return path_join(".", rest);
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_FREE char *from_parent = relative_path(path, parent);
    return path_join("..", from_parent);
}

static struct json *artifact_source(const struct repository_config *config,
                                    const struct repository_source *source)
{
    AUTO_FREE char *config_digest = string_format("sha256:%s", config->digest.text);
    struct json *artifact = json_new_object();
    json_put_string(artifact, "ref", source->tree_digest);
    json_put_string(artifact, "commit_sha", source->commit_sha);
    json_put_string(artifact, "config_digest", config_digest);
    json_put_integer(artifact, "repository_id", source->repository_id);
    json_put_integer(artifact, "installation_id", source->installation_id);
    return artifact;
}

static void copy_if_set(struct json *object, const char *key, const struct json *value)
{
    if (json_is_set(value))
        json_put(object, key, json_copy(value));
}

static struct json *run_config(const struct repository_config *config)
{
    AUTO_FREE char *entry = repository_path(config, "/entry");
    AUTO_FREE char *folder = repository_path(config, "/working_directory");
    AUTO_FREE char *working_directory = path_join(REPOSITORY_CHECKOUT_FOLDER, folder);

    AUTO_STRINGS struct strings command = { 0 };
    strings_add(&command, "python3");
    strings_add(&command, "-I");
    strings_add_owned(&command, relative_path(entry, folder));

    struct json *run = json_new_object();
    json_put(run, "command", json_new_strings(&command));
    json_put_string(run, "working_directory", working_directory);
    copy_if_set(run, "environment", json_get(config->script, "environment"));
    return run;
}

static struct json *resource_limits(const struct repository_config *config,
                                    const struct repository_policy *policy)
{
    struct json *limits = json_new_object();
    json_put(limits, "cpu_cores", json_new_double(policy->max_cpu_cores));
    json_put_integer(limits, "memory_mb", policy->max_memory_mb);
    json_put_integer(limits, "timeout_seconds", policy->max_timeout_seconds);
    json_put_integer(limits, "max_processes", policy->max_processes);
    json_put_boolean(limits, "network_access", repository_wants_network(config));
    JSON_FOR_EACH(asked, json_get(config->script, "resources"))
        copy_if_set(limits, json_key(asked), asked);
    return limits;
}

struct json *repository_manifest(const struct repository_config *config,
                                 const struct repository_policy *policy,
                                 const struct repository_source *source)
{
    AUTO_FREE char *unit_id =
        string_format("repo:%" PRId64 ":%s", source->repository_id, json_key(config->script));

    struct json *manifest = json_new_object();
    json_put_string(manifest, "unit_id", unit_id);
    json_put_string(manifest, "onboarding_mode", "repository");
    json_put(manifest, "artifact_source", artifact_source(config, source));
    json_put(manifest, "run_config", run_config(config));
    json_put_string(manifest, "input_mode", "json_stdin");
    json_put_string(manifest, "output_mode", "json_stdout");
    copy_if_set(manifest, "output_mode", json_at(config->script, "/output/mode"));
    json_put_string(manifest, "input_contract_ref", FREEFORM_CONTRACT);
    json_put_string(manifest, "output_contract_ref", FREEFORM_CONTRACT);
    copy_if_set(manifest, "capability_requests", json_get(config->script, "capabilities"));
    json_put(manifest, "resource_limits", resource_limits(config, policy));
    copy_if_set(manifest, "timeout_seconds", json_at(manifest, "/resource_limits/timeout_seconds"));
    return manifest;
}
