#include "shared/redis/address.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/settings/password.h"

static const char *const option_names[REDIS_OPTION_COUNT + 1] = {
    "user",     "password_file", "ca_file",       "cert_file",
    "key_file", "server_name",   "sentinel_user", "sentinel_password_file",
};

static const struct scheme {
    const char *prefix;
    bool has_tls, has_sentinels;
} schemes[] = {
    { "redis://", false, false },
    { "rediss://", true, false },
    { "redis+sentinel://", false, true },
    { "rediss+sentinel://", true, true },
};

static char *unescape(const char *start, const char *end)
{
    struct buffer text = { 0 };
    for (; start < end; start++) {
        if (*start == '%' && end - start > 2 && isxdigit((unsigned char)start[1]) &&
            isxdigit((unsigned char)start[2])) {
            buffer_add_char(&text, (char)strtol((char[]){ start[1], start[2], 0 }, NULL, 16));
            start += 2;
        } else {
            buffer_add_char(&text, *start);
        }
    }
    return text.size > 0 ? buffer_take_text(&text) : NULL;
}

static bool is_number(const char *text, int64_t least, int64_t most)
{
    int64_t value;
    return text_to_integer(text, &value) && value >= least && value <= most;
}

static int refuse(const struct scheme *scheme, const char *cause, struct error *err)
{
    return error_set(err, ERR_USAGE,
                     "the Redis URL %s; write %s[[USER]:PASSWORD@]HOST[:PORT]%s[/DATABASE]"
                     "[?OPTION=VALUE&...]",
                     cause, scheme->prefix, scheme->has_sentinels ? ",.../MASTER" : "");
}

char *redis_label_of(const char *host, const char *port)
{
    return strchr(host, ':') ? string_format("[%s]:%s", host, port)
                             : string_format("%s:%s", host, port);
}

/* The option that `text` starts with, up to its "=", or -1. */
static int option_at(const char *text)
{
    AUTO_FREE char *name = memory_copy(text, strcspn(text, "="));
    return strchr(text, '=') ? text_choice(name, option_names) : -1;
}

/* A password may hold a bare "?", and a file's name a bare "@". */
static const char *find_options(const char *rest)
{
    for (const char *mark = rest; (mark = strchr(mark, '?')); mark++)
        if (option_at(mark + 1) >= 0 || !strchr(mark, '@'))
            return mark;
    return rest + strlen(rest);
}

static int parse_options(const char *text, struct redis_address *address, struct error *err)
{
    while (*text++) {
        const char *end = strchrnul(text, '&');
        int option = option_at(text);
        if (option < 0) {
            AUTO_FREE char *names = text_list_choices(option_names);
            return error_set(err, ERR_USAGE, "an option of the Redis URL is not %s", names);
        }
        if (address->options[option] ||
            !(address->options[option] = unescape(strchr(text, '=') + 1, end)) ||
            !*address->options[option])
            return error_set(err, ERR_USAGE, "the Redis URL must give %s one value",
                             option_names[option]);
        text = end;
    }
    return 0;
}

/* An option that is ignored would leave somebody believing in a check that is not made. */
static const char *find_conflict(const struct redis_address *address)
{
    char *const *has = address->options;
    if (!address->wants_tls && (has[REDIS_CA_FILE] || has[REDIS_CERT_FILE] || has[REDIS_KEY_FILE] ||
                                has[REDIS_SERVER_NAME]))
        return "has options for TLS, so it must start with rediss";
    if (!address->master && (has[REDIS_SENTINEL_USER] || has[REDIS_SENTINEL_PASSWORD_FILE]))
        return "has options for Sentinels, so its scheme must end in +sentinel";
    if (has[REDIS_KEY_FILE] && !has[REDIS_CERT_FILE])
        return "has key_file, so it needs cert_file";
    if ((has[REDIS_USER] && address->login.user) ||
        (has[REDIS_PASSWORD_FILE] && address->login.password))
        return "gives a user or a password twice; remove what stands before the @";
    if (has[REDIS_USER] && !has[REDIS_PASSWORD_FILE] && !address->login.password)
        return "has user, so it needs password_file";
    if (has[REDIS_SENTINEL_USER] && !has[REDIS_SENTINEL_PASSWORD_FILE])
        return "has sentinel_user, so it needs sentinel_password_file";
    return NULL;
}

