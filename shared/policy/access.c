#include "shared/policy/access.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/record/mount.h"

static int admit_sources(const struct policy *policy, const struct json *mounts, struct error *err)
{
    JSON_FOR_EACH(mount, mounts) {
        AUTO_FREE char *source = path_normalise(json_get_string(mount, "source"));
        DONE(grant_done) struct grant grant = { 0 };
        if (grant_find(&policy->mounts, source, mount_mode_of(mount), &grant, err) < 0) {
            error_append(err, ", or add that to `mounts` in the policy of %s", policy->topic);
            return -1;
        }
        if (mount_check_source(&policy->blocked, source, err) < 0)
            return -1;
    }
    return 0;
}

/* A request may neither hide what the operator or the unit mounts, nor reach into it. */
static int admit_targets(const struct policy *policy, const struct json *mounts,
                         const struct unit *unit, struct error *err)
{
    static const char *const options[] = { "volumes", "named_volumes", "tmpfs" };
    const struct json *extras = unit ? unit->extras : NULL;
    const struct json *container =
        json_get(json_get(extras, "container") ? extras : policy->document, "container");

    AUTO_STRINGS struct strings targets = { 0 };
    JSON_FOR_EACH(mount, json_get(extras, "mounts"))
        strings_add_owned(&targets, path_normalise(json_get_string(mount, "target")));
    for (size_t i = 0; i < ARRAY_LENGTH(options); i++)
        JSON_FOR_EACH(place, json_get(container, options[i])) {
            char *target = path_normalise(json_key(place));
            if (target)
                strings_add_owned(&targets, target);
        }
    JSON_FOR_EACH(mount, mounts)
        if (mount_check(mount, &targets, err) < 0)
            return -1;
    return 0;
}

static int admit_secrets(const struct policy *policy, const struct request *request,
                         const struct unit *unit, struct error *err)
{
    /* An inline request has a unit too, but no pattern that is meant for units may match that. */
    bool is_unit = request->kind == KIND_UNIT;
    const char *grantee = is_unit ? unit->manifest->unit_id : request_kind_names[request->kind];
    AUTO_STRINGS struct strings secrets = { 0 };
    access_list_secrets(request, unit, &secrets);
    for (size_t i = 0; i < secrets.count; i++) {
        const char *ref = strchr(secrets.items[i], '=') + 1;
        if (is_unit ? !policy_grants_secret(policy, grantee, ref)
                    : !policy_grants_kind_secret(policy, request->kind, ref))
            return error_set(err, ERR_SECRET_NOT_ALLOWED,
                             "the run asks for the secret \"%.100s\", which the policy of %s does "
                             "not grant to \"%.100s\"; see --allow-secret, or `secrets` in the "
                             "policy",
                             ref, policy->topic, grantee);
    }
    return 0;
}

int access_admit(const struct policy *policy, const struct request *request,
                 const struct unit *unit, struct error *err)
{
    const struct json *mounts = json_get(request->document, "mounts");
    if (admit_secrets(policy, request, unit, err) < 0 ||
        admit_sources(policy, unit ? json_get(unit->extras, "mounts") : NULL, err) < 0 ||
        admit_sources(policy, mounts, err) < 0)
        return -1;
    return mounts ? admit_targets(policy, mounts, unit, err) : 0;
}

void access_list_secrets(const struct request *request, const struct unit *unit,
                         struct strings *secrets)
{
    const struct json *manifest = unit ? unit->manifest->document : NULL;
    JSON_FOR_EACH(variable, json_get(manifest, "environment_variables")) {
        const char *ref = json_get_string(variable, "secret_ref");
        if (ref && *ref)
            strings_add_owned(secrets,
                              string_format("%s=%s", json_get_string(variable, "name"), ref));
    }
    JSON_FOR_EACH(ref, json_get(request->document, "secrets"))
        strings_add_owned(secrets, string_format("%s=%s", json_key(ref), json_string(ref)));
}

bool access_has_secrets(const struct request *request, const struct unit *unit)
{
    return (unit && unit_has_secrets(unit)) || json_first(json_get(request->document, "secrets"));
}

bool access_can_write(const struct request *request)
{
    return mounts_can_write(json_get(request->document, "mounts"));
}
