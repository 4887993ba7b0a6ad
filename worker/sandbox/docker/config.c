#include "worker/sandbox/docker/config.h"

#include <string.h>

#include "shared/base/text.h"
#include "shared/policy/container_grants.h"

static int refuse_as_strict(const char *what, struct error *err)
{
    return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                     "--strictness strict runs only hardened containers, and this one has %s; "
                     "change that, or use --strictness standard",
                     what);
}

static int check_hardening(const struct json *options, struct error *err)
{
    if (json_is_true(json_get(options, "privileged")) || json_first(json_get(options, "cap_add")))
        return refuse_as_strict("capabilities", err);
    if (json_first(json_get(options, "devices")))
        return refuse_as_strict("devices", err);
    return container_turns_off(options, "read_only") ? refuse_as_strict("a writable root", err) : 0;
}

int container_config_read(const struct container_rules *rules, const struct sandbox_spec *spec,
                          struct container_config *config, struct error *err)
{
    if (!spec->container || !*spec->container)
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the run names no container; see --container, or `container` in the "
                         "policy");
    AUTO_PROBLEMS struct problems problems = { 0 };
    json_parse(slice_of(spec->container), &config->document, err);
    struct json *options = json_get(config->document, "options");
    config->options = options;
    config->tenant = json_get_string(config->document, "tenant");
    if (!options || !config->tenant || !container_review(options, "", "", &problems))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the backend got a malformed plan");
    config->name = json_get_string(options, "name");
    config->is_kept = container_turns_off(options, "remove");
    config->has_filtered_network = spec->has_network && !json_get_string(options, "network");
    config->may_be_root =
        json_is_true(json_get(config->document, "may_be_root")) &&
        container_is_granted(&rules->grants->container_options, CONTAINER_ROOT_GRANT);

    if (container_check(options, &rules->grants->images, &rules->grants->container_options, err) <
        0)
        return -1;
    if (spec->has_network && !rules->grants->has_network)
        return error_set(err, ERR_NETWORK_NOT_ALLOWED,
                         "the run asks for a network, which no policy grants; see --allow-network");
    return rules->strictness == STRICTNESS_STRICT ? check_hardening(options, err) : 0;
}

void container_config_done(struct container_config *config)
{
    json_free(TAKE(config->document));
}

bool container_config_uses_gvisor(const struct container_config *config, const struct api *api)
{
    const char *stated = json_get_string(config->options, "runtime");
    const char *runtime = stated ? stated : api->usual_runtime;
    return runtime && (strstr(runtime, "runsc") || strstr(runtime, "gvisor"));
}

int container_config_check_engine(const struct container_rules *rules, const struct api *api,
                                  struct error *err)
{
    if (rules->strictness == STRICTNESS_PERMISSIVE ||
        (api->limits_memory && api->limits_cpu && api->limits_processes))
        return 0;
    return error_set(err, ERR_ISOLATION_UNAVAILABLE,
                     "the container engine at %.200s cannot limit %s. Give it that cgroup "
                     "controller, or accept weaker limits with --strictness permissive",
                     api->url,
                     !api->limits_memory ? "memory"
                     : !api->limits_cpu  ? "CPU"
                                         : "processes");
}

/* These change routes, send packets past them, or lead to a way to do so. */
static bool can_pass_routes(const struct json *options)
{
    static const char *const mighty[] = { "NET_ADMIN",  "NET_RAW",   "SYS_ADMIN",
                                          "SYS_MODULE", "SYS_RAWIO", NULL };
    AUTO_STRINGS struct strings added = { 0 };
    AUTO_STRINGS struct strings dropped = { 0 };
    json_to_strings(json_get(options, "cap_add"), &added);
    json_to_strings(json_get(options, "cap_drop"), &dropped);
    for (const char *const *name = mighty; *name; name++)
        if ((strings_contain(&added, *name) || strings_contain(&added, "ALL")) &&
            !strings_contain(&dropped, *name))
            return true;
    return json_is_true(json_get(options, "privileged"));
}

static const char *find_network_obstacle(const struct container_rules *rules,
                                         const struct container_config *config,
                                         const struct api *api)
{
    if (can_pass_routes(config->options))
        return "cannot hold a container that is `privileged`, or has NET_ADMIN, NET_RAW, "
               "SYS_ADMIN, SYS_MODULE or SYS_RAWIO. Leave that out";
    if (json_first(json_get(config->options, "ports")))
        return "takes no connections. Leave out `ports`";
    if (container_config_uses_gvisor(config, api))
        return "cannot be given to gVisor. Use another `runtime`";
    if (!text_after(api->url, "unix://"))
        return "needs an engine on this host. Name its Unix socket";
    return rules->is_root ? NULL : "takes root. Start the worker as root, which it then gives up";
}

int container_config_check_network(const struct container_rules *rules,
                                   const struct container_config *config, const struct api *api,
                                   struct error *err)
{
    const char *obstacle =
        config->has_filtered_network ? find_network_obstacle(rules, config, api) : NULL;
    return obstacle ? error_set(err, ERR_ISOLATION_UNAVAILABLE,
                                "the network that keeps a run from the host and the fleet %s, "
                                "or " CONFIG_NETWORK_REMEDY,
                                obstacle)
                    : 0;
}

int container_config_check_user(const struct container_rules *rules, int64_t uid, struct error *err)
{
    return rules->strictness == STRICTNESS_STRICT && uid == 0
               ? refuse_as_strict("root as its user", err)
               : 0;
}
