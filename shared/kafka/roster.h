/* The librdkafka handles of this process, so that new credentials reach them all. Any thread may
 * call these. Only for client.c and rotation.c. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <stdint.h>

#include "shared/base/list.h"

/* The caller sets `edition`, and zeroes the rest. It must not move. */
struct roster_entry {
    int64_t edition; /* Of the credentials that the handle is made with. */
    struct link link;
    rd_kafka_t *handle;
    struct ssl_ctx_st *tls; /* The handle's own context of OpenSSL, or NULL without TLS. */
};

/* As rd_kafka_new(), and enrols the handle. */
rd_kafka_t *roster_new_handle(struct roster_entry *entry, rd_kafka_type_t type,
                              rd_kafka_conf_t *conf, char *cause, size_t cause_size);
/* Call it before the handle is destroyed. Accepts an entry that was never enrolled. */
void roster_remove(struct roster_entry *entry);

/* Gives every handle of an older edition, also those made later, the TLS context of `newest` and
 * this SASL login, which may be NULL. */
void roster_rotate(const struct roster_entry *newest, const char *user, const char *password);
