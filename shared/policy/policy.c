#include "shared/policy/policy.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/format/shape.h"
#include "shared/policy/allowlist.h"
#include "shared/policy/container_grants.h"
#include "shared/policy/policy_source.h"
#include "shared/record/mount.h"
#include "shared/record/secret_ref.h"
#include "shared/record/topics.h"
#include "shared/unit/quota.h"

#define NAMES(key)                                                                                 \
    {                                                                                              \
        key, SHAPE_LIST, .fallback = "[]", .items = &shape_name                                    \
    }

static const struct shape kind = { .type = SHAPE_STRING, .choices = request_kind_names };
static const struct shape runtime = {
    .type = SHAPE_STRING,
    .choices = (const char *const[]){ "python", "command", "project", NULL },
};
static const struct shape refs = { .type = SHAPE_LIST, .items = &shape_name };

static const struct shape keep_alive_member[] = { { "keep_alive_seconds", .type = SHAPE_INTEGER },
                                                  { 0 } };

static const struct shape members[] = {
    { "tenant", SHAPE_STRING, SHAPE_NAME, "\"default\"", .size_max = REQUEST_ID_BYTES_MAX },
    { "results_topic", SHAPE_STRING, .rules = SHAPE_NAME },
    { "result_key", SHAPE_STRING, .fallback = "\"run_id\"",
      .choices = (const char *const[]){ "run_id", "source", NULL } },
    { "allow", SHAPE_LIST, .fallback = "[\"unit\"]", .items = &kind },
    { "units", SHAPE_LIST, .fallback = "[\"*\"]", .items = &shape_name },
    { "runtimes", SHAPE_LIST, .items = &runtime },
    { "commands", SHAPE_LIST, .items = &shape_name },
    NAMES("mounts"),
    NAMES("environment"),
    NAMES("network"),
    NAMES("build_network"),
    { "secrets", SHAPE_MAP, .fallback = "{}", .items = &refs },
    { "images", SHAPE_LIST, .items = &shape_name },
    { "container_grants", SHAPE_LIST, .items = &shape_name },
    { "container", .type = SHAPE_MAP },
    { "inputs", SHAPE_STRING, .rules = SHAPE_NAME },
    { "workspace_mb", SHAPE_INTEGER, .rules = SHAPE_POSITIVE },
    { "workspace_hours", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    { "pinned_workspaces", SHAPE_MAP, .items = &shape_name },
    { "concurrency", SHAPE_OBJECT, .members = concurrency_members },
    { "throttle", SHAPE_OBJECT, .members = throttle_members },
    { "dedupe_events", .type = SHAPE_BOOLEAN },
    { "audit_content", SHAPE_BOOLEAN, .fallback = "false" },
    { "weight", .type = SHAPE_NUMBER },
    { "reserved_slots", .type = SHAPE_INTEGER },
    { "ceilings", SHAPE_OBJECT, .fallback = "{}", .members = limits_members,
      .more_members = keep_alive_member },
    { 0 },
};
static const struct shape policy_shape = {
    .type = SHAPE_OBJECT,
    .members = members,
    .more_members = binding_members,
};

static const struct limits default_ceilings = { {
    [LIMIT_TIMEOUT_SECONDS] = 3600,
    [LIMIT_MEMORY_MB] = 4096,
    [LIMIT_CPU_CORES] = 4,
    [LIMIT_MAX_PROCESSES] = 1024,
    [LIMIT_DISK_MB] = 4096,
} };

/* `keep_alive_seconds` has no default in the document, whose digest must outlast an upgrade. */
static int read_ceilings(struct policy *policy, struct error *err)
{
    const struct json *given = json_at(policy->document, "/ceilings/keep_alive_seconds");
    bool is_given = given != NULL;
    double seconds = fmin(json_double(given, KEEP_ALIVE_SECONDS), KEEP_ALIVE_SECONDS_MAX);
    if (seconds < 0)
        return error_set(err, ERR_USAGE,
                         "the ceiling keep_alive_seconds is %g; give 0 to keep no sandbox, or more",
                         seconds);
    policy->keep_alive_ms = (int64_t)seconds * MS_PER_SECOND;
    policy->ceilings = limits_read(json_get(policy->document, "ceilings"));
    for (int i = 0; i < LIMIT_COUNT; i++)
        if (policy->ceilings.amount[i] <= 0)
            policy->ceilings.amount[i] = default_ceilings.amount[i];
    struct json *all = json_put(policy->document, "ceilings", limits_to_json(&policy->ceilings));
    if (is_given)
        json_put_integer(all, "keep_alive_seconds", (int64_t)seconds);
    return 0;
}

/* Neither has a default in the document, whose digest would otherwise change with an upgrade. */
static int read_share(struct policy *policy, struct error *err)
{
    policy->weight = json_double(json_get(policy->document, "weight"), 1);
    if (policy->weight < 1.0 / WEIGHT_MAX || policy->weight > WEIGHT_MAX)
        return error_set(err, ERR_USAGE, "weight is %g; give a number from %g to %d",
                         policy->weight, 1.0 / WEIGHT_MAX, WEIGHT_MAX);
    double reserved = json_double(json_get(policy->document, "reserved_slots"), 0);
    if (reserved < 0 || reserved > RESERVED_SLOTS_MAX)
        return error_set(err, ERR_USAGE, "reserved_slots is %g; give a number from 0 to %d",
                         reserved, RESERVED_SLOTS_MAX);
    policy->reserved_slots = (size_t)reserved;
    return 0;
}

static int read_mounts(struct policy *policy, const struct allowlist *allowlist, bool is_own,
                       struct error *err)
{
    JSON_FOR_EACH(text, json_get(policy->document, "mounts"))
        if (grant_add(&policy->mounts, json_string(text), err) < 0)
            return -1;
    if (is_own)
        strings_add_all(&policy->mounts, &allowlist->grants);
    strings_add_all(&policy->blocked, &allowlist->blocked);
    json_put(policy->document, "mounts", json_new_strings(&policy->mounts));
    return 0;
}

static int normalise_folder(struct json *object, const char *key, struct error *err)
{
    const char *given = json_get_string(object, key);
    AUTO_FREE char *clean = given ? path_normalise(given) : NULL;
    if (given && (!clean || clean[0] != '/'))
        return error_set(err, ERR_USAGE,
                         "the folder \"%.200s\" must be an absolute path without \"..\"", given);
    if (given)
        json_put_string(object, key, clean);
    return 0;
}

static int read_files(struct policy *policy, struct error *err)
{
    struct json *pinned = json_get(policy->document, "pinned_workspaces");
    AUTO_STRINGS struct strings names = { 0 };
    JSON_FOR_EACH(folder, pinned)
        strings_add(&names, json_key(folder));
    for (size_t i = 0; i < names.count; i++)
        if (normalise_folder(pinned, names.items[i], err) < 0)
            return -1;
    if (normalise_folder(policy->document, "inputs", err) < 0)
        return -1;

    policy->inputs = json_get_string(policy->document, "inputs");
    double megabytes = json_double(json_get(policy->document, "workspace_mb"), WORKSPACE_MB);
    double hours = json_double(json_get(policy->document, "workspace_hours"), WORKSPACE_HOURS);
    policy->workspace_bytes = (int64_t)fmin(megabytes, 1 << 20) * (int64_t)MIB;
    policy->workspace_ms = (int64_t)ceil(fmin(hours, 87600) * MS_PER_HOUR);
    return policy->inputs ? mount_check_source(&policy->blocked, policy->inputs, err) : 0;
}

static int check_grants(const struct json *document, struct error *err)
{
    static const char *const sandboxes_own[] = { "PATH", "HOME", "TMPDIR", NULL };
    static const char *const narrowing[] = { "runtimes", "commands" };
    for (size_t i = 0; i < ARRAY_LENGTH(narrowing); i++)
        if (json_get(document, narrowing[i]) && json_count(json_get(document, narrowing[i])) == 0)
            return error_set(err, ERR_USAGE,
                             "%s is empty; name those to allow, or leave it out to allow all",
                             narrowing[i]);
    JSON_FOR_EACH(each, json_get(document, "environment")) {
        const char *name = json_string(each);
        if (text_after(name, "RUNFLEET_") || text_choice(name, sandboxes_own) >= 0 ||
            strchr(name, '='))
            return error_set(err, ERR_USAGE,
                             "\"%.80s\" cannot be passed on to runs; name variables other than "
                             "PATH, HOME, TMPDIR and RUNFLEET_*",
                             name);
    }
    JSON_FOR_EACH(granted, json_get(document, "secrets"))
        JSON_FOR_EACH(ref, granted)
            if (secret_check_ref(json_string(ref), err) < 0)
                return -1;
    return 0;
}

/* A list whose items are all commented out is null, and to take that for absent would allow all. */
static int check_values(const struct json *document, struct error *err)
{
    JSON_FOR_EACH(member, json_type(document) == JSON_OBJECT ? document : NULL)
        if (!json_is_set(member))
            return error_set(err, ERR_USAGE, "%.80s has no value; give it one, or leave it out",
                             json_key(member));
    return 0;
}

static int check_route_values(const struct json *document, struct error *err)
{
    size_t index = 0;
    JSON_FOR_EACH(route, json_get(document, "routes")) {
        if (check_values(route, err) < 0)
            return error_wrap(err, ERR_USAGE, "/routes/%zu", index);
        index++;
    }
    return 0;
}

static int check_pattern(const char *key, const char *pattern, struct error *err)
{
    int64_t version;
    AUTO_FREE char *id = request_split_unit(pattern, &version);
    if (version == 0)
        return 0;
    return error_set(err, ERR_USAGE,
                     "%s: a grant is for all versions of a unit; write %.80s, not %.80s", key, id,
                     pattern);
}

static int check_patterns(const struct json *document, struct error *err)
{
    static const char *const keys[] = { "units", "network", "build_network", "secrets" };
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        JSON_FOR_EACH(each, json_get(document, keys[i]))
            if (check_pattern(keys[i], json_string(each) ? json_string(each) : json_key(each),
                              err) < 0)
                return -1;
    return 0;
}

/* Otherwise every record would be used up and rejected. */
static int check_bound_unit(const struct policy *policy, const char *unit, struct error *err)
{
    AUTO_FREE char *id = request_split_unit(unit, &(int64_t){ 0 });
    if (!policy->allows[KIND_UNIT])
        return error_set(err, ERR_USAGE, "it is bound to a unit, so `allow` must list unit");
    if (!policy_names_unit(policy, "units", id))
        return error_set(err, ERR_USAGE, "it is bound to %.256s, so `units` must list that", id);
    return 0;
}

static int read_binding(struct policy *policy, struct error *err)
{
    if (binding_read(policy->document, &policy->binding, err) < 0)
        return -1;
    for (size_t i = 0; policy->binding && i < policy->binding->route_count; i++)
        if (check_bound_unit(policy, policy->binding->routes[i].unit, err) < 0)
            return -1;
    return 0;
}

static int read_policy(struct policy *policy, const char *fleet, const struct allowlist *allowlist,
                       struct error *err)
{
    struct json *document = policy->document;
    AUTO_PROBLEMS struct problems problems = { 0 };
    if (check_values(document, err) < 0 || check_route_values(document, err) < 0)
        return -1;
    if (!shape_apply(&policy_shape, document, "", "", &problems) ||
        !quotas_review(document, "", "", &problems) ||
        !container_review(json_get(document, "container"), "", "/container", &problems))
        return problems_to_error(&problems, ERR_USAGE, err);
    policy->names_results_topic = json_get(document, "results_topic");
    if (!policy->names_results_topic)
        json_put_string(document, "results_topic", topic_name(fleet, TOPIC_RESULTS).text);

    policy->tenant = json_get_string(document, "tenant");
    policy->results_topic = json_get_string(document, "results_topic");
    policy->dedupes_events = json_is_true(json_get(document, "dedupe_events"));
    policy->audits_content = json_is_true(json_get(document, "audit_content"));
    policy->starts_at_end = text_equal(json_get_string(document, "start"), "latest");
    policy->keeps_source_key = text_equal(json_get_string(document, "result_key"), "source");
    JSON_FOR_EACH(name, json_get(document, "allow"))
        policy->allows[text_choice(json_string(name), request_kind_names)] = true;
    json_to_strings(json_get(document, "runtimes"), &policy->runtimes);
    json_to_strings(json_get(document, "commands"), &policy->commands);
    if (read_ceilings(policy, err) < 0 || topic_check_name(policy->topic, "the topic", err) < 0 ||
        topic_check_name(policy->results_topic, "the results_topic", err) < 0 ||
        read_mounts(policy, allowlist,
                    text_equal(policy->topic, topic_name(fleet, TOPIC_REQUESTS).text), err) < 0 ||
        read_share(policy, err) < 0 || read_files(policy, err) < 0 ||
        container_check_grants(document, err) < 0 || check_grants(document, err) < 0 ||
        check_patterns(document, err) < 0 || read_binding(policy, err) < 0)
        return -1;
    policy->digest = digest_of_json(document);
    return 0;
}

/* Every record gives a result, so a ring of topics would never fall silent. Every run also writes
 * to the audit trail, and any may write a dead letter. */
static int check_flow(const struct policies *policies, const struct policy *policy,
                      const char *fleet, struct error *err)
{
    static const enum topic own[] = { TOPIC_AUDIT,   TOPIC_DEAD,   TOPIC_UNITS,
                                      TOPIC_CONTROL, TOPIC_EPOCH,  TOPIC_DEFERRED,
                                      TOPIC_DELAYED, TOPIC_PAUSES, TOPIC_SCHEDULES };
    for (size_t i = 0; i < ARRAY_LENGTH(own); i++) {
        struct topic_name name = topic_name(fleet, own[i]);
        if (text_equal(policy->topic, name.text) || text_equal(policy->results_topic, name.text))
            return error_set(err, ERR_USAGE,
                             "%s is the fleet's own, so it can neither drive runs nor take their "
                             "results; name another topic",
                             name.text);
    }

    AUTO_BUFFER struct buffer way = { 0 };
    const struct policy *next = policy;
    for (size_t steps = 0; next && steps < policies->count; steps++) {
        buffer_printf(&way, "%s -> ", next->topic);
        next = policies_find(policies, next->results_topic);
        if (next == policy)
            return error_set(err, ERR_USAGE,
                             "the topic %s feeds itself (%.300s%s); give it another results_topic",
                             policy->topic, buffer_text(&way), policy->topic);
    }
    return 0;
}

static int check_results_topic(const struct policies *policies, const struct policy *policy,
                               struct error *err)
{
    const struct policy *next = policies_find(policies, policy->results_topic);
    if (!next || next->binding)
        return 0;
    return error_set(
        err, ERR_USAGE,
        "the results of %s go to %s, which takes only requests; bind that to a `unit`, "
        "or name another results_topic",
        policy->topic, next->topic);
}

int policies_read(const struct settings *settings, struct policies *policies, struct error *err)
{
    const char *fleet = settings_text(settings, SETTING_FLEET);
    AUTO_JSON struct json *documents = NULL;
    DONE(allowlist_done) struct allowlist allowlist = { 0 };
    if (topic_check_name(fleet, "--fleet", err) < 0 ||
        allowlist_read(settings, &allowlist, err) < 0 ||
        policy_documents(settings, topic_name(fleet, TOPIC_REQUESTS).text, &documents, err) < 0)
        return -1;

    policies->items = memory_zeroed(json_count(documents), sizeof *policies->items);
    JSON_FOR_EACH(document, documents) {
        struct policy *policy = &policies->items[policies->count++];
        policy->topic = string_copy(json_key(document));
        policy->document = json_is_set(document) ? json_copy(document) : json_new_object();
        if (read_policy(policy, fleet, &allowlist, err) < 0)
            return error_wrap(err, ERR_USAGE, "the policy of %.249s", policy->topic);
    }
    for (size_t i = 0; i < policies->count; i++)
        if (check_flow(policies, &policies->items[i], fleet, err) < 0)
            return -1;
    for (size_t i = 0; i < policies->count; i++)
        if (check_results_topic(policies, &policies->items[i], err) < 0)
            return -1;
    return 0;
}

int policies_check_tenants(const struct policies *policies, struct error *err)
{
    const struct policy *own = &policies->items[0];
    for (const struct policy *other = own + 1; other < own + policies->count; other++)
        if (!other->names_results_topic && !text_equal(other->tenant, own->tenant))
            return error_set(
                err, ERR_USAGE,
                "the policy of %.100s needs a results_topic: its tenant is %.60s, and "
                "its results would go to %.100s, which is for the tenant %.60s. Name a "
                "topic of its own, and run `runfleet topics create`",
                other->topic, other->tenant, other->results_topic, own->tenant);
    return 0;
}

int policies_check_reservations(const struct policies *policies, size_t slots, struct error *err)
{
    size_t reserved = 0;
    const struct policy *greediest = policies->items, *unreserved = NULL;
    for (size_t i = 0; i < policies->count; i++) {
        const struct policy *policy = &policies->items[i];
        reserved += policy->reserved_slots;
        if (policy->reserved_slots > greediest->reserved_slots)
            greediest = policy;
        if (policy->reserved_slots == 0 && !unreserved)
            unreserved = policy;
    }
    size_t needed = reserved + (unreserved != NULL);
    if (needed <= slots)
        return 0;
    return error_set(err, ERR_USAGE,
                     "the policies reserve %zu slots and the worker has %zu%s%.100s; lower the "
                     "reserved_slots of %.100s, or give --slots %zu or more",
                     reserved, slots, unreserved ? ", which leaves none for " : "",
                     unreserved ? unreserved->topic : "", greediest->topic, needed);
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
    if (policies->schemas)
        policies->schemas->free(policies->schemas);
    for (size_t i = 0; i < policies->count; i++) {
        struct policy *policy = &policies->items[i];
        free(policy->topic);
        json_free(policy->document);
        free(policy->binding);
        strings_done(&policy->runtimes);
        strings_done(&policy->commands);
        strings_done(&policy->mounts);
        strings_done(&policy->blocked);
    }
    free(policies->items);
    *policies = (struct policies){ 0 };
}

bool policy_names_unit(const struct policy *policy, const char *key, const char *unit_id)
{
    JSON_FOR_EACH(pattern, json_get(policy->document, key))
        if (fnmatch(json_string(pattern), unit_id, 0) == 0)
            return true;
    return false;
}

bool policy_grants_secret(const struct policy *policy, const char *unit_id, const char *ref)
{
    JSON_FOR_EACH(granted, json_get(policy->document, "secrets"))
        JSON_FOR_EACH(each, granted)
            if (text_equal(json_string(each), ref) && fnmatch(json_key(granted), unit_id, 0) == 0)
                return true;
    return false;
}

bool policy_grants_kind_secret(const struct policy *policy, enum request_kind request_kind,
                               const char *ref)
{
    JSON_FOR_EACH(each,
                  json_get(json_get(policy->document, "secrets"), request_kind_names[request_kind]))
        if (text_equal(json_string(each), ref))
            return true;
    return false;
}

bool policy_grants_kind_network(const struct policy *policy, enum request_kind request_kind)
{
    JSON_FOR_EACH(name, json_get(policy->document, "network"))
        if (text_equal(json_string(name), request_kind_names[request_kind]))
            return true;
    return false;
}

const char *policy_pinned_folder(const struct policy *policy, const char *workspace)
{
    return workspace ? json_get_string(json_get(policy->document, "pinned_workspaces"), workspace)
                     : NULL;
}

void policy_add_grants(const struct policy *policy, struct strings *grants)
{
    strings_add_all(grants, &policy->mounts);
    if (policy->inputs)
        strings_add_owned(grants, string_format("%s:ro", policy->inputs));
    JSON_FOR_EACH(folder, json_get(policy->document, "pinned_workspaces"))
        strings_add_owned(grants, string_format("%s:%s", json_string(folder),
                                                mount_mode_names[MOUNT_AS_WORKSPACE]));
}
