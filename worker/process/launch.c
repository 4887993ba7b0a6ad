#include "worker/process/launch.h"

#include <string.h>

#include "shared/base/path.h"
#include "shared/base/text.h"
#include "shared/policy/container_grants.h"
#include "shared/record/mount.h"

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

static bool is_docker(const struct settings *settings)
{
    return text_equal(settings_text(settings, SETTING_BACKEND), "docker");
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
static int add_container_grants(const struct json *policy, struct grants *grants, struct error *err)
{
    const struct json *own = json_get(policy, "container");
    JSON_FOR_EACH(image, json_get(policy, "images"))
        strings_add(&grants->images, json_string(image));
    JSON_FOR_EACH(grant, json_get(policy, "container_grants"))
        strings_add(&grants->container_options, json_string(grant));
    if (own)
        strings_add(&grants->images, json_get_string(own, "image"));

    AUTO_STRINGS struct strings needs = { 0 };
    container_list_needs(own, &needs);
    for (size_t i = 0; i < needs.count; i++)
        strings_add_owned(&grants->container_options, literal_pattern(needs.items[i]));
    JSON_FOR_EACH(volume, json_get(own, "volumes")) {
        AUTO_FREE char *grant = string_format("%s:rw", json_string(volume));
        if (grant_add(&grants->mounts.grants, grant, err) < 0)
            return -1;
    }
    return 0;
}

int launch_list_grants(const struct settings *settings, const struct policies *policies,
                       struct grants *grants, struct error *err)
{
    grants->has_network = launch_grants_network(policies);
    if (policies->count > 0) /* The doctor goes on without any. All have the same list. */
        strings_add_all(&grants->mounts.blocked, &policies->items[0].blocked);
    for (size_t i = 0; i < policies->count; i++) {
        policy_add_grants(&policies->items[i], &grants->mounts.grants);
        if (is_docker(settings) &&
            add_container_grants(policies->items[i].document, grants, err) < 0)
            return -1;
    }
    return 0;
}

static void add_flags(struct strings *arguments, enum setting_id id, const struct strings *values)
{
    for (size_t i = 0; i < values->count; i++)
        add_flag(arguments, id, values->items[i]);
}

/* The arguments that every backend takes, and then the settings in `passed`. */
static int add_arguments(const struct settings *settings, const struct host *host,
                         const enum setting_id *passed, struct strings *arguments,
                         struct error *err)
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

    DONE(grants_done) struct grants grants = { 0 };
    if (launch_list_grants(settings, host_policies(host), &grants, err) < 0)
        return -1;
    add_flags(arguments, SETTING_ALLOW_MOUNT, &grants.mounts.grants);
    add_flags(arguments, SETTING_ALLOW_IMAGE, &grants.images);
    add_flags(arguments, SETTING_ALLOW_CONTAINER, &grants.container_options);
    if (grants.has_network)
        add_flag(arguments, SETTING_GRANT_NETWORK, "true");
    return 0;
}

static int start_launcher(const struct settings *settings, struct host *host, struct error *err)
{
    AUTO_STRINGS struct strings arguments = { 0 };
    if (add_arguments(settings, host,
                      SETTINGS(SETTING_BACKEND, SETTING_ALLOW_UNTRUSTED_LOCAL, SETTING_WARM_PYTHON,
                               SETTING_SHOW_PATH),
                      &arguments, err) < 0)
        return -1;
    add_flag(&arguments, SETTING_PYTHON, host->python);
    return backend_start("launcher", &arguments, &host->backend, err);
}

static int start_docker(const struct settings *settings, struct host *host, struct error *err)
{
    /* A run in a further slot would only wait, where another worker could take it. */
    size_t containers = (size_t)settings_integer(settings, SETTING_MAX_CONTAINERS);
    if (!settings_text(settings, SETTING_SLOTS) && containers < host->engine.slots)
        host->engine.slots = containers;

    AUTO_STRINGS struct strings arguments = { 0 };
    if (add_arguments(settings, host, SETTINGS(SETTING_DOCKER_URL, SETTING_MAX_CONTAINERS),
                      &arguments, err) < 0)
        return -1;
    return backend_start("docker", &arguments, &host->backend, err);
}

int launch_backend(const struct settings *settings, struct host *host, struct error *err)
{
    if (launch_grants_network(host_policies(host)) &&
        server_watch_open(settings, &host->servers, err) < 0)
        return -1;
    if (settings_text(settings, SETTING_LAUNCHER_SOCKET))
        return connect_sidecar(settings, host, err);
    return is_docker(settings) ? start_docker(settings, host, err)
                               : start_launcher(settings, host, err);
}
