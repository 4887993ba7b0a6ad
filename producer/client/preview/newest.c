/* Offsets say little about how many records lie between them: compaction, aborted transactions and
 * the markers of transactions leave holes. So partitions are read backwards, in stretches that
 * double, until none of them could add to the choice. */
#include "producer/client/preview/newest.h"

#include <stdlib.h>
#include <string.h>

#define STRETCH_LONGEST 131072

/* The end of one partition. */
struct tail {
    int64_t read_from;             /* The offset back to which it has been read. */
    struct kafka_record **records; /* Newest first. */
    size_t count;
    size_t settled; /* So many come from earlier stretches. */
    size_t chosen;
};

struct search {
    struct kafka_reader *reader;
    size_t wanted;
    int32_t partitions;
    struct tail *tails;
    const struct kafka_record **choice; /* Newest first. */
    size_t chosen;
};

static void search_done(struct search *self)
{
    for (struct tail *tail = self->tails; tail && tail < self->tails + self->partitions; tail++) {
        for (size_t i = 0; i < tail->count; i++)
            free(tail->records[i]);
        free(tail->records);
    }
    free(self->tails);
    free(self->choice);
    kafka_reader_free(self->reader);
}

/* A stretch comes oldest first, so each record goes before the others of its stretch. */
static void add_record(struct tail *tail, struct kafka_record *record, size_t wanted)
{
    if (tail->count == wanted)
        free(tail->records[--tail->count]);
    tail->records = memory_resize(tail->records, tail->count + 1, sizeof(struct kafka_record *));
    struct kafka_record **place = tail->records + tail->settled;
    memmove(place + 1, place, (tail->count++ - tail->settled) * sizeof(struct kafka_record *));
    *place = record;
}

static const struct kafka_record *next_unchosen(const struct tail *tail)
{
    return tail->chosen < tail->count ? tail->records[tail->chosen] : NULL;
}

static void choose(struct search *self)
{
    for (int32_t i = 0; i < self->partitions; i++)
        self->tails[i].chosen = 0;
    for (self->chosen = 0; self->chosen < self->wanted; self->chosen++) {
        const struct kafka_record *newest = NULL;
        for (int32_t i = 0; i < self->partitions; i++) {
            const struct kafka_record *record = next_unchosen(&self->tails[i]);
            if (record && (!newest || record->timestamp_ms >= newest->timestamp_ms))
                newest = record;
        }
        if (!newest)
            break;
        self->choice[self->chosen] = newest;
        self->tails[newest->partition].chosen++;
    }
}

/* Selects a stretch of each partition whose records have all been chosen. Gives 0 if none has more.
 */
static int select_stretches(struct search *self, int64_t length, struct error *err)
{
    int selected = 0;
    for (int32_t i = 0; i < self->partitions; i++) {
        struct tail *tail = &self->tails[i];
        int64_t unread = tail->read_from - kafka_reader_range(self->reader, i).first;
        if (unread <= 0 || next_unchosen(tail) || tail->count == self->wanted)
            continue;
        const struct kafka_range stretch = { tail->read_from - (unread < length ? unread : length),
                                             tail->read_from };
        if (kafka_reader_select(self->reader, i, stretch, err) < 0)
            return -1;
        tail->read_from = stretch.first;
        tail->settled = tail->count;
        selected = 1;
    }
    return selected;
}

static int read_stretches(struct search *self, struct error *err)
{
    for (;;) {
        struct kafka_record *record;
        if (kafka_reader_next_noted(self->reader, &record, err) < 0)
            return -1;
        if (!record)
            break;
        add_record(&self->tails[record->partition], record, self->wanted);
    }
    kafka_reader_rest(self->reader);
    return 0;
}

int newest_visit(const struct kafka_options *options, const char *topic, size_t count,
                 kafka_visitor *visit, void *context, struct error *err)
{
    DONE(search_done) struct search self = { .wanted = count };
    if (kafka_reader_open(options, topic, READ_NOTHING, &self.reader, err) < 0)
        return -1;
    self.partitions = kafka_reader_partitions(self.reader);
    self.tails = memory_zeroed((size_t)self.partitions, sizeof *self.tails);
    self.choice = memory_zeroed(count, sizeof(struct kafka_record *));
    for (int32_t i = 0; i < self.partitions; i++)
        self.tails[i].read_from = kafka_reader_range(self.reader, i).end;

    int64_t length = 2 * (int64_t)count / self.partitions + 2;
    int status;
    while ((status = select_stretches(&self, length, err)) > 0) {
        if (read_stretches(&self, err) < 0)
            return -1;
        choose(&self);
        length *= length < STRETCH_LONGEST ? 2 : 1;
    }
    while (status == 0 && self.chosen > 0)
        status = visit(self.choice[--self.chosen], context, err);
    return status;
}
