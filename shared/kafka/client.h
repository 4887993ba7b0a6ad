/* What our librdkafka handles have in common. Only for modules that wrap librdkafka. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <pthread.h>
#include <stdatomic.h>

#include "shared/kafka/diagnosis.h"
#include "shared/kafka/options.h"
#include "shared/kafka/roster.h"

DEFINE_AUTO(rd_kafka_topic_partition_list_t *, rd_kafka_topic_partition_list_destroy)
#define AUTO_PARTITIONS AUTO(rd_kafka_topic_partition_list_destroy) rd_kafka_topic_partition_list_t

static inline void client_drop_message(rd_kafka_message_t *message)
{
    if (message)
        rd_kafka_message_destroy(message);
}
DEFINE_AUTO(rd_kafka_message_t *, client_drop_message)
#define AUTO_MESSAGE AUTO(client_drop_message) rd_kafka_message_t

/* It must not move once it is configured: it is the handle's opaque pointer. */
struct client {
    rd_kafka_t *handle;
    struct roster_entry roster;
    char *brokers;
    int wake_fd;
    atomic_bool connected; /* Until then, trouble is kept for one clear message, not logged. */
    bool has_old_scram;
    struct kafka_patience *patience; /* May be NULL. */
    int64_t throttled_until_ms;      /* By a quota. */
    pthread_mutex_t lock;            /* Guards the rest. */
    char trouble[300];
    const struct diagnosis *diagnosis; /* Of `trouble`, or NULL. */
    int64_t refused_ms;                /* When a broker first refused us, or 0. */
};

/* `defaults` and `fixed` are NULL-ended lists of KEY=VALUE, or NULL. Users may replace a default,
 * but no fixed property. On success the caller passes *ret_conf to client_start(). */
int client_configure(struct client *client, const struct kafka_options *options,
                     const char *const *defaults, const char *const *fixed,
                     rd_kafka_conf_t **ret_conf, struct error *err);
/* Owns `conf`. */
int client_start(struct client *client, rd_kafka_type_t type, rd_kafka_conf_t *conf,
                 struct error *err);
/* Configures and starts a consumer that joins no group, and is told where each partition ends. */
int client_start_reading(struct client *client, const struct kafka_options *options,
                         const char *const *defaults, struct error *err);
/* Leaves the handle to the end of the process. client_done() still follows. */
void client_abandon(struct client *client);
/* Accepts one that is zeroed or half made. Blocks for two seconds at most. */
void client_done(struct client *client);

/* The tries of one call that blocks:
 *
 *     struct client_wait wait = client_wait_begin(client, "list a topic's partitions");
 *     do
 *         code = query_leaders(client, topic, wait.try_ms, &count);
 *     while (client_wait_again(&wait, code));
 */
struct client_wait {
    struct client *client;
    const char *action;
    int try_ms; /* The timeout for the next try. It starts short, as a leader may move. */
    struct kafka_wait times;
};

struct client_wait client_wait_begin(struct client *client, const char *action);
/* Whether to try again after `code`: not after a success or a denial, nor once the client's
 * patience is over. It pauses for a moment, and logs a long wait. */
bool client_wait_again(struct client_wait *wait, rd_kafka_resp_err_t code);
/* The same without the pause, for a caller whose tries only poll. */
bool client_wait_goes_on(struct client_wait *wait, rd_kafka_resp_err_t code);
/* Whether `code` is what a broker that is away, a failover or a quota gives. */
bool client_is_outage(rd_kafka_resp_err_t code);

/* Blocks until the cluster answers, and checks that every one of `topics` exists. Gives the number
 * of partitions of the last topic. `topics` and `ret_partitions` may be NULL. */
int client_connect(struct client *client, const struct strings *topics, int32_t *ret_partitions,
                   struct error *err);
int client_count_partitions(struct client *client, const char *topic, int32_t *ret_count,
                            struct error *err);
/* Configures, starts and connects a client that needs no group and no properties of its own. */
int client_open(struct client *client, const struct kafka_options *options, rd_kafka_type_t type,
                const struct strings *topics, struct error *err);

/* Fails with a message that says what could not be done, where and why. */
int client_fail(struct client *client, rd_kafka_resp_err_t code, const char *action,
                struct error *err);
/* Whether `code` means that an ACL is missing. */
bool client_is_denial(rd_kafka_resp_err_t code);
/* Fails with a message that names the missing ACL, such as "Read" on the "topic" `name`. */
int client_deny(const struct client *client, const char *operation, const char *kind,
                const char *name, struct error *err);
/* Fails if the handle can never be used again. */
int client_check_alive(struct client *client, struct error *err);

/* Makes `wake_fd` readable whenever `queue` stops being empty. */
void client_watch(struct client *client, rd_kafka_queue_t *queue);
void client_clear_wake(struct client *client);

struct kafka_record *client_copy_message(const rd_kafka_message_t *message);
