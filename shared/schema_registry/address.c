#include "shared/schema_registry/address.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/settings/password.h"

#define FLAG "--schema-registry"

static const char *const option_names[SCHEMA_REGISTRY_OPTION_COUNT + 1] = {
    "user", "password_file", "token_file", "ca_file", "cert_file", "key_file",
};

DEFINE_AUTO(CURLU *, curl_url_cleanup)
DEFINE_AUTO(char *, curl_free)

static bool wants_tls(const struct schema_registry *registry)
{
    return text_after(registry->url, "https://");
}

static int parse_server(const char *url, size_t size, struct schema_registry *registry,
                        struct error *err)
{
    while (size > 0 && url[size - 1] == '/')
        size--;
    registry->url = memory_copy(url, size);
    if (strchr(registry->url, '@'))
        return error_set(err, ERR_USAGE,
                         FLAG " takes no login before an @, where others could read it; write "
                              "URL?user=NAME&password_file=FILE");
    AUTO(curl_url_cleanup) CURLU *parts = memory_checked(curl_url());
    AUTO(curl_free) char *host = NULL;
    if ((!wants_tls(registry) && !text_after(registry->url, "http://")) ||
        strpbrk(registry->url, ",#") || curl_url_set(parts, CURLUPART_URL, registry->url, 0) ||
        curl_url_get(parts, CURLUPART_HOST, &host, 0))
        return error_set(err, ERR_USAGE,
                         FLAG " is not the URL of one server; write "
                              "http[s]://HOST[:PORT][/PATH][?OPTION=VALUE&...]");
    const char *name = host + (*host == '[');
    registry->host = memory_copy(name, strcspn(name, "]"));
    return 0;
}

static int parse_option(const char *pair, struct schema_registry *registry, struct error *err)
{
    const char *escaped;
    AUTO_FREE char *name = text_split_pair(pair, &escaped);
    int option = text_choice(name, option_names);
    if (option < 0) {
        AUTO_FREE char *names = text_list_choices(option_names);
        return error_set(err, ERR_USAGE, "an option of " FLAG " is not %s", names);
    }
    int size = 0;
    AUTO(curl_free)
    char *value = memory_checked(curl_easy_unescape(NULL, escaped ? escaped : "", 0, &size));
    if (registry->options[option] || size == 0 || strlen(value) != (size_t)size)
        return error_set(err, ERR_USAGE, FLAG " must give %s one value", name);
    registry->options[option] = string_copy(value);
    return 0;
}

/* An option that is ignored would leave somebody believing in a check that is not made. */
static const char *find_conflict(const struct schema_registry *registry)
{
    char *const *has = registry->options;
    if (!wants_tls(registry) && (has[SCHEMA_REGISTRY_CA_FILE] || has[SCHEMA_REGISTRY_CERT_FILE]))
        return "has options for TLS, so it must start with https";
    if (has[SCHEMA_REGISTRY_KEY_FILE] && !has[SCHEMA_REGISTRY_CERT_FILE])
        return "has key_file, so it needs cert_file";
    if (!has[SCHEMA_REGISTRY_USER] != !has[SCHEMA_REGISTRY_PASSWORD_FILE])
        return "needs both user and password_file, or neither";
    if (has[SCHEMA_REGISTRY_USER] && has[SCHEMA_REGISTRY_TOKEN_FILE])
        return "has two logins; keep either user and password_file, or token_file";
    if (has[SCHEMA_REGISTRY_USER] && strchr(has[SCHEMA_REGISTRY_USER], ':'))
        return "has a colon in its user; put the password into the password_file";
    return NULL;
}

int schema_registry_parse(const char *url, struct schema_registry **ret_registry, struct error *err)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    AUTO(schema_registry_free) struct schema_registry *registry = NEW(struct schema_registry);
    for (size_t i = 0; i < ARRAY_LENGTH(registry->copies); i++)
        registry->copies[i] = -1;
    size_t size = strcspn(url, "?");
    if (parse_server(url, size, registry, err) < 0)
        return -1;
    AUTO_STRINGS struct strings pairs = { 0 };
    strings_add_split(&pairs, url[size] ? url + size + 1 : "", '&');
    for (size_t i = 0; i < pairs.count; i++)
        if (parse_option(pairs.items[i], registry, err) < 0)
            return -1;
    const char *conflict = find_conflict(registry);
    if (conflict)
        return error_set(err, ERR_USAGE, FLAG " %s", conflict);
    *ret_registry = TAKE(registry);
    return 0;
}

static int load_login(struct schema_registry *registry, struct error *err)
{
    const char *user = registry->options[SCHEMA_REGISTRY_USER];
    const char *path =
        registry->options[user ? SCHEMA_REGISTRY_PASSWORD_FILE : SCHEMA_REGISTRY_TOKEN_FILE];
    AUTO_FREE char *secret = NULL;
    if (!path)
        return 0;
    if (password_read(path, &secret, err) < 0)
        return -1;
    struct buffer value = { 0 };
    if (user) {
        AUTO_FREE char *pair = string_format("%s:%s", user, secret);
        buffer_add_text(&value, "Basic ");
        base64_encode(&value, slice_of(pair));
    } else {
        buffer_printf(&value, "Bearer %s", secret);
    }
    registry->authorization = buffer_take_text(&value);
    return 0;
}

/* libcurl gets copies, as it reads them at each connection, when a worker has given up root. */
static int load_tls(struct schema_registry *registry, struct error *err)
{
    char *const *paths = registry->options;
    if (!wants_tls(registry))
        return 0;
    if (tls_context_load(paths[SCHEMA_REGISTRY_CA_FILE], paths[SCHEMA_REGISTRY_CERT_FILE],
                         paths[SCHEMA_REGISTRY_KEY_FILE], &registry->tls, err) < 0)
        return -1;
    for (size_t i = SCHEMA_REGISTRY_CA_FILE; i <= SCHEMA_REGISTRY_KEY_FILE; i++)
        if (paths[i] &&
            (registry->copies[i] = file_copy_to_memory(paths[i], TLS_FILE_BYTES_MAX, err)) < 0)
            return -1;
    return 0;
}

int schema_registry_load(struct schema_registry *registry, struct error *err)
{
    if (load_login(registry, err) < 0 || load_tls(registry, err) < 0)
        return error_wrap(err, ERR_USAGE, FLAG);
    return 0;
}

int schema_registry_read(const struct settings *settings, struct schema_registry **ret_registry,
                         struct error *err)
{
    const char *url = settings_text(settings, SETTING_SCHEMA_REGISTRY);
    AUTO(schema_registry_free) struct schema_registry *registry = NULL;
    if (url &&
        (schema_registry_parse(url, &registry, err) < 0 || schema_registry_load(registry, err) < 0))
        return -1;
    *ret_registry = TAKE(registry);
    return 0;
}

void schema_registry_free(struct schema_registry *registry)
{
    if (!registry)
        return;
    for (size_t i = 0; i < SCHEMA_REGISTRY_OPTION_COUNT; i++) {
        free(registry->options[i]);
        fd_close(&registry->copies[i]);
    }
    tls_context_free(registry->tls);
    free(registry->authorization);
    free(registry->host);
    free(registry->url);
    free(registry);
}

bool schema_registry_is_same_server(const struct schema_registry *one,
                                    const struct schema_registry *other)
{
    return one && other ? text_equal(one->url, other->url) : one == other;
}

bool schema_registry_has_same_login(const struct schema_registry *one,
                                    const struct schema_registry *other)
{
    if (!one || !other)
        return one == other;
    return text_equal(one->authorization, other->authorization) &&
           tls_context_equal(one->tls, other->tls);
}