/* These three move `*rest` past what they have read. The last two give what is wrong, or NULL. */
static void parse_login(const char **rest, struct redis_login *login)
{
    const char *at = strrchr(*rest, '@');
    if (!at)
        return;
    const char *colon = memchr(*rest, ':', (size_t)(at - *rest));
    login->user = colon ? unescape(*rest, colon) : NULL;
    login->password = unescape(colon ? colon + 1 : *rest, at);
    *rest = at + 1;
}

static const char *parse_server(const char **rest, const char *usual_port,
                                struct redis_address *address)
{
    bool bracketed = **rest == '[';
    const char *at = *rest + bracketed;
    size_t size = strcspn(at, bracketed ? "]" : ":/,");
    strings_add_owned(&address->hosts, memory_copy(at, size));
    at += size;
    if (size == 0 || (bracketed && *at++ != ']'))
        return "has no host";

    size = strcspn(at, "/,");
    char *port = *at == ':' ? memory_copy(at + 1, size - 1) : string_copy(usual_port);
    strings_add_owned(&address->ports, port);
    if ((size > 0 && *at != ':') || !is_number(port, 1, UINT16_MAX))
        return "has a port that is not a number from 1 to 65535";
    *rest = at + size;
    return NULL;
}

static const char *parse_sentinels(const char **rest, struct redis_address *address)
{
    for (;; ++*rest) {
        const char *flaw = parse_server(rest, "26379", address);
        if (flaw)
            return flaw;
        if (**rest != ',')
            break;
        if (address->hosts.count == REDIS_SENTINELS_MAX)
            return "has more than nine Sentinels";
    }
    const char *name = *rest + (**rest == '/');
    *rest = strchrnul(name, '/');
    address->master = unescape(name, *rest);
    return address->master ? NULL : "does not name the master";
}

static char *make_label(const struct redis_address *address)
{
    AUTO_STRINGS struct strings labels = { 0 };
    for (size_t i = 0; i < address->hosts.count; i++)
        strings_add_owned(&labels,
                          redis_label_of(address->hosts.items[i], address->ports.items[i]));
    AUTO_FREE char *servers = strings_join(&labels, ",");
    return address->master ? string_format("%s/%s", servers, address->master) : TAKE(servers);
}

int redis_address_parse(const char *url, struct redis_address *address, struct error *err)
{
    const struct scheme *scheme = schemes;
    while (!text_after(url, scheme->prefix))
        if (++scheme == schemes + ARRAY_LENGTH(schemes))
            return refuse(schemes,
                          "does not start with redis://, rediss://, redis+sentinel:// or "
                          "rediss+sentinel://",
                          err);
    address->wants_tls = scheme->has_tls;
    address->flag = address->flag ? address->flag : setting_table[SETTING_REDIS_URL].name;
    url += strlen(scheme->prefix);
    const char *options = find_options(url);
    AUTO_FREE char *place = memory_copy(url, (size_t)(options - url));
    if (strstr(place, "%00")) /* A password would end there, unnoticed. */
        return refuse(scheme, "must not hold %00", err);

    const char *rest = place;
    parse_login(&rest, &address->login);
    const char *flaw = scheme->has_sentinels ? parse_sentinels(&rest, address)
                                             : parse_server(&rest, "6379", address);
    if (flaw || *rest == ',')
        return refuse(scheme, flaw ? flaw : "has several hosts, as only one of Sentinels may", err);
    address->database = rest[0] && rest[1] ? string_copy(rest + 1) : NULL;
    if (address->database && !is_number(address->database, 0, INT32_MAX))
        return refuse(scheme, "has a database that is not a number", err);

    if (parse_options(options, address, err) < 0)
        return -1;
    if ((flaw = find_conflict(address)))
        return error_set(err, ERR_USAGE, "the Redis URL %s", flaw);
    address->label = make_label(address);
    return 0;
}

