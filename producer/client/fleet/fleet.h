/* The fleet that a call of the client library is about. Every part of producer/client/ starts here.
 *
 * The library takes options, and returns data or calls its caller back. It never prints, exits, or
 * reads settings or the environment; .ci/lint-client checks that. Its calls block. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/format/json.h"
#include "shared/kafka/options.h"
#include "shared/record/topics.h"
#include "shared/redis/connection.h"

enum notice_level {
    NOTICE_DEBUG,
    NOTICE_INFO,
    NOTICE_WARNING,
    NOTICE_ERROR, /* One part of the work has failed, and the rest goes on. */
};

enum redis_role {
    REDIS_FOR_RECEIPTS, /* Also for workspaces, published files and the workers' lists of runs. */
    REDIS_FOR_BLOBS,    /* Also for live output. It may be the same server. */
};

struct progress;

/* The caller fills this in. Whatever is opened with it borrows it. */
struct fleet {
    const char *name;
    const char *operator_name;      /* Who is acting, for audit records and cancellations. */
    bool has_redis, has_blob_redis; /* Whether an address is configured for each role. */
    bool has_audit_key; /* Without a key, an action whose audit record is optional gets none. */

    /* The library calls each of these only once it needs that service, so a caller need not
     * configure a service that it never uses. The library releases what they give. */
    int (*read_kafka_options)(const struct fleet *fleet, struct kafka_options *options,
                              struct error *err);
    int (*read_redis_address)(const struct fleet *fleet, enum redis_role role,
                              struct redis_address *address, struct error *err);
    int (*load_audit_key)(const struct fleet *fleet, struct key **ret_key, struct error *err);

    /* Takes a message for people that does not end the call, such as a warning. May be NULL. */
    void (*on_notice)(const struct fleet *fleet, enum notice_level level, const char *message);
    /* Is told how far long work has come, and gets NULL when that work pauses or ends. May be NULL.
     */
    void (*on_progress)(const struct fleet *fleet, const struct progress *progress);
    void *context; /* For the callbacks. */
};

/* Takes one row of a listing, and borrows it for the call. */
typedef void row_handler(const struct json *row, void *context);

struct topic_name fleet_topic(const struct fleet *fleet, enum topic topic);
int fleet_connect_redis(const struct fleet *fleet, enum redis_role role, struct redis **ret_redis,
                        struct error *err);
void fleet_notice(const struct fleet *fleet, enum notice_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);
