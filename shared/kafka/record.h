/* Kafka records and the settings that reach a cluster, without librdkafka's types. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/kafka/credentials.h"
#include "shared/kafka/patience.h"
#include "shared/settings/settings.h"

#define KAFKA_ANY_PARTITION (-1)

/* The offsets from `first` up to, and without, `end`. */
struct kafka_range {
    int64_t first, end;
};

struct kafka_header {
    const char *name;
    struct slice value;
};

/* A slice whose `data` is NULL is Kafka's null. */
struct kafka_record {
    const char *topic;
    int32_t partition;
    int64_t offset;
    int64_t timestamp_ms;
    struct slice key;
    struct slice value;
    const struct kafka_header *headers;
    size_t header_count;
};

/* Copies a record and all that it points to into one block, which free() releases. */
struct kafka_record *kafka_record_copy(const struct kafka_record *record);
/* The size of that block. */
size_t kafka_record_bytes(const struct kafka_record *record);

/* The value of the last header of that name, or null. */
struct slice kafka_record_header(const struct kafka_record *record, const char *name);

struct kafka_options {
    char *brokers;
    struct strings properties; /* KEY=VALUE: those of -F, then those of -X. Some are passwords. */
    struct kafka_credentials credentials;
    struct kafka_patience *patience; /* Borrowed. With NULL, every wait has KAFKA_PATIENCE_MS. */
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