static int load_login(const char *user, const char *password_file, struct redis_login *login,
                      struct error *err)
{
    if (user)
        login->user = string_copy(user);
    return password_file ? password_read(password_file, &login->password, err) : 0;
}

static int load_files(struct redis_address *address, struct error *err)
{
    char *const *given = address->options;
    if (load_login(given[REDIS_USER], given[REDIS_PASSWORD_FILE], &address->login, err) < 0 ||
        load_login(given[REDIS_SENTINEL_USER], given[REDIS_SENTINEL_PASSWORD_FILE],
                   &address->sentinel_login, err) < 0)
        return -1;
    return address->wants_tls ? tls_context_load(given[REDIS_CA_FILE], given[REDIS_CERT_FILE],
                                                 given[REDIS_KEY_FILE], &address->tls, err)
                              : 0;
}

int redis_address_read(const struct settings *settings, enum setting_id id,
                       struct redis_address *address, struct error *err)
{
    if (!settings_text(settings, id))
        id = SETTING_REDIS_URL;
    address->flag = setting_table[id].name;
    if (settings_require(settings, id, err) < 0)
        return -1;
    if (redis_address_parse(settings_text(settings, id), address, err) < 0 ||
        load_files(address, err) < 0)
        return error_wrap(err, ERR_USAGE, "--%s", setting_table[id].name);
    return 0;
}

void redis_address_done(struct redis_address *address)
{
    strings_done(&address->hosts);
    strings_done(&address->ports);
    free(address->master);
    free(address->database);
    for (size_t i = 0; i < REDIS_OPTION_COUNT; i++)
        free(address->options[i]);
    redis_login_done(&address->login);
    redis_login_done(&address->sentinel_login);
    tls_context_free(address->tls);
    free(address->label);
    *address = (struct redis_address){ 0 };
}

/* Rotation. */

/* Guards the logins and `tls` of every address. */
static pthread_mutex_t login_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_same_text(const char *one, const char *other)
{
    return one == other || text_equal(one, other);
}

bool redis_address_is_same_server(const struct redis_address *one,
                                  const struct redis_address *other)
{
    return text_equal(one->label, other->label) && one->wants_tls == other->wants_tls &&
           is_same_text(one->database, other->database) &&
           is_same_text(one->options[REDIS_SERVER_NAME], other->options[REDIS_SERVER_NAME]);
}

static bool is_same_login(const struct redis_login *one, const struct redis_login *other)
{
    return is_same_text(one->user, other->user) && is_same_text(one->password, other->password);
}

bool redis_address_has_same_login(const struct redis_address *one,
                                  const struct redis_address *other)
{
    pthread_mutex_lock(&login_lock);
    bool is_same = is_same_login(&one->login, &other->login) &&
                   is_same_login(&one->sentinel_login, &other->sentinel_login) &&
                   tls_context_equal(one->tls, other->tls);
    pthread_mutex_unlock(&login_lock);
    return is_same;
}

void redis_address_swap_login(struct redis_address *address, struct redis_address *other)
{
    pthread_mutex_lock(&login_lock);
    const struct redis_address old = *address;
    address->login = other->login;
    address->sentinel_login = other->sentinel_login;
    address->tls = other->tls;
    other->login = old.login;
    other->sentinel_login = old.sentinel_login;
    other->tls = old.tls;
    pthread_mutex_unlock(&login_lock);
}

struct redis_login redis_login_copy(const struct redis_login *login)
{
    pthread_mutex_lock(&login_lock);
    struct redis_login copy = { string_copy(login->user), string_copy(login->password) };
    pthread_mutex_unlock(&login_lock);
    return copy;
}

void redis_login_done(struct redis_login *login)
{
    free(TAKE(login->user));
    free(TAKE(login->password));
}

struct tls *redis_address_start_tls(const struct redis_address *address, const char *host)
{
    const char *name = address->options[REDIS_SERVER_NAME];
    pthread_mutex_lock(&login_lock);
    struct tls *tls = address->wants_tls ? tls_new(address->tls, name ? name : host) : NULL;
    pthread_mutex_unlock(&login_lock);
    return tls;
}
