/* Where a Redis server is, and how to log in. */
#pragma once

#include "shared/redis/tls.h"
#include "shared/settings/settings.h"

#define REDIS_SENTINELS_MAX 9

enum redis_option {
    REDIS_USER,
    REDIS_PASSWORD_FILE,
    REDIS_CA_FILE,
    REDIS_CERT_FILE,
    REDIS_KEY_FILE,
    REDIS_SERVER_NAME,
    REDIS_SENTINEL_USER,
    REDIS_SENTINEL_PASSWORD_FILE,
    REDIS_OPTION_COUNT
};

struct redis_login {
    char *user;     /* NULL for the default user. */
    char *password; /* NULL for none. */
};

/* Any thread may connect to it. Once it is read, only its logins and `tls` change, so other threads
 * reach those through the functions below. */
struct redis_address {
    struct strings hosts, ports; /* The server's, or each Sentinel's. */
    char *master;                /* The name that the Sentinels know, or NULL without them. */
    char *database;              /* NULL for the first. */
    char *options[REDIS_OPTION_COUNT];
    struct redis_login login, sentinel_login;
    bool wants_tls;
    struct tls_context *tls;
    char *label;      /* All that a message may show. */
    const char *flag; /* The name of the setting that it came from. Static. */
};

/* Reads one of these, in which `rediss` for `redis` asks for TLS:
 *
 *     redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?OPTION=VALUE&...]
 *     redis+sentinel://[[USER]:PASSWORD@]HOST[:PORT],.../MASTER[/DATABASE][?OPTION=VALUE&...]
 *
 * It opens no file. Fails with ERR_USAGE, and never quotes the URL. */
int redis_address_parse(const char *url, struct redis_address *address, struct error *err);
/* Reads the URL of a setting, or that of --redis-url if it has none, and the files that it names,
 * so that it still serves when root is given up. */
int redis_address_read(const struct settings *settings, enum setting_id id,
                       struct redis_address *address, struct error *err);
void redis_address_done(struct redis_address *address);

/* Whether both lead to one database in the same way, whatever their credentials. */
bool redis_address_is_same_server(const struct redis_address *one,
                                  const struct redis_address *other);
/* Whether both have the same users, passwords, keys and CAs. */
bool redis_address_has_same_login(const struct redis_address *one,
                                  const struct redis_address *other);
/* Swaps all those. Connections that are open stay as they are. */
void redis_address_swap_login(struct redis_address *address, struct redis_address *other);
/* `login` is one of an address's two. The copy needs redis_login_done(). */
struct redis_login redis_login_copy(const struct redis_login *login);
void redis_login_done(struct redis_login *login);
/* Starts a session with `host`. Gives NULL unless the address wants TLS. */
struct tls *redis_address_start_tls(const struct redis_address *address, const char *host);

/* HOST:PORT, for the caller to free. */
char *redis_label_of(const char *host, const char *port);
