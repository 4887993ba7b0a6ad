/* Where a Redis server is, and how to log in. */
#pragma once

#include "shared/settings/settings.h"

struct redis_address {
    char *host;
    char *port;
    char *user;       /* NULL for the default user. */
    char *password;   /* NULL for none. */
    char *database;   /* NULL for the first. */
    char *label;      /* HOST:PORT: all that a message may show. */
    const char *flag; /* The name of the setting that it came from. Static. */
};

/* Reads redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]. Fails with ERR_USAGE, and never quotes
 * the URL. */
int redis_address_parse(const char *url, struct redis_address *address, struct error *err);
/* Reads the URL of a setting, or that of --redis-url if it has none. */
int redis_address_read(const struct settings *settings, enum setting_id id,
                       struct redis_address *address, struct error *err);
void redis_address_done(struct redis_address *address);
