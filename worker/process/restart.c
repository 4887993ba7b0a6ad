#include "worker/process/restart.h"

#include "shared/base/text.h"
#include "shared/kafka/rotation.h"

/* Any other setting needs a restart, so a new one is never silently ignored. */
static const enum setting_id reloadable[] = {
    POLICY_FLAGS,
    SETTING_TOPICS,
    SETTING_SCHEDULES,
    SETTING_MOUNT_ALLOWLIST,
    SETTING_UNITS,
    SETTING_SECRETS_DIR,
    SETTING_TRUST,
    SETTING_TRUST_BUILDS,
    SETTING_RECEIPT_DAYS,
    /* restart_check_services() looks closer at these. */
    SETTING_AUDIT_KEY,
    SETTING_KAFKA_PROPERTY,
    SETTING_KAFKA_CONFIG,
    SETTING_REDIS_URL,
    SETTING_CACHE_REDIS_URL,
    SETTING_BLOB_REDIS_URL,
    /* So does the candidate at this one. */
    SETTING_SCHEMA_REGISTRY,
};

static bool is_reloadable(enum setting_id id)
{
    for (size_t i = 0; i < ARRAY_LENGTH(reloadable); i++)
        if (reloadable[i] == id)
            return true;
    return false;
}

/* For these, the default's value means something else once it is given. */
static bool minds_being_given(enum setting_id id)
{
    return id == SETTING_DRAIN_SECONDS || id == SETTING_PYTHON;
}

static bool has_changed(const struct settings *before, const struct settings *after,
                        enum setting_id id)
{
    const struct strings *old = settings_list(before, id), *new = settings_list(after, id);
    bool differs = old->count != new->count ||
                   (minds_being_given(id) && before->given[id] != after->given[id]);
    for (size_t i = 0; !differs && i < old->count; i++)
        differs = !text_equal(old->items[i], new->items[i]);
    return differs;
}

int restart_check_settings(const struct settings *before, const struct settings *after,
                           struct error *err)
{
    AUTO_STRINGS struct strings names = { 0 };
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (!is_reloadable(id) && has_changed(before, after, id))
            strings_add_owned(&names, string_format("--%s", setting_table[id].name));
    if (names.count == 0)
        return 0;
    AUTO_FREE char *list = strings_join(&names, ", ");
    return error_set(err, ERR_USAGE, "%s %s only with a restart", list,
                     names.count > 1 ? "change" : "changes");
}

static int check_redis(const struct redis_address *before, const struct redis_address *after,
                       struct error *err)
{
    if (redis_address_is_same_server(before, after))
        return 0;
    return error_set(err, ERR_USAGE,
                     "the server, database, scheme and server_name of --%s change only with a "
                     "restart",
                     after->flag);
}

int restart_check_services(const struct services *before, const struct services *after,
                           struct error *err)
{
    /* One key seals a worker's chain from its first record to its last. */
    if (!text_equal(key_id(before->key), key_id(after->key)))
        return error_set(err, ERR_USAGE, "the key in --audit-key changes only with a restart");
    if (check_redis(&before->redis, &after->redis, err) < 0 ||
        check_redis(&before->cache_redis, &after->cache_redis, err) < 0 ||
        check_redis(&before->blob_redis, &after->blob_redis, err) < 0)
        return -1;
    return kafka_check_rotation(&before->kafka, &after->kafka, err);
}
