#include "worker/servers/names.h"

#include <string.h>

#include "shared/base/peers.h"
#include "shared/kafka/options.h"
#include "shared/redis/address.h"
#include "shared/schema_registry/address.h"

/* `once` may have none, and a service has checked these options before. */
static void list_brokers(const struct settings *settings, struct strings *brokers)
{
    DONE(kafka_options_done) struct kafka_options options = { 0 };
    struct error ignored;
    strings_add_all(brokers, settings_list(settings, SETTING_BROKERS));
    if (brokers->count == 0 && kafka_options_read(settings, &options, &ignored) == 0)
        strings_add_split(brokers, options.brokers, ',');
}

/* librdkafka reads [PROTOCOL://][HOST][:PORT], where an IPv6 address stands in brackets. */
static void add_broker(struct strings *names, const char *broker)
{
    const char *protocol_end = strstr(broker, "://");
    const char *start = protocol_end ? protocol_end + strlen("://") : broker;
    size_t size = strcspn(start, ":/[");
    if (size > 0)
        strings_add_owned(names, memory_copy(start, size));
}

static int add_schema_registry(const char *url, struct strings *names, struct error *err)
{
    AUTO(schema_registry_free) struct schema_registry *registry = NULL;
    if (schema_registry_parse(url, &registry, err) < 0)
        return -1;
    strings_add(names, registry->host);
    return 0;
}

int server_names_read(const struct settings *settings, struct strings *names, struct error *err)
{
    static const enum setting_id urls[] = { SETTING_REDIS_URL, SETTING_BLOB_REDIS_URL,
                                            SETTING_CACHE_REDIS_URL };
    AUTO_STRINGS struct strings brokers = { 0 };
    list_brokers(settings, &brokers);
    for (size_t i = 0; i < brokers.count; i++)
        add_broker(names, brokers.items[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(urls); i++) {
        DONE(redis_address_done) struct redis_address address = { 0 };
        const char *url = settings_text(settings, urls[i]);
        if (url && redis_address_parse(url, &address, err) < 0)
            return -1;
        strings_add_all(names, &address.hosts);
    }
    const char *url = settings_text(settings, SETTING_SCHEMA_REGISTRY);
    return url ? add_schema_registry(url, names, err) : 0;
}

int server_name_look_up(const char *name, struct error *err)
{
    struct addrinfo *all;
    int failure = getaddrinfo(name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &all);
    if (failure != 0)
        return error_set(err, ERR_UNREACHABLE,
                         "cannot find the address of %.200s, so runs with a network could not be "
                         "kept from it: %s",
                         name, gai_strerror(failure));
    peers_note_all(all);
    freeaddrinfo(all);
    return 0;
}
