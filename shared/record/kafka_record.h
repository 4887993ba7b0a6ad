/* A Kafka record, and what became of one that was sent, as plain data that needs no client. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/base/list.h"

#define KAFKA_ANY_PARTITION (-1)

/* The offsets from `first` up to, and without, `end`. */
struct kafka_range {
    int64_t first, end;
};

struct kafka_header {
    const char *name;
    struct slice value;
};

/* Only a record that is read from a file has any but the first. */
enum record_form {
    RECORD_AS_SENT,
    RECORD_DECODED,    /* A key or a value whose format needs a schema is JSON already. */
    RECORD_UNREADABLE, /* Its line stands for no record. The value says why. */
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
    enum record_form form;
};

enum delivery_outcome {
    DELIVERY_ACKNOWLEDGED,
    DELIVERY_FAILED, /* An outage, or a missing topic or ACL: the same record may pass later. */
    /* The same batch would be refused again. Any record in it may be the cause. */
    DELIVERY_TOO_LARGE,
    DELIVERY_INVALID, /* Such as a record without a key, on a compacted topic. */
    DELIVERY_REFUSED, /* For another lasting cause, such as a timestamp. */
};

/* The caller sets `report`, and keeps this alive until the writer has called that. */
struct delivery {
    void (*report)(struct delivery *delivery);
    enum delivery_outcome outcome;
    bool maybe_written; /* A failed record may be on the topic all the same. */
    bool is_shut_out;   /* It has failed because its topic is missing, or forbidden. */
    const char *cause;  /* Static. */
    int32_t partition;
    int64_t offset;
    struct link link;
};

/* Copies a record and all that it points to into one block, which free() releases. */
struct kafka_record *kafka_record_copy(const struct kafka_record *record);
/* The size of that block. */
size_t kafka_record_bytes(const struct kafka_record *record);

/* The value of the last header of that name, or null. */
struct slice kafka_record_header(const struct kafka_record *record, const char *name);
