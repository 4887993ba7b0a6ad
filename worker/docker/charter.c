#include "worker/docker/charter.h"

#include <string.h>

#include "shared/unit/container.h"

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

int charter_read(const struct charter_terms *terms, const struct sandbox_spec *spec,
                 struct charter *charter, struct error *err)
{
    if (!spec->container || !*spec->container)
        return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                         "the run names no container; see --container, or `container` in the "
                         "policy");
    AUTO_PROBLEMS struct problems problems = { 0 };
    json_parse(slice_of(spec->container), &charter->document, err);
    struct json *options = json_get(charter->document, "options");
    charter->options = options;
    charter->tenant = json_get_string(charter->document, "tenant");
    if (!options || !charter->tenant || !container_review(options, "", "", &problems))
        return error_set(err, ERR_ISOLATION_UNAVAILABLE, "the backend got a malformed plan");
    charter->name = json_get_string(options, "name");
    charter->is_kept = container_turns_off(options, "remove");
    charter->may_be_root = json_is_true(json_get(charter->document, "may_be_root")) &&
                           container_is_granted(terms->grants, CONTAINER_ROOT_GRANT);

    if (container_check(options, terms->images, terms->grants, err) < 0)
        return -1;
    if (spec->has_network && !terms->grants_network)
        return error_set(err, ERR_NETWORK_NOT_ALLOWED,
                         "the run asks for a network, which no policy grants; see --allow-network");
    return terms->strictness == STRICTNESS_STRICT ? check_hardening(options, err) : 0;
}

void charter_done(struct charter *charter)
{
    json_free(TAKE(charter->document));
}

bool charter_uses_gvisor(const struct charter *charter, const struct api *api)
{
    const char *stated = json_get_string(charter->options, "runtime");
    const char *runtime = stated ? stated : api->usual_runtime;
    return runtime && (strstr(runtime, "runsc") || strstr(runtime, "gvisor"));
}

int charter_check_engine(const struct charter_terms *terms, const struct api *api,
                         struct error *err)
{
    if (terms->strictness == STRICTNESS_PERMISSIVE ||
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

int charter_check_user(const struct charter_terms *terms, int64_t uid, struct error *err)
{
    return terms->strictness == STRICTNESS_STRICT && uid == 0
               ? refuse_as_strict("root as its user", err)
               : 0;
}
