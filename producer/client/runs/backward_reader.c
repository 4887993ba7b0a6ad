#include "producer/client/runs/backward_reader.h"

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

static int connect_reader(struct backward_reader *self, struct error *err)
{
    if (kafka_reader_open(self->kafka, self->topic, READ_NOTHING, &self->reader, err) < 0)
        return -1;
    int32_t count = kafka_reader_partitions(self->reader);
    self->reaches = memory_zeroed((size_t)count, sizeof *self->reaches);
    for (int32_t i = 0; i < count; i++)
        self->reaches[i].offset = kafka_reader_range(self->reader, i).end;
    self->stretch = STRETCH_FIRST;
    return 0;
}

static int select_stretches(struct backward_reader *self, int64_t horizon_ms, struct error *err)
{
    int selected = 0;
    for (int32_t i = 0; i < kafka_reader_partitions(self->reader); i++) {
        struct reach *reach = &self->reaches[i];
        int64_t oldest = kafka_reader_range(self->reader, i).first;
        if (reach->offset <= oldest || (reach->has_records && reach->newest_ms < horizon_ms))
            continue;
        int64_t first = reach->offset - self->stretch;
        struct kafka_range range = { first > oldest ? first : oldest, reach->offset };
        if (kafka_reader_select(self->reader, i, range, err) < 0)
            return -1;
        *reach = (struct reach){ .offset = range.first };
        selected = 1;
    }
    if (self->stretch < STRETCH_LONGEST)
        self->stretch *= 2;
    return selected;
}

int backward_reader_step(struct backward_reader *self, int64_t horizon_ms, struct error *err)
{
    if (!self->reader && connect_reader(self, err) < 0)
        return -1;
    int status = select_stretches(self, horizon_ms, err);
    while (status > 0) {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next_noted(self->reader, &record, err) < 0)
            return -1;
        if (!record)
            break;
        struct reach *reach = &self->reaches[record->partition];
        if (!reach->has_records || record->timestamp_ms > reach->newest_ms)
            reach->newest_ms = record->timestamp_ms;
        reach->has_records = true;
        self->records_read++;
        self->take(record, self->context);
    }
    kafka_reader_rest(self->reader);
    return status;
}

void backward_reader_done(struct backward_reader *self)
{
    kafka_reader_free(TAKE(self->reader));
    free(TAKE(self->reaches));
}
