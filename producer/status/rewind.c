#include "producer/status/rewind.h"

#include <stdlib.h>

#define STRETCH_FIRST 128
#define STRETCH_LONGEST 131072

/* How far back a partition has been read. */
struct reach {
    int64_t offset;
    int64_t
        newest_ms; /* Of its last stretch: one record with a wrong clock must not end the search. */
    bool has_records;
};

static int connect_reader(struct rewind *rewind, struct error *err)
{
    if (kafka_reader_open(rewind->kafka, rewind->topic, READ_NOTHING, &rewind->reader, err) < 0)
        return -1;
    int32_t count = kafka_reader_partitions(rewind->reader);
    rewind->reaches = memory_zeroed((size_t)count, sizeof *rewind->reaches);
    for (int32_t i = 0; i < count; i++)
        rewind->reaches[i].offset = kafka_reader_range(rewind->reader, i).end;
    rewind->stretch = STRETCH_FIRST;
    return 0;
}

static int select_stretches(struct rewind *rewind, int64_t horizon_ms, struct error *err)
{
    int selected = 0;
    for (int32_t i = 0; i < kafka_reader_partitions(rewind->reader); i++) {
        struct reach *reach = &rewind->reaches[i];
        int64_t oldest = kafka_reader_range(rewind->reader, i).first;
        if (reach->offset <= oldest || (reach->has_records && reach->newest_ms < horizon_ms))
            continue;
        int64_t first = reach->offset - rewind->stretch;
        struct kafka_range range = { first > oldest ? first : oldest, reach->offset };
        if (kafka_reader_select(rewind->reader, i, range, err) < 0)
            return -1;
        *reach = (struct reach){ .offset = range.first };
        selected = 1;
    }
    if (rewind->stretch < STRETCH_LONGEST)
        rewind->stretch *= 2;
    return selected;
}

int rewind_step(struct rewind *rewind, int64_t horizon_ms, struct error *err)
{
    if (!rewind->reader && connect_reader(rewind, err) < 0)
        return -1;
    int status = select_stretches(rewind, horizon_ms, err);
    while (status > 0) {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next_noted(rewind->reader, &record, err) < 0)
            return -1;
        if (!record)
            break;
        struct reach *reach = &rewind->reaches[record->partition];
        if (!reach->has_records || record->timestamp_ms > reach->newest_ms)
            reach->newest_ms = record->timestamp_ms;
        reach->has_records = true;
        rewind->records_read++;
        rewind->take(record, rewind->context);
    }
    kafka_reader_rest(rewind->reader);
    return status;
}

void rewind_done(struct rewind *rewind)
{
    kafka_reader_free(TAKE(rewind->reader));
    free(TAKE(rewind->reaches));
}
