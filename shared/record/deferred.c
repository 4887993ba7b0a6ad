#include "shared/record/deferred.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/record/parent.h"
#include "shared/record/run_id.h"
#include "shared/record/tick.h"
#include "shared/record/trailer.h"

#define HASH_DIGITS 8

/* An assignor deals partitions out in turn, or in runs of neighbours. For the first, these numbers
 * leave each remainder of 12 once. For the second, they reach across the usual 48 partitions. They
 * begin densely for the sake of small topics. */
const int32_t deferred_carriers[DEFERRED_PARTITIONS] = {
    0, 1, 3, 5, 10, 14, 19, 23, 28, 32, 42, 45
};

int32_t deferred_spread(int32_t request_partitions)
{
    int32_t spread = 1;
    while (spread < DEFERRED_PARTITIONS && deferred_carriers[spread] < request_partitions)
        spread++;
    return spread;
}

void deferred_place(struct kafka_record *copy, int32_t spread)
{
    struct digest hash =
        digest_of(copy->key.data ? copy->key : kafka_record_header(copy, HEADER_RUN_ID));
    hash.text[HASH_DIGITS] = '\0';
    AUTO_FREE struct kafka_record *original = deferred_open(copy);
    copy->partition = original && record_is_tick(original)
                          ? DEFERRED_TICKS_PARTITION
                          : (int32_t)(strtoll(hash.text, NULL, 16) % spread);
}

static struct kafka_record *copy_of(const struct kafka_record *original, const char *topic,
                                    const char *run_id, const char *sent_from)
{
    AUTO_FREE struct kafka_header *kept = memory_zeroed(original->header_count + 1, sizeof *kept);
    struct kafka_record copy = { topic, .key = original->key, .value = original->value,
                                 .headers = kept };
    for (size_t i = 0; i < original->header_count; i++)
        if (strcmp(original->headers[i].name, HEADER_REDRIVE) != 0)
            kept[copy.header_count++] = original->headers[i];
    if (!slice_equal(kafka_record_header(original, HEADER_RUN_ID), slice_of(run_id)))
        kept[copy.header_count++] = (struct kafka_header){ HEADER_RUN_ID, slice_of(run_id) };

    struct digits partition = text_of_integer(original->partition);
    struct digits offset = text_of_integer(original->offset);
    struct digits timestamp = text_of_integer(original->timestamp_ms);
    const struct kafka_header ours[] = {
        { HEADER_REDRIVE, slice_of(sent_from) },
        { HEADER_SCHEMA, slice_of(DEFERRED_SCHEMA) },
        { HEADER_SOURCE_TOPIC, slice_of(original->topic) },
        { HEADER_SOURCE_PARTITION, slice_of(partition.text) },
        { HEADER_SOURCE_OFFSET, slice_of(offset.text) },
        { HEADER_SOURCE_TIMESTAMP, slice_of(timestamp.text) },
    };
    return trailer_append(&copy, ours, ARRAY_LENGTH(ours));
}

struct kafka_record *deferred_copy(const struct kafka_record *original, const char *topic,
                                   const char *run_id, const char *sent_from)
{
    if (!text_equal(original->topic, topic))
        return copy_of(original, topic, run_id, sent_from);
    AUTO_FREE struct kafka_record *first = deferred_open(original);
    if (!first)
        return kafka_record_copy(original);
    AUTO_FREE struct kafka_record *copy = copy_of(first, topic, run_id, sent_from);
    const struct parent parent = parent_from_trailer(original);
    return parent_mark(copy, &parent);
}

struct kafka_record *deferred_open(const struct kafka_record *copy)
{
    bool is_sound =
        trailer_is_sound(copy, DEFERRED_SCHEMA) || parent_trailer_is_sound(copy, DEFERRED_SCHEMA);
    return is_sound ? trailer_remove(copy) : NULL;
}
