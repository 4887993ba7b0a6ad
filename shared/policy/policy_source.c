#include "shared/policy/policy_source.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/format/yaml.h"
#include "shared/policy/policy.h"

static const struct {
    enum setting_id flag;
    const char *key;
} lists[] = {
    { SETTING_ALLOW, "allow" },
    { SETTING_ALLOW_RUNTIME, "runtimes" },
    { SETTING_ALLOW_COMMAND, "commands" },
    { SETTING_ALLOW_MOUNT, "mounts" },
    { SETTING_ALLOW_ENV, "environment" },
    { SETTING_ALLOW_NETWORK, "network" },
    { SETTING_ALLOW_BUILD_NETWORK, "build_network" },
    { SETTING_ALLOW_IMAGE, "images" },
    { SETTING_ALLOW_CONTAINER, "container_grants" },
};

static struct json *ceilings_of_flags(const struct settings *settings)
{
    struct json *ceilings = json_new_object();
    const struct strings *pairs = settings_list(settings, SETTING_CEILING);
    for (size_t i = 0; i < pairs->count; i++) {
        const char *value;
        AUTO_FREE char *limit = text_split_pair(pairs->items[i], &value);
        json_put_string(ceilings, limit, value);
    }
    return ceilings;
}

static int check_pairs(const struct settings *settings, enum setting_id flag, struct error *err)
{
    const struct strings *pairs = settings_list(settings, flag);
    for (size_t i = 0; i < pairs->count; i++) {
        const char *value;
        AUTO_FREE char *name = text_split_pair(pairs->items[i], &value);
        if (!*name || !value || !*value)
            return error_set(err, ERR_USAGE, "--%s must be %s, not \"%.80s\"",
                             setting_table[flag].name, setting_table[flag].placeholder,
                             pairs->items[i]);
    }
    return 0;
}

int policy_read_ceilings(const struct settings *settings, struct limits *ret_ceilings,
                         struct error *err)
{
    static const struct shape shape = { .type = SHAPE_OBJECT, .members = limits_members };
    if (check_pairs(settings, SETTING_CEILING, err) < 0)
        return -1;
    AUTO_JSON struct json *ceilings = ceilings_of_flags(settings);
    AUTO_PROBLEMS struct problems problems = { 0 };
    shape_apply(&shape, ceilings, "--ceiling", "", &problems);
    *ret_ceilings = limits_read(ceilings);
    return problems_to_error(&problems, ERR_USAGE, err);
}

static struct json *document_of_flags(const struct settings *settings)
{
    struct json *document = json_new_object();
    json_put_string(document, "tenant", settings_text(settings, SETTING_TENANT));
    json_put_boolean(document, "audit_content", settings_switch(settings, SETTING_AUDIT_CONTENT));
    if (settings_switch(settings, SETTING_DEDUPE_EVENTS))
        json_put_boolean(document, "dedupe_events", true);
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
        if (settings->given[lists[i].flag] || lists[i].flag == SETTING_ALLOW)
            json_add(document, lists[i].key,
                     json_new_strings(settings_list(settings, lists[i].flag)));
    json_append(json_get(document, "allow"), json_new_string(request_kind_names[KIND_UNIT]));

    const char *value;
    json_add(document, "ceilings", ceilings_of_flags(settings));
    struct json *secrets = json_add(document, "secrets", json_new_object());
    const struct strings *pairs = settings_list(settings, SETTING_ALLOW_SECRET);
    for (size_t i = 0; i < pairs->count; i++) {
        AUTO_FREE char *unit = text_split_pair(pairs->items[i], &value);
        if (!json_get(secrets, unit))
            json_add(secrets, unit, json_new_array());
        json_append(json_get(secrets, unit), json_new_string(value));
    }
    return document;
}

static int read_tree(const struct settings *settings, enum setting_id flag, struct json **ret_tree,
                     struct error *err)
{
    const char *text = settings_text(settings, flag);
    if (text && json_parse(slice_of(text), ret_tree, err) < 0 &&
        yaml_parse(slice_of(text), ret_tree, err) < 0)
        return error_wrap(err, ERR_USAGE, "--%s", setting_table[flag].name);
    return 0;
}

/* These keys stand in the document only if they are given. */
static int add_optional_flags(const struct settings *settings, struct json *document,
                              struct error *err)
{
    if (settings->given[SETTING_WORKSPACE_MB])
        json_put_integer(document, "workspace_mb",
                         settings_integer(settings, SETTING_WORKSPACE_MB));
    if (settings->given[SETTING_WORKSPACE_HOURS])
        json_put_integer(document, "workspace_hours",
                         settings_integer(settings, SETTING_WORKSPACE_HOURS));
    const char *inputs = settings_text(settings, SETTING_INPUTS_DIR);
    AUTO_FREE char *real = inputs ? file_real_path(inputs) : NULL;
    if (inputs && !real)
        return error_errno(err, ERR_USAGE, "find the --inputs-dir %s", inputs);
    if (real)
        json_put_string(document, "inputs", real);

    struct json *container = NULL;
    if (read_tree(settings, SETTING_CONTAINER, &container, err) < 0)
        return -1;
    if (container)
        json_add(document, "container", container);
    return 0;
}

static int refuse_flags(const struct settings *settings, const char *topic, struct error *err)
{
    static const enum setting_id flags[] = { POLICY_FLAGS };
    for (size_t i = 0; i < ARRAY_LENGTH(flags); i++)
        if (settings->given[flags[i]])
            return error_set(err, ERR_USAGE,
                             "both --%s and `topics` set the policy of %s; keep one",
                             setting_table[flags[i]].name, topic);
    return 0;
}

/* Nothing says where `topics` was written, so a relative path would have no certain start. */
static int check_mounts(const struct json *topics, struct error *err)
{
    JSON_FOR_EACH(document, topics)
        JSON_FOR_EACH(mount, json_get(document, "mounts"))
            if (json_string(mount) && json_string(mount)[0] != '/')
                return error_set(
                    err, ERR_USAGE,
                    "the policy of %.249s: the mount \"%.200s\" must be an absolute path",
                    json_key(document), json_string(mount));
    return 0;
}

int policy_documents(const struct settings *settings, const char *own_topic,
                     struct json **ret_documents, struct error *err)
{
    AUTO_JSON struct json *topics = NULL;
    if (read_tree(settings, SETTING_TOPICS, &topics, err) < 0)
        return -1;
    if (topics && (json_type(topics) != JSON_OBJECT || json_count(topics) >= POLICIES_MAX))
        return error_set(err, ERR_USAGE,
                         "`topics` must map the names of fewer than %d topics to their policies",
                         POLICIES_MAX);
    if ((json_get(topics, own_topic) && refuse_flags(settings, own_topic, err) < 0) ||
        check_pairs(settings, SETTING_CEILING, err) < 0 ||
        check_pairs(settings, SETTING_ALLOW_SECRET, err) < 0 || check_mounts(topics, err) < 0)
        return -1;

    AUTO_JSON struct json *documents = json_new_object();
    if (add_optional_flags(settings, json_add(documents, own_topic, document_of_flags(settings)),
                           err) < 0)
        return -1;
    JSON_FOR_EACH(document, topics)
        json_put(documents, json_key(document), json_copy(document));
    *ret_documents = TAKE(documents);
    return 0;
}
