#include "shared/record/dead.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEAD_SCHEMA "runfleet.dead/1"

struct kafka_record *dead_letter_record(const struct dead_letter *dead, const char *topic)
{
    const struct kafka_record *original = dead->original;
    AUTO_FREE char *partition = string_format("%" PRId32, original->partition);
    AUTO_FREE char *offset = string_format("%" PRId64, original->offset);
    const struct kafka_header ours[] = {
        { "runfleet-schema", slice_of(DEAD_SCHEMA) },
        { HEADER_RUN_ID, slice_of(dead->run_id) },
        { "runfleet-reason", slice_of(error_name(dead->cause->code)) },
        { "runfleet-message", slice_of(dead->cause->message) },
        { "runfleet-topic", slice_of(original->topic) },
        { "runfleet-partition", slice_of(partition) },
        { "runfleet-offset", slice_of(offset) },
        { "runfleet-content", slice_of(dead->omits_content ? "omitted" : "whole") },
    };

    struct kafka_record record = dead->omits_content ? (struct kafka_record){ 0 } : *original;
    AUTO_BUFFER struct buffer headers = { 0 };
    buffer_add(&headers, record.headers, record.header_count * sizeof *ours);
    buffer_add(&headers, ours, sizeof ours);
    record.topic = topic;
    record.headers = (const struct kafka_header *)(void *)headers.data;
    record.header_count += ARRAY_LENGTH(ours);
    return kafka_record_copy(&record);
}
