#include "shared/record/kafka_record.h"

#include <string.h>

size_t kafka_record_bytes(const struct kafka_record *record)
{
    size_t size =
        sizeof *record + strlen(record->topic) + 1 + record->key.size + record->value.size;
    for (size_t i = 0; i < record->header_count; i++)
        size += sizeof *record->headers + strlen(record->headers[i].name) + 1 +
                record->headers[i].value.size;
    return size;
}

static struct slice place(char **space, struct slice bytes)
{
    if (!bytes.data)
        return bytes;
    struct slice placed = { memcpy(*space, bytes.data, bytes.size), bytes.size };
    *space += bytes.size;
    return placed;
}

static const char *place_text(char **space, const char *text)
{
    return place(space, (struct slice){ text, strlen(text) + 1 }).data;
}

struct kafka_record *kafka_record_copy(const struct kafka_record *record)
{
    struct kafka_record *copy = memory_resize(NULL, kafka_record_bytes(record), 1);
    struct kafka_header *headers = (struct kafka_header *)(copy + 1);
    char *space = (char *)(headers + record->header_count);
    *copy = *record;
    copy->topic = place_text(&space, record->topic);
    copy->key = place(&space, record->key);
    copy->value = place(&space, record->value);
    copy->headers = headers;
    for (size_t i = 0; i < record->header_count; i++) {
        headers[i].name = place_text(&space, record->headers[i].name);
        headers[i].value = place(&space, record->headers[i].value);
    }
    return copy;
}

struct slice kafka_record_header(const struct kafka_record *record, const char *name)
{
    for (size_t i = record->header_count; i-- > 0;)
        if (strcmp(record->headers[i].name, name) == 0)
            return record->headers[i].value;
    return slice_of(NULL);
}
