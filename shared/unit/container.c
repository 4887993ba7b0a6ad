#include "shared/unit/container.h"

bool container_review(struct json *container, const char *file, const char *pointer,
                      struct problems *problems)
{
    if (container)
        problems_add(problems, file, pointer, error_name(ERR_NOT_SUPPORTED),
                     "this release does not support \"container\"; remove it");
    return !container;
}

bool container_wants_network(const struct json *container)
{
    return json_is_true(json_get(container, "network"));
}

bool container_leaves_traces(const struct json *container)
{
    return container != NULL;
}

int container_check_grants(const struct json *policy_document, struct error *err)
{
    if (json_get(policy_document, "images") || json_get(policy_document, "container_grants"))
        return error_set(err, ERR_USAGE, "this release does not support containers");
    return 0;
}

int container_admit(const struct json *container, const struct policy *policy, struct error *err)
{
    return container ? error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                                 "the policy of %s grants no container", policy->topic)
                     : 0;
}
