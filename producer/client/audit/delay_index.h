/* The requests that workers have put off, as the delayed topic and the audit trail tell of them. A
 * request is named by a digest of its place and its content. No I/O happens here. */
#pragma once

#include "shared/base/map.h"
#include "shared/crypto/digest.h"
#include "shared/format/json.h"
#include "shared/record/kafka_record.h"

/* Zeroed, it is empty. */
struct delay_index {
    struct map names;   /* Of the copies that have no tombstone, by their Kafka keys. */
    struct map waiting; /* The same names, as a set. */
    struct map audited; /* Of struct audited_delay, by name. */
};

/* A sealed `delayed` record. */
struct audited_delay {
    struct digest name;
    char *topic, *run_id;
    int64_t partition, offset;
    int64_t element; /* For a copy of one element, its index; otherwise -1. */
};

struct digest request_name(const char *topic, int64_t partition, int64_t offset,
                           const char *request_digest);

/* Takes the records of each partition of the delayed topic, in their order. */
void delay_index_take_copy(struct delay_index *index, const struct kafka_record *record);
void delay_index_take_event(struct delay_index *index, const struct json *event);
void delay_index_done(struct delay_index *index);

bool delay_index_has_copy(const struct delay_index *index, const struct digest *name);
bool delay_index_has_event(const struct delay_index *index, const struct digest *name);
