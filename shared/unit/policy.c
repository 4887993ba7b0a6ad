#include "shared/unit/policy.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "shared/record/topics.h"
#include "shared/unit/mount.h"

static const struct shape kind = { .type = SHAPE_STRING, .choices = request_kind_names };

static const struct shape members[] = {
    { "tenant", SHAPE_STRING, SHAPE_REQUIRED | SHAPE_NAME, .size_max = REQUEST_ID_BYTES_MAX },
    { "results_topic", SHAPE_STRING, .rules = SHAPE_NAME },
    { "allow", SHAPE_LIST, .fallback = "[\"unit\"]", .items = &kind },
    { "runtimes", SHAPE_LIST, .fallback = "[]", .items = &shape_name },
    { "commands", SHAPE_LIST, .fallback = "[]", .items = &shape_name },
    { "mounts", SHAPE_LIST, .fallback = "[]", .items = &shape_name },
    { "ceilings", SHAPE_OBJECT, .fallback = "{}", .members = limits_members },
    { 0 },
};
static const struct shape policy_shape = { .type = SHAPE_OBJECT, .members = members };

static const struct limits default_ceilings = { {
    [LIMIT_TIMEOUT_SECONDS] = 3600,
    [LIMIT_MEMORY_MB] = 4096,
    [LIMIT_CPU_CORES] = 4,
    [LIMIT_MAX_PROCESSES] = 1024,
    [LIMIT_DISK_MB] = 4096,
} };

static void read_ceilings(struct policy *policy)
{
    policy->ceilings = limits_read(json_get(policy->document, "ceilings"));
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (policy->ceilings.amount[i] <= 0)
            policy->ceilings.amount[i] = default_ceilings.amount[i];
    json_put(policy->document, "ceilings", limits_to_json(&policy->ceilings));
}

static int read_mounts(struct policy *policy, struct error *err)
{
    JSON_FOR_EACH(text, json_get(policy->document, "mounts")) {
        DONE(grant_done) struct grant grant = { 0 };
        if (grant_parse(json_string(text), &grant, err) < 0)
            return -1;
        strings_add_owned(&policy->mounts,
                          string_format("%s:%s", grant.path, grant.writable ? "rw" : "ro"));
    }
    json_put(policy->document, "mounts", json_new_strings(&policy->mounts));
    return 0;
}

/* Owns `document`. `origin` names where it came from. */
static int add_policy(struct policies *policies, const char *fleet, const char *topic,
                      struct json *document, const char *origin, struct error *err)
{
    policies->items = memory_resize(policies->items, policies->count + 1, sizeof *policies->items);
    struct policy *policy = &policies->items[policies->count++];
    *policy = (struct policy){ .topic = string_copy(topic), .document = document };

    AUTO_PROBLEMS struct problems problems = { 0 };
    if (!shape_apply(&policy_shape, document, origin, "", &problems))
        return problems_to_error(&problems, ERR_USAGE, err);
    if (!json_get(document, "results_topic"))
        json_put_string(document, "results_topic", topic_name(fleet, TOPIC_RESULTS).text);

    policy->tenant = json_get_string(document, "tenant");
    policy->results_topic = json_get_string(document, "results_topic");
    JSON_FOR_EACH(name, json_get(document, "allow"))
        policy->allows[text_choice(json_string(name), request_kind_names)] = true;
    json_to_strings(json_get(document, "runtimes"), &policy->runtimes);
    json_to_strings(json_get(document, "commands"), &policy->commands);
    read_ceilings(policy);
    if (read_mounts(policy, err) < 0)
        return -1;
    policy->digest = digest_of_json(document);
    return 0;
}

static struct json *document_of_flags(const struct settings *settings)
{
    struct json *document = json_new_object();
    json_put_string(document, "tenant", settings_text(settings, SETTING_TENANT));
    struct json *kinds =
        json_add(document, "allow", json_new_strings(settings_list(settings, SETTING_ALLOW)));
    json_append(kinds, json_new_string(request_kind_names[KIND_UNIT]));
    json_add(document, "runtimes",
             json_new_strings(settings_list(settings, SETTING_ALLOW_RUNTIME)));
    json_add(document, "commands",
             json_new_strings(settings_list(settings, SETTING_ALLOW_COMMAND)));
    json_add(document, "mounts", json_new_strings(settings_list(settings, SETTING_ALLOW_MOUNT)));

    struct json *ceilings = json_add(document, "ceilings", json_new_object());
    const struct strings *given = settings_list(settings, SETTING_CEILING);
    for (size_t i = 0; i < given->count; i++) {
        AUTO_FREE char *name = memory_copy(given->items[i], strcspn(given->items[i], "="));
        const char *value = given->items[i] + strlen(name);
        json_put_string(ceilings, name, *value ? value + 1 : value);
    }
    return document;
}

int policies_read(const struct settings *settings, struct policies *policies, struct error *err)
{
    const char *fleet = settings_text(settings, SETTING_FLEET);
    if (topic_check_name(fleet, "--fleet", err) < 0)
        return -1;
    return add_policy(policies, fleet, topic_name(fleet, TOPIC_REQUESTS).text,
                      document_of_flags(settings), "the policy from the flags", err);
}

const struct policy *policies_find(const struct policies *policies, const char *topic)
{
    for (size_t i = 0; i < policies->count; i++)
        if (strcmp(policies->items[i].topic, topic) == 0)
            return &policies->items[i];
    return NULL;
}

void policies_done(struct policies *policies)
{
    for (size_t i = 0; i < policies->count; i++) {
        struct policy *policy = &policies->items[i];
        free(policy->topic);
        json_free(policy->document);
        strings_done(&policy->runtimes);
        strings_done(&policy->commands);
        strings_done(&policy->mounts);
    }
    free(policies->items);
    *policies = (struct policies){ 0 };
}
