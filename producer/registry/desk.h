/* A command's dealings with the registry's topic. Everything here blocks. */
#pragma once

#include "producer/registry/standing.h"
#include "shared/settings/command.h"
#include "shared/unit/ledger.h"

#define DESK_SETTINGS SETTING_TRUST, KAFKA_SETTINGS, SETTING_JSON

/* Zeroed, it is not open. */
struct desk {
    struct kafka_options kafka;
    struct publisher publisher; /* Its key is NULL for a command that only reads. */
    struct key *key;
    struct keyring trusted;
    struct kafka_reader *reader;
    struct standings standings;
};

/* Reads the keys, which is quick, so that a mistake in them shows before any other work. */
int desk_open(const struct settings *settings, struct desk *desk, struct error *err);
void desk_done(struct desk *desk);

/* Brings `standings` up to the topic's end. */
int desk_read(struct desk *desk, struct error *err);
/* Appends a record, and reads up to it. */
int desk_append(struct desk *desk, const char *unit_id, struct slice record, struct error *err);

/* The first publish or revocation that binds this desk's key: any that is trusted, or without
 * --trust, one of its own. */
const struct publication *desk_binding(const struct desk *desk, const char *unit_id,
                                       int64_t version, bool is_revocation);
