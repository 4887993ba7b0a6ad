/* Which of a container's options widen access, and whether they are granted. */
#include "shared/policy/container_grants.h"

#include <fnmatch.h>
#include <string.h>

#include "shared/record/mount.h"

enum widens {
    WIDENS_BY_VALUE,  /* Its value or each of its items, unless that is false. */
    WIDENS_BY_KEY,    /* Each of its keys. */
    WIDENS_WHEN_OFF,  /* It is a protection. */
    WIDENS_IF_ROOTED, /* Unless it is sure to be neither root nor in root's group. */
};

static const struct widening {
    const char *option;
    enum widens how;
} widenings[] = {
    { "url", WIDENS_BY_VALUE },           { "runtime", WIDENS_BY_VALUE },
    { "name", WIDENS_BY_VALUE },          { "network", WIDENS_BY_VALUE },
    { "privileged", WIDENS_BY_VALUE },    { "cap_add", WIDENS_BY_VALUE },
    { "devices", WIDENS_BY_VALUE },       { "dns", WIDENS_BY_VALUE },
    { "named_volumes", WIDENS_BY_VALUE }, { "volumes_remove", WIDENS_BY_VALUE },
    { "ports", WIDENS_BY_VALUE },         { "extra_hosts", WIDENS_BY_KEY },
    { "ulimits", WIDENS_BY_KEY },         { "remove", WIDENS_WHEN_OFF },
    { "read_only", WIDENS_WHEN_OFF },     { "user", WIDENS_IF_ROOTED },
};

static void add_need(struct strings *needs, const char *option, const char *value)
{
    strings_add_owned(needs, string_format("%s=%s", option, value));
}

static void add_needs(const struct widening *widening, const struct json *container,
                      struct strings *needs)
{
    const char *option = widening->option;
    const struct json *value = json_get(container, option);
    const char *text = json_is_true(value) ? "true" : json_string(value);
    int64_t uid, gid;
    switch (widening->how) {
    case WIDENS_BY_VALUE:
    case WIDENS_BY_KEY:
        if (text)
            add_need(needs, option, text);
        JSON_FOR_EACH(item, value)
            add_need(needs, option,
                     widening->how == WIDENS_BY_KEY ? json_key(item) : json_string(item));
        break;
    case WIDENS_WHEN_OFF:
        if (container_turns_off(container, option))
            add_need(needs, option, "false");
        break;
    case WIDENS_IF_ROOTED:
        if (text && !container_user_ids(text, &uid, &gid))
            add_need(needs, option, text); /* The image says what a name stands for. */
        else if (text && (uid == 0 || gid == 0))
            strings_add(needs, CONTAINER_ROOT_GRANT);
        break;
    }
}

void container_list_needs(const struct json *container, struct strings *needs)
{
    for (size_t i = 0; i < ARRAY_LENGTH(widenings); i++)
        add_needs(&widenings[i], container, needs);
}

static bool matches_any(const struct strings *patterns, const char *text)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], text, 0) == 0)
            return true;
    return false;
}

bool container_is_granted(const struct strings *grants, const char *need)
{
    AUTO_FREE char *option = memory_copy(need, strcspn(need, "="));
    return matches_any(grants, need) || matches_any(grants, option);
}

int container_check(const struct json *container, const struct strings *images,
                    const struct strings *grants, struct error *err)
{
    const char *image = json_get_string(container, "image");
    if (image && !matches_any(images, image))
        return error_set(
            err, ERR_CONTAINER_NOT_ALLOWED,
            "the image %s is not granted; see --allow-image, or `images` in the policy", image);
    AUTO_STRINGS struct strings needs = { 0 };
    container_list_needs(container, &needs);
    for (size_t i = 0; i < needs.count; i++)
        if (!container_is_granted(grants, needs.items[i]))
            return error_set(err, ERR_CONTAINER_NOT_ALLOWED,
                             "the container needs the grant %.300s; see --allow-container, or "
                             "`container_grants` in the policy",
                             needs.items[i]);
    return 0;
}

static bool names_a_widening(const char *grant)
{
    AUTO_FREE char *pattern = memory_copy(grant, strcspn(grant, "="));
    for (size_t i = 0; i < ARRAY_LENGTH(widenings); i++)
        if (fnmatch(pattern, widenings[i].option, 0) == 0)
            return true;
    return false;
}

int container_check_grants(const struct json *policy_document, struct error *err)
{
    JSON_FOR_EACH(grant, json_get(policy_document, "container_grants")) {
        if (names_a_widening(json_string(grant)))
            continue;
        error_record(err, ERR_USAGE, 0, "the container grant \"%.80s\" must start with one of",
                     json_string(grant));
        for (size_t i = 0; i < ARRAY_LENGTH(widenings); i++)
            error_append(err, "%s %s", i > 0 ? "," : "", widenings[i].option);
        return -1;
    }
    return 0;
}

int container_admit(const struct json *container, const struct policy *policy, struct error *err)
{
    if (!container)
        return 0;
    AUTO_STRINGS struct strings images = { 0 };
    AUTO_STRINGS struct strings grants = { 0 };
    json_to_strings(json_get(policy->document, "images"), &images);
    json_to_strings(json_get(policy->document, "container_grants"), &grants);
    if (container_check(container, &images, &grants, err) < 0)
        return error_wrap(err, ERR_CONTAINER_NOT_ALLOWED, "on %s", policy->topic);
    JSON_FOR_EACH(volume, json_get(container, "volumes")) {
        DONE(grant_done) struct grant grant = { 0 };
        if (grant_find(&policy->mounts, json_string(volume), MOUNT_WRITE, &grant, err) < 0)
            return -1;
    }
    return 0;
}
