#include "worker/process/launch.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/container_grants.h"

static void add_flag(struct strings *arguments, enum setting_id id, const char *value)
{
    strings_add_owned(arguments, string_format("--%s=%s", setting_table[id].name, value));
}

bool launch_grants_network(const struct policies *policies)
{
    for (size_t i = 0; i < policies->count; i++) {
        const struct json *document = policies->items[i].document;
        if (json_count(json_at(document, "/network")) > 0 ||
            json_count(json_at(document, "/build_network")) > 0 ||
            container_wants_network(json_get(document, "container")))
            return true;
    }
    return false;
}

static int connect_sidecar(const struct settings *settings, struct host *host, struct error *err)
{
    const char *backend = settings_text(settings, SETTING_BACKEND);
    if (text_equal(backend, "local") || text_equal(backend, "docker"))
        return error_set(err, ERR_USAGE,
                         "a sidecar has only the native backend; leave out --backend %s or "
                         "--launcher-socket",
                         backend);
    AUTO_FREE char *store = string_copy(path_last(host->store.path));
    const struct strings *denied = settings_list(settings, SETTING_DENY_NETWORK);
    const struct hello hello = { store, host->python, backend_strictness(settings), *denied };
    return backend_connect(settings_text(settings, SETTING_LAUNCHER_SOCKET), &hello, &host->backend,
                           err);
}

/* The arguments that every backend takes, and then the settings in `passed`. */
static void add_arguments(const struct settings *settings, const struct host *host,
                          const enum setting_id *passed, struct strings *arguments)
{
    static const enum setting_id common[] = {
        SETTING_STRICTNESS,      SETTING_FIRST_UID, SETTING_DENY_NETWORK,
        SETTING_MOUNT_ALLOWLIST, SETTING_LOG_LEVEL, SETTING_LOG_FORMAT,
    };
    strings_add(arguments, host->store.path);
    for (size_t i = 0; i < ARRAY_LENGTH(common); i++)
        settings_add_flags(settings, common[i], arguments);
    for (; *passed; passed++)
        settings_add_flags(settings, *passed, arguments);

    AUTO_STRINGS struct strings grants = { 0 };
    for (size_t i = 0; i < host_policies(host)->count; i++)
        policy_add_grants(&host_policies(host)->items[i], &grants);
    for (size_t i = 0; i < grants.count; i++)
        add_flag(arguments, SETTING_ALLOW_MOUNT, grants.items[i]);
    if (launch_grants_network(host_policies(host)))
        add_flag(arguments, SETTING_GRANT_NETWORK, "true");
}

static int start_launcher(const struct settings *settings, struct host *host, struct error *err)
{
    AUTO_STRINGS struct strings arguments = { 0 };
    add_arguments(settings, host,
                  SETTINGS(SETTING_BACKEND, SETTING_ALLOW_UNTRUSTED_LOCAL, SETTING_WARM_PYTHON,
                           SETTING_SHOW_PATH),
                  &arguments);
    add_flag(&arguments, SETTING_PYTHON, host->python);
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

/* The container that a policy itself defines needs no further grant. */
static void add_container_grants(struct strings *arguments, const struct json *policy)
{
    const struct json *own = json_get(policy, "container");
    JSON_FOR_EACH(image, json_get(policy, "images"))
        add_flag(arguments, SETTING_ALLOW_IMAGE, json_string(image));
    JSON_FOR_EACH(grant, json_get(policy, "container_grants"))
        add_flag(arguments, SETTING_ALLOW_CONTAINER, json_string(grant));
    if (own)
        add_flag(arguments, SETTING_ALLOW_IMAGE, json_get_string(own, "image"));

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
    /* A run in a further slot would only wait, where another worker could take it. */
    size_t containers = (size_t)settings_integer(settings, SETTING_MAX_CONTAINERS);
    if (!settings_text(settings, SETTING_SLOTS) && containers < host->engine.slots)
        host->engine.slots = containers;

    AUTO_STRINGS struct strings arguments = { 0 };
    add_arguments(settings, host, SETTINGS(SETTING_DOCKER_URL, SETTING_MAX_CONTAINERS), &arguments);
    for (size_t i = 0; i < host_policies(host)->count; i++)
        add_container_grants(&arguments, host_policies(host)->items[i].document);
    return backend_start("docker", &arguments, &host->backend, err);
}

int launch_backend(const struct settings *settings, struct host *host, struct error *err)
{
    if (launch_grants_network(host_policies(host)) &&
        server_watch_open(settings, &host->servers, err) < 0)
        return -1;
    if (settings_text(settings, SETTING_LAUNCHER_SOCKET))
        return connect_sidecar(settings, host, err);
    return text_equal(settings_text(settings, SETTING_BACKEND), "docker")
               ? start_docker(settings, host, err)
               : start_launcher(settings, host, err);
}
