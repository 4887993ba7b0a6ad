/* The headers that Runfleet puts after a record's own when it copies that record to another topic.
 * They start at the last HEADER_SCHEMA, and say where the record was. No I/O happens here. */
#pragma once

#include "shared/record/kafka_record.h"

#define HEADER_SCHEMA "runfleet-schema"
#define HEADER_SOURCE_TOPIC "runfleet-topic"
#define HEADER_SOURCE_PARTITION "runfleet-partition"
#define HEADER_SOURCE_OFFSET "runfleet-offset"
#define HEADER_SOURCE_TIMESTAMP "runfleet-timestamp"

/* Whether the record ends in a trailer of that schema, with a topic, a partition and an offset. */
bool trailer_is_sound(const struct kafka_record *copy, const char *schema);
/* Gives "" for a header that the trailer lacks. The caller frees it. */
char *trailer_text(const struct kafka_record *copy, const char *name);
/* Gives -1 unless the header is a number. */
int64_t trailer_number(const struct kafka_record *copy, const char *name);

/* These give a record for the caller to free(). */
/* `record` with `count` more headers. */
struct kafka_record *trailer_append(const struct kafka_record *record,
                                    const struct kafka_header *headers, size_t count);
/* As trailer_append(), for a topic that may be compacted, where a null value would delete the copy.
 * In place of that, the copy has an empty value and one more header. */
struct kafka_record *trailer_append_lasting(const struct kafka_record *record,
                                            const struct kafka_header *headers, size_t count);
/* The original of a copy whose trailer is sound: without the trailer, at its first place, and with
 * its own timestamp and its null value if the trailer tells of those. */
struct kafka_record *trailer_remove(const struct kafka_record *copy);
