/* From an address to a connection that is ready for commands. With Sentinels it goes as Redis's
 * "Sentinel client spec" says: ask one after the other, and have the server confirm its role. */
#include <stdatomic.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/redis/dial.h"

#define SENTINEL_PATIENCE_MS 1500

/* The reply is not quoted: a server that does not know AUTH repeats its arguments. */
static int log_in(struct redis *redis, const struct redis_login *shared, const char *options,
                  const char *flag, struct error *err)
{
    DONE(redis_login_done) struct redis_login login = redis_login_copy(shared);
    const char *user = login.user ? login.user : "default";
    if (!login.password ||
        redis_call(redis, REDIS_WORDS("AUTH", user, login.password), NULL, err) == 0)
        return 0;
    if (err->code == ERR_UNREACHABLE)
        return -1;
    static const char *const innocent[] = { "max number of clients reached", "protected mode" };
    for (size_t i = 0; i < ARRAY_LENGTH(innocent); i++)
        if (strstr(err->message, innocent[i]))
            return error_set(err, ERR_UNREACHABLE, "Redis at %s refuses: %s", redis_label(redis),
                             innocent[i]);
    return error_set(err, ERR_UNREACHABLE,
                     "Redis at %s refuses the login%s. Check %s in --%s, and that the user is on",
                     redis_label(redis), strstr(err->message, "WRONGPASS") ? " (WRONGPASS)" : "",
                     options, flag);
}

static int check_role(struct redis *redis, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply role = { 0 };
    if (redis_call(redis, REDIS_WORDS("ROLE"), &role, err) < 0)
        return -1;
    if (!text_equal(redis_reply_text(&role, 0), "master"))
        return error_set(err, ERR_UNREACHABLE,
                         "Redis at %s is not the master that Sentinel takes it for; a failover may "
                         "be under way",
                         redis_label(redis));
    return 0;
}

static int connect_server(const struct redis_address *address, const char *host, const char *port,
                          int patience_ms, struct redis **ret_redis, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    if (redis_dial(address, host, port, patience_ms, &redis, err) < 0 ||
        log_in(redis, &address->login, "the user and the password", address->flag, err) < 0 ||
        (address->database &&
         redis_call(redis, REDIS_WORDS("SELECT", address->database), NULL, err) < 0) ||
        (address->master ? check_role(redis, err)
                         : redis_call(redis, REDIS_WORDS("PING"), NULL, err)) < 0) {
        err->code = ERR_UNREACHABLE;
        return -1;
    }
    *ret_redis = TAKE(redis);
    return 0;
}

int redis_connect_sentinel(const struct redis_address *address, size_t index, int patience_ms,
                           struct redis **ret_redis, struct error *err)
{
    AUTO(redis_free) struct redis *sentinel = NULL;
    if (redis_dial(address, address->hosts.items[index], address->ports.items[index], patience_ms,
                   &sentinel, err) < 0 ||
        log_in(sentinel, &address->sentinel_login, "sentinel_user and sentinel_password_file",
               address->flag, err) < 0)
        return -1;
    *ret_redis = TAKE(sentinel);
    return 0;
}

/* Gives the master's host and port. */
static int ask_sentinel(const struct redis_address *address, size_t index, int patience_ms,
                        struct redis_reply *ret_master, struct error *err)
{
    AUTO(redis_free) struct redis *sentinel = NULL;
    if (redis_connect_sentinel(address, index, patience_ms, &sentinel, err) < 0)
        return -1;
    if (redis_call(sentinel, REDIS_WORDS("SENTINEL", "get-master-addr-by-name", address->master),
                   ret_master, err) < 0) {
        if (strstr(err->message, "NOAUTH"))
            return error_set(
                err, ERR_UNREACHABLE,
                "the Sentinel at %s wants a login; give sentinel_password_file in --%s",
                redis_label(sentinel), address->flag);
        return error_wrap(err, ERR_UNREACHABLE, "no Sentinel tells where %s is", address->master);
    }
    if (ret_master->count != 2 || !*redis_reply_text(ret_master, 0))
        return error_set(err, ERR_UNREACHABLE,
                         "the Sentinel at %s knows no master \"%s\"; check its name in --%s",
                         redis_label(sentinel), address->master, address->flag);
    return 0;
}

/* Starts with the Sentinel that last helped this process, so that a dead one costs time only once.
 * `ret_redis` is NULL if the master's place is all that is wanted. */
static int find_master(const struct redis_address *address, int patience_ms,
                       struct redis_reply *master, struct redis **ret_redis, struct error *err)
{
    static atomic_size_t helpful;
    int asking_ms = patience_ms < SENTINEL_PATIENCE_MS ? patience_ms : SENTINEL_PATIENCE_MS;
    AUTO_STRINGS struct strings failed = { 0 };
    struct error later;
    for (size_t first = helpful, i = 0; i < address->hosts.count; i++) {
        size_t index = (first + i) % address->hosts.count;
        redis_reply_done(master);
        /* What a master has said tells more than that some Sentinel is away. */
        if (ask_sentinel(address, index, asking_ms, master, failed.count ? &later : err) < 0)
            continue;
        const char *host = redis_reply_text(master, 0);
        const char *port = redis_reply_text(master, 1);
        AUTO_FREE char *label = redis_label_of(host, port);
        if (strings_contain(&failed, label))
            continue;
        if (!ret_redis || connect_server(address, host, port, patience_ms, ret_redis, err) == 0) {
            helpful = index;
            return 0;
        }
        strings_add(&failed, label);
    }
    return -1;
}

int redis_locate_master(const struct redis_address *address, char **ret_label, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply master = { 0 };
    if (find_master(address, REDIS_PATIENCE_MS, &master, NULL, err) < 0)
        return -1;
    *ret_label = redis_label_of(redis_reply_text(&master, 0), redis_reply_text(&master, 1));
    return 0;
}

int redis_connect_within(const struct redis_address *address, int patience_ms,
                         struct redis **ret_redis, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply master = { 0 };
    if (address->master)
        return find_master(address, patience_ms, &master, ret_redis, err);
    return connect_server(address, address->hosts.items[0], address->ports.items[0], patience_ms,
                          ret_redis, err);
}

int redis_connect(const struct redis_address *address, struct redis **ret_redis, struct error *err)
{
    return redis_connect_within(address, REDIS_PATIENCE_MS, ret_redis, err);
}

int redis_probe(const struct redis_address *address, int patience_ms, struct error *err)
{
    AUTO(redis_free) struct redis *redis = NULL;
    return redis_connect_within(address, patience_ms, &redis, err);
}
