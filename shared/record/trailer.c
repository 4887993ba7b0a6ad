#include "shared/record/trailer.h"

#include <string.h>

#include "shared/base/text.h"

#define HEADER_TOMBSTONE "runfleet-tombstone"

/* How many of the headers are the record's own. */
static size_t count_own(const struct kafka_record *copy)
{
    for (size_t i = copy->header_count; i-- > 0;)
        if (strcmp(copy->headers[i].name, HEADER_SCHEMA) == 0)
            return i;
    return copy->header_count;
}

static struct slice find(const struct kafka_record *copy, const char *name)
{
    size_t own = count_own(copy);
    if (own == copy->header_count)
        return slice_of(NULL);
    const struct kafka_record trailer = { .headers = copy->headers + own,
                                          .header_count = copy->header_count - own };
    return kafka_record_header(&trailer, name);
}

bool trailer_is_sound(const struct kafka_record *copy, const char *schema)
{
    int64_t partition = trailer_number(copy, HEADER_SOURCE_PARTITION);
    return slice_equal(find(copy, HEADER_SCHEMA), slice_of(schema)) &&
           find(copy, HEADER_SOURCE_TOPIC).size > 0 && partition >= 0 && partition <= INT32_MAX &&
           trailer_number(copy, HEADER_SOURCE_OFFSET) >= 0;
}

char *trailer_text(const struct kafka_record *copy, const char *name)
{
    struct slice value = find(copy, name);
    return value.data ? memory_copy(value.data, value.size) : string_copy("");
}

int64_t trailer_number(const struct kafka_record *copy, const char *name)
{
    AUTO_FREE char *text = trailer_text(copy, name);
    int64_t number;
    return text_to_integer(text, &number) ? number : -1;
}

struct kafka_record *trailer_append(const struct kafka_record *record,
                                    const struct kafka_header *headers, size_t count)
{
    AUTO_BUFFER struct buffer all = { 0 };
    buffer_add(&all, record->headers, record->header_count * sizeof *headers);
    buffer_add(&all, headers, count * sizeof *headers);
    struct kafka_record longer = *record;
    longer.headers = (const struct kafka_header *)(const void *)all.data;
    longer.header_count += count;
    return kafka_record_copy(&longer);
}

struct kafka_record *trailer_append_lasting(const struct kafka_record *record,
                                            const struct kafka_header *headers, size_t count)
{
    AUTO_FREE struct kafka_record *copy = trailer_append(record, headers, count);
    if (record->value.data)
        return TAKE(copy);
    copy->value = slice_of("");
    return trailer_append(copy, &(struct kafka_header){ HEADER_TOMBSTONE, slice_of("1") }, 1);
}

struct kafka_record *trailer_remove(const struct kafka_record *copy)
{
    AUTO_FREE char *topic = trailer_text(copy, HEADER_SOURCE_TOPIC);
    struct kafka_record original = *copy;
    original.topic = topic;
    original.partition = (int32_t)trailer_number(copy, HEADER_SOURCE_PARTITION);
    original.offset = trailer_number(copy, HEADER_SOURCE_OFFSET);
    if (find(copy, HEADER_SOURCE_TIMESTAMP).data)
        original.timestamp_ms = trailer_number(copy, HEADER_SOURCE_TIMESTAMP);
    if (trailer_number(copy, HEADER_TOMBSTONE) == 1)
        original.value = slice_of(NULL);
    original.header_count = count_own(copy);
    return kafka_record_copy(&original);
}
