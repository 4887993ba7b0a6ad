/* Reads the registry's topic, and appends to it. Everything here blocks. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "producer/client/registry/releases.h"
#include "shared/store/registry_topic.h"

/* Zeroed, it is not open. */
struct registry_client {
    const struct fleet *fleet;
    struct kafka_options kafka;
    struct publisher publisher; /* Its key is NULL until registry_client_use_key(). */
    struct key *key;
    struct keyring trusted;
    struct kafka_reader *reader;
    struct releases releases;
};

/* These two only read keys, which is quick, so that a mistake shows before any long work.
 * `trusted_keys` are paths; with none, every signer's records count. */
int registry_client_open(const struct fleet *fleet, const struct strings *trusted_keys,
                         struct registry_client *registry, struct error *err);
int registry_client_use_key(struct registry_client *registry, const char *private_key_path,
                            struct error *err);
void registry_client_done(struct registry_client *registry);

/* Gives what releases_describe() does. A `unit_id` of NULL asks for all units. */
int registry_list(struct registry_client *registry, const char *unit_id, struct json **ret_rows,
                  struct error *err);
/* Gives the full row of ID@VERSION. For a bare ID that is the newest version that is not revoked,
 * or else the newest. */
int registry_show(struct registry_client *registry, const char *unit, struct json **ret_row,
                  struct error *err);

/* Brings `releases` up to the topic's end. */
int registry_client_read(struct registry_client *registry, struct error *err);
/* Appends a record, and reads up to it. */
int registry_client_append(struct registry_client *registry, const char *unit_id,
                           struct slice record, struct error *err);
/* The first publish or revocation that binds this client: any by a trusted key, or, if no keys are
 * trusted, any by the client's own key. */
const struct publication *registry_client_first_binding(const struct registry_client *registry,
                                                        const char *unit_id, int64_t version,
                                                        bool is_revocation);
