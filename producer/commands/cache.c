/* The commands that look after the fleet's cache of builds. */
#include "shared/store/cache.h"
#include "producer/commands/commands.h"
#include "producer/output/rows.h"

#define CACHE_SETTINGS SETTING_REDIS_URL, SETTING_CACHE_REDIS_URL, SETTING_FLEET, SETTING_JSON

static const struct column entry_columns[] = {
    { "UNIT", "/unit/id", 24 },
    { "VERSION", "/unit/version", 7 },
    { "TENANT", "/tenant", 10 },
    { "STATE", "/state", 8 },
    { "BYTES", "/bytes", 10 },
    { "USED", "/used_at", 24 },
    { "SIGNER", "/signer", 16 },
    { "KEY", "/key", 0 },
    { 0 },
};
static const struct column cleared_columns[] = { { "REMOVED", "/removed", 0 }, { 0 } };

static void cache_close(struct cache *cache)
{
    redis_free(cache->redis);
}

static int cache_open(const struct settings *settings, struct cache *cache, struct error *err)
{
    cache->fleet = settings_text(settings, SETTING_FLEET);
    DONE(redis_address_done) struct redis_address address = { 0 };
    if (redis_address_read(settings, SETTING_CACHE_REDIS_URL, &address, err) < 0)
        return -1;
    return redis_connect(&address, &cache->redis, err);
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(cache_close) struct cache cache = { 0 };
    AUTO_JSON struct json *entries = NULL;
    if (cache_open(settings, &cache, err) < 0 || cache_list(&cache, &entries, err) < 0)
        return -1;

    static const char *const shown[] = { "unit", "tenant", "worker", "built_at", "digest" };
    struct table table = table_new(settings, entry_columns);
    JSON_FOR_EACH(entry, entries) {
        AUTO_JSON struct json *description = json_remove(entry, "description");
        for (size_t i = 0; i < ARRAY_LENGTH(shown); i++)
            json_add(entry, shown[i], json_remove(description, shown[i]));
        table_print(&table, entry);
    }
    return EXIT_OK;
}

static int clear(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(cache_close) struct cache cache = { 0 };
    int64_t removed = 0;
    if (cache_open(settings, &cache, err) < 0 || cache_clear(&cache, &removed, err) < 0)
        return -1;
    AUTO_JSON struct json *row = json_new_object();
    json_put_integer(row, "removed", removed);
    print_only_row(settings, cleared_columns, row);
    return EXIT_OK;
}

const struct command cache_list_command = {
    "cache list",
    "",
    .summary = "List the builds in the fleet's cache, the one that was used longest ago first.",
    .settings = SETTINGS(CACHE_SETTINGS),
    .run = list,
};

const struct command cache_clear_command = {
    "cache clear",
    "",
    .summary =
        "Drop every build, in Redis and on the workers. Each is made anew when it is needed.",
    .settings = SETTINGS(CACHE_SETTINGS),
    .run = clear,
};
