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

/* Once it is read it does not change, so any thread may connect to it. */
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

/* HOST:PORT, for the caller to free. */
char *redis_label_of(const char *host, const char *port);
