#include "worker/process/launch.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/kafka/record.h"
#include "shared/redis/address.h"
#include "shared/unit/container.h"

static void add_flag(struct strings *arguments, enum setting_id id, const char *value)
{
    strings_add_owned(arguments, string_format("--%s=%s", setting_table[id].name, value));
}

bool launch_grants_network(const struct policies *policies)
{
    for (size_t i = 0; i < policies->count; i++) {
        const struct json *document = policies->items[i].document;
        if (json_count(json_at(document, "/network")) > 0 ||
            json_count(json_at(document, "/build_network")) > 0)
            return true;
    }
    return false;
}

/* Runs have only IPv4, so the other addresses need no denying. */
static int deny_server(struct strings *ranges, const char *name, struct error *err)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *all;
    int failure = getaddrinfo(name, NULL, &hints, &all);
    if (failure != 0)
        return error_set(err, ERR_UNREACHABLE,
                         "cannot find the address of %.200s, so runs with a network could not be "
                         "kept from it: %s",
                         name, gai_strerror(failure));

    for (const struct addrinfo *each = all; each; each = each->ai_next) {
        const struct sockaddr_in *server = (const void *)each->ai_addr;
        char text[INET_ADDRSTRLEN];
        if (each->ai_family == AF_INET)
            strings_add(ranges, inet_ntop(AF_INET, &server->sin_addr, text, sizeof text));
    }
    freeaddrinfo(all);
    return 0;
}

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
static int deny_broker(struct strings *ranges, const char *broker, struct error *err)
{
    const char *protocol_end = strstr(broker, "://");
    const char *start = protocol_end ? protocol_end + strlen("://") : broker;
    AUTO_FREE char *name = memory_copy(start, strcspn(start, ":/["));
    return *name ? deny_server(ranges, name, err) : 0;
}

static int deny_redis(struct strings *ranges, const char *url, struct error *err)
{
    DONE(redis_address_done) struct redis_address address = { 0 };
    if (!url)
        return 0;
    if (redis_address_parse(url, &address, err) < 0)
        return -1;
    for (size_t i = 0; i < address.hosts.count; i++)
        if (deny_server(ranges, address.hosts.items[i], err) < 0)
            return -1;
    return 0;
}

/* The launcher gets only addresses, as a URL may hold a password. */
static int deny_fleet(struct strings *ranges, const struct settings *settings, struct error *err)
{
    AUTO_STRINGS struct strings brokers = { 0 };
    list_brokers(settings, &brokers);
    for (size_t i = 0; i < brokers.count; i++)
        if (deny_broker(ranges, brokers.items[i], err) < 0)
            return -1;
    if (deny_redis(ranges, settings_text(settings, SETTING_REDIS_URL), err) < 0)
        return -1;
    if (deny_redis(ranges, settings_text(settings, SETTING_BLOB_REDIS_URL), err) < 0)
        return -1;
    return deny_redis(ranges, settings_text(settings, SETTING_CACHE_REDIS_URL), err);
}

static int connect_sidecar(const struct settings *settings, const struct strings *denied,
                           struct host *host, struct error *err)
{
    const char *backend = settings_text(settings, SETTING_BACKEND);
    if (text_equal(backend, "local") || text_equal(backend, "docker"))
        return error_set(err, ERR_USAGE,
                         "a sidecar has only the native backend; leave out --backend %s or "
                         "--launcher-socket",
                         backend);
    AUTO_FREE char *store = string_copy(path_last(host->store.path));
    const struct hello hello = { store, host->python, backend_strictness(settings), *denied };
    return backend_connect(settings_text(settings, SETTING_LAUNCHER_SOCKET), &hello, &host->backend,
                           err);
}

static void add_flags(struct strings *arguments, enum setting_id id, const struct strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        add_flag(arguments, id, values->items[i]);
}

static void add_mount_grants(struct strings *arguments, const struct policies *policies)
{
    AUTO_STRINGS struct strings grants = { 0 };
    for (size_t i = 0; i < policies->count; i++)
        policy_add_grants(&policies->items[i], &grants);
    add_flags(arguments, SETTING_ALLOW_MOUNT, &grants);
}

