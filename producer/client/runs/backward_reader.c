#include "producer/client/runs/backward_reader.h"

#include <stdlib.h>

#define STRETCH_FIRST 128
#define STRETCH_LONGEST 131072

/* How far back a partition has been read. */
struct partition_position {
    int64_t offset;
    /* The newest time in the stretch that was read last, so that one record with a wrong clock does
     * not end the search. */
    int64_t newest_ms;
    bool has_records;
};

static int connect_reader(struct backward_reader *self, struct error *err)
{
    if (kafka_reader_open(self->kafka, self->topic, READ_NOTHING, &self->reader, err) < 0)
        return -1;
    int32_t count = kafka_reader_partitions(self->reader);
    self->positions = memory_zeroed((size_t)count, sizeof *self->positions);
    for (int32_t i = 0; i < count; i++)
        self->positions[i].offset = kafka_reader_range(self->reader, i).end;
    self->stretch = STRETCH_FIRST;
    return 0;
}

static int select_stretches(struct backward_reader *self, int64_t horizon_ms, struct error *err)
{
    int selected = 0;
    for (int32_t i = 0; i < kafka_reader_partitions(self->reader); i++) {
        struct partition_position *position = &self->positions[i];
        int64_t oldest = kafka_reader_range(self->reader, i).first;
        if (position->offset <= oldest ||
            (position->has_records && position->newest_ms < horizon_ms))
            continue;
        int64_t first = position->offset - self->stretch;
        struct kafka_range range = { first > oldest ? first : oldest, position->offset };
        if (kafka_reader_select(self->reader, i, range, err) < 0)
            return -1;
        *position = (struct partition_position){ .offset = range.first };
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
        struct partition_position *position = &self->positions[record->partition];
        if (!position->has_records || record->timestamp_ms > position->newest_ms)
            position->newest_ms = record->timestamp_ms;
        position->has_records = true;
        self->records_read++;
        self->take(record, self->context);
    }
    kafka_reader_rest(self->reader);
    return status;
}

void backward_reader_done(struct backward_reader *self)
{
    kafka_reader_free(TAKE(self->reader));
    free(TAKE(self->positions));
}
