#include "shared/record/delayed.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/strings.h"
#include "shared/base/text.h"
#include "shared/record/run_id.h"
#include "shared/record/trailer.h"

#define HEADER_SOURCE_KEY "runfleet-key"
#define HEADER_DUE "runfleet-due"
#define HEADER_KEEPS_ORDER "runfleet-keeps-order"
#define FINGERPRINT_DIGITS 16

int32_t delayed_partition(const char *topic, int32_t partition)
{
    uint32_t sum = (uint32_t)partition;
    for (const char *at = topic; *at; at++)
        sum += (unsigned char)*at;
    return (int32_t)(sum % DELAYED_PARTITIONS);
}

struct kafka_record *delayed_tombstone(const char *delayed_topic, const struct kafka_record *origin,
                                       uint64_t fingerprint)
{
    AUTO_FREE char *key = string_format("%s/%" PRId32 "/%" PRId64 "/%016" PRIx64, origin->topic,
                                        origin->partition, origin->offset, fingerprint);
    return kafka_record_copy(&(struct kafka_record){
        delayed_topic, delayed_partition(origin->topic, origin->partition), .key = slice_of(key) });
}

struct kafka_record *delayed_copy(const char *delayed_topic, const struct kafka_record *origin,
                                  uint64_t fingerprint, const struct delayed_terms *terms)
{
    AUTO_FREE struct kafka_record *copy = delayed_tombstone(delayed_topic, origin, fingerprint);
    copy->value = origin->value;
    copy->headers = origin->headers;
    copy->header_count = origin->header_count;

    struct digits partition = text_of_integer(origin->partition);
    struct digits offset = text_of_integer(origin->offset);
    struct digits timestamp = text_of_integer(origin->timestamp_ms);
    struct digits due = text_of_integer(terms->due_ms);
    const struct kafka_header trailer[] = {
        { HEADER_SCHEMA, slice_of(DELAYED_SCHEMA) },
        { HEADER_SOURCE_TOPIC, slice_of(origin->topic) },
        { HEADER_SOURCE_PARTITION, slice_of(partition.text) },
        { HEADER_SOURCE_OFFSET, slice_of(offset.text) },
        { HEADER_SOURCE_TIMESTAMP, slice_of(timestamp.text) },
        { HEADER_SOURCE_KEY, origin->key },
        { HEADER_RUN_ID, terms->run_id },
        { HEADER_DUE, slice_of(due.text) },
        { HEADER_KEEPS_ORDER, slice_of(terms->keeps_order ? "1" : "0") },
    };
    return trailer_append_lasting(copy, trailer, ARRAY_LENGTH(trailer));
}

bool delayed_read_terms(const struct kafka_record *copy, struct delayed_terms *ret_terms)
{
    int64_t due_ms = trailer_number(copy, HEADER_DUE);
    if (!copy->value.data || due_ms < 0 || !trailer_is_sound(copy, DELAYED_SCHEMA))
        return false;
    *ret_terms = (struct delayed_terms){ due_ms, kafka_record_header(copy, HEADER_RUN_ID),
                                         trailer_number(copy, HEADER_KEEPS_ORDER) == 1 };
    return true;
}

struct kafka_record *delayed_open(const struct kafka_record *copy)
{
    if (!delayed_read_terms(copy, &(struct delayed_terms){ 0 }))
        return NULL;
    struct kafka_record restored = *copy;
    restored.key = kafka_record_header(copy, HEADER_SOURCE_KEY);
    return trailer_remove(&restored);
}

bool delayed_read_name(const struct kafka_record *record, struct delayed_name *ret_name)
{
    if (record->key.size == 0)
        return false;
    AUTO_FREE char *key = memory_copy(record->key.data, record->key.size);
    AUTO_STRINGS struct strings parts = { 0 };
    strings_add_split(&parts, key, '/');
    int64_t partition, offset;
    if (parts.count != 4 || strlen(parts.items[0]) >= sizeof ret_name->topic ||
        !text_to_integer(parts.items[1], &partition) || partition < 0 || partition > INT32_MAX ||
        !text_to_integer(parts.items[2], &offset) || offset < 0 ||
        !text_is_hex(parts.items[3], FINGERPRINT_DIGITS))
        return false;
    *ret_name =
        (struct delayed_name){ "", (int32_t)partition, offset, strtoull(parts.items[3], NULL, 16) };
    memcpy(ret_name->topic, parts.items[0], strlen(parts.items[0]));
    return true;
}

int delay_check_distance(int64_t not_before_ms, int64_t now_ms, struct error *err)
{
    if (not_before_ms <= now_ms + DELAY_DAYS_MAX * MS_PER_DAY)
        return 0;
    return error_set(err, ERR_INVALID_REQUEST,
                     "/not_before: %s is more than %d days away; give an earlier time",
                     clock_format(not_before_ms).text, DELAY_DAYS_MAX);
}