static int start_launcher(const struct settings *settings, const struct strings *denied,
                          struct host *host, struct error *err)
{
    static const enum setting_id passed[] = {
        SETTING_BACKEND,      SETTING_STRICTNESS,      SETTING_ALLOW_UNTRUSTED_LOCAL,
        SETTING_FIRST_UID,    SETTING_LOG_LEVEL,       SETTING_LOG_FORMAT,
        SETTING_DENY_NETWORK, SETTING_MOUNT_ALLOWLIST, SETTING_WARM_PYTHON,
    };
    AUTO_STRINGS struct strings arguments = { 0 };
    strings_add(&arguments, host->store.path);
    add_flag(&arguments, SETTING_PYTHON, host->python);
    for (size_t i = 0; i < ARRAY_LENGTH(passed); i++)
        settings_add_flags(settings, passed[i], &arguments);
    add_mount_grants(&arguments, &host->policies);
    add_flags(&arguments, SETTING_DENY_NETWORK, denied);
    if (launch_grants_network(&host->policies))
        add_flag(&arguments, SETTING_GRANT_NETWORK, "true");
    return backend_start("launcher", &arguments, &host->backend, err);
}

/* A shell pattern that matches only `text`. */
static char *literal_pattern(const char *text)
{
    struct buffer pattern = { 0 };
    for (; *text; text++)
        buffer_printf(&pattern, "%s%c", strchr("\\*?[", *text) ? "\\" : "", *text);
    return buffer_take_text(&pattern);
}

/* A policy's own container is granted by being there. */
static void add_container_grants(struct strings *arguments, const struct json *policy)
{
    const struct json *own = json_get(policy, "container");
    JSON_FOR_EACH(image, json_get(policy, "images"))
        add_flag(arguments, SETTING_ALLOW_IMAGE, json_string(image));
    JSON_FOR_EACH(grant, json_get(policy, "container_grants"))
        add_flag(arguments, SETTING_ALLOW_CONTAINER, json_string(grant));
    if (own)
        add_flag(arguments, SETTING_ALLOW_IMAGE, json_get_string(own, "image"));
    if (container_wants_network(own))
        add_flag(arguments, SETTING_GRANT_NETWORK, "true");

    AUTO_STRINGS struct strings needs = { 0 };
    container_list_needs(own, &needs);
    for (size_t i = 0; i < needs.count; i++) {
        AUTO_FREE char *pattern = literal_pattern(needs.items[i]);
        add_flag(arguments, SETTING_ALLOW_CONTAINER, pattern);
    }
    JSON_FOR_EACH(volume, json_get(own, "volumes")) {
        AUTO_FREE char *grant = string_format("%s:rw", json_string(volume));
        add_flag(arguments, SETTING_ALLOW_MOUNT, grant);
    }
}

static int start_docker(const struct settings *settings, struct host *host, struct error *err)
{
    static const enum setting_id passed[] = {
        SETTING_DOCKER_URL, SETTING_MAX_CONTAINERS, SETTING_STRICTNESS,
        SETTING_LOG_LEVEL,  SETTING_LOG_FORMAT,     SETTING_MOUNT_ALLOWLIST,
    };
    if (settings_list(settings, SETTING_DENY_NETWORK)->count > 0)
        return error_set(err, ERR_USAGE,
                         "--backend docker cannot enforce --deny-network; leave it out, and filter "
                         "the engine's networks in the host's firewall");
    /* A run in a further slot would only wait, where another worker could take it. */
    size_t containers = (size_t)settings_integer(settings, SETTING_MAX_CONTAINERS);
    if (!settings_text(settings, SETTING_SLOTS) && containers < host->engine.slots)
        host->engine.slots = containers;

    AUTO_STRINGS struct strings arguments = { 0 };
    strings_add(&arguments, host->store.path);
    for (size_t i = 0; i < ARRAY_LENGTH(passed); i++)
        settings_add_flags(settings, passed[i], &arguments);
    add_mount_grants(&arguments, &host->policies);
    for (size_t i = 0; i < host->policies.count; i++)
        add_container_grants(&arguments, host->policies.items[i].document);
    if (launch_grants_network(&host->policies))
        add_flag(&arguments, SETTING_GRANT_NETWORK, "true");
    return backend_start("docker", &arguments, &host->backend, err);
}

int launch_backend(const struct settings *settings, struct host *host, struct error *err)
{
    if (text_equal(settings_text(settings, SETTING_BACKEND), "docker") &&
        !settings_text(settings, SETTING_LAUNCHER_SOCKET))
        return start_docker(settings, host, err);
    AUTO_STRINGS struct strings denied = { 0 };
    strings_add_all(&denied, settings_list(settings, SETTING_DENY_NETWORK));
    if (launch_grants_network(&host->policies) && deny_fleet(&denied, settings, err) < 0)
        return -1;
    return settings_text(settings, SETTING_LAUNCHER_SOCKET)
               ? connect_sidecar(settings, &denied, host, err)
               : start_launcher(settings, &denied, host, err);
}
