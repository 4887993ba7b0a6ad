/* A command's dealings with the registry's topic. Everything here blocks. */
#pragma once

#include "producer/client/registry/releases.h"
#include "shared/settings/command.h"
#include "shared/store/registry_topic.h"

#define REGISTRY_SETTINGS SETTING_TRUST, KAFKA_SETTINGS, SETTING_JSON

/* Zeroed, it is not open. */
struct registry_client {
    struct kafka_options kafka;
    struct publisher publisher; /* Its key is NULL for a command that only reads. */
    struct key *key;
    struct keyring trusted;
    struct kafka_reader *reader;
    struct releases releases;
};

/* Reads the keys, which is quick, so that a mistake in them shows before any other work. */
int registry_client_open(const struct settings *settings, struct registry_client *registry,
                         struct error *err);
void registry_client_done(struct registry_client *registry);

/* Brings `standings` up to the topic's end. */
int registry_client_read(struct registry_client *registry, struct error *err);
/* Appends a record, and reads up to it. */
int registry_client_append(struct registry_client *registry, const char *unit_id,
                           struct slice record, struct error *err);

/* The first publish or revocation that binds this desk's key: any that is trusted, or without
 * --trust, one of its own. */
const struct publication *registry_client_first_binding(const struct registry_client *registry,
                                                        const char *unit_id, int64_t version,
                                                        bool is_revocation);
