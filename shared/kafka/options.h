/* The settings with which a client reaches a Kafka cluster, without librdkafka's types. */
#pragma once

#include "shared/kafka/credentials.h"
#include "shared/kafka/patience.h"
#include "shared/record/kafka_record.h"
#include "shared/settings/settings.h"

struct kafka_options {
    char *brokers;
    struct strings properties; /* KEY=VALUE: those of -F, then those of -X. Some are passwords. */
    struct kafka_credentials credentials;
    struct kafka_patience *patience; /* Borrowed. With NULL, every wait has KAFKA_PATIENCE_MS. */
    int64_t edition;                 /* Of the credentials: 0, or see rotation.h. */
};

/* Also reads every file that the properties name. */
int kafka_options_read(const struct settings *settings, struct kafka_options *options,
                       struct error *err);
/* The same for a command. Once the cluster has answered, its calls and its records wait for as long
 * as it takes, or for --wait-seconds. */
int kafka_options_for_command(const struct settings *settings, struct kafka_options *options,
                              struct error *err);
/* Clients that are opened from now on give up a call, or a record, after KAFKA_PATIENCE_MS. */
void kafka_options_set_impatient(struct kafka_options *options);
void kafka_options_done(struct kafka_options *options);
