/* Where the schema registry is, and how to log in: --schema-registry, and the files that it names.
 * No message quotes the URL, in case somebody has put a password there. */
#pragma once

#include "shared/redis/tls.h"
#include "shared/settings/settings.h"

enum schema_registry_option {
    SCHEMA_REGISTRY_USER,
    SCHEMA_REGISTRY_PASSWORD_FILE,
    SCHEMA_REGISTRY_TOKEN_FILE,
    SCHEMA_REGISTRY_CA_FILE,
    SCHEMA_REGISTRY_CERT_FILE,
    SCHEMA_REGISTRY_KEY_FILE,
    SCHEMA_REGISTRY_OPTION_COUNT,
};

/* Once it is loaded it never changes, so any thread may use it. */
struct schema_registry {
    char *url;  /* Without its options and its last slash. It may be shown. */
    char *host; /* An IPv6 address has no brackets. */
    char *options[SCHEMA_REGISTRY_OPTION_COUNT];

    /* From the files. */
    char *authorization;                      /* The value of that header, or NULL. */
    int copies[SCHEMA_REGISTRY_OPTION_COUNT]; /* Of the PEM files, in memory; or -1. */
    struct tls_context *tls;                  /* Only to check and to compare those files. */
};

/* Reads no file. All three fail with ERR_USAGE. */
int schema_registry_parse(const char *url, struct schema_registry **ret_registry,
                          struct error *err);
/* Reads the files, now and never again. Blocks. */
int schema_registry_load(struct schema_registry *registry, struct error *err);
/* Does both. The registry is NULL if the setting has no value. */
int schema_registry_read(const struct settings *settings, struct schema_registry **ret_registry,
                         struct error *err);
void schema_registry_free(struct schema_registry *registry);
DEFINE_AUTO(struct schema_registry *, schema_registry_free)

/* Both accept NULL. */
bool schema_registry_is_same_server(const struct schema_registry *one,
                                    const struct schema_registry *other);
bool schema_registry_has_same_login(const struct schema_registry *one,
                                    const struct schema_registry *other);
