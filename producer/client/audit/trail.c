#include "producer/client/audit/trail.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "producer/client/fleet/progress.h"
#include "shared/base/clock.h"
#include "shared/kafka/reader.h"
#include "shared/record/topics.h"

/* Kafka's timestamps say when a record was sent, or with LogAppendTime what the broker's clock
 * showed. So reading starts somewhat early, and ends only after a long row of records that are much
 * too late. */
#define EARLY_MS (60 * MS_PER_SECOND)
#define LATE_MS MS_PER_DAY
#define LATE_RECORDS 1000
#define RECORDS_PER_REPORT 1024

static int read_export(const struct trail_reading *reading, struct error *err)
{
    DONE(line_file_done) struct line_file file = { 0 };
    DONE(progress_clear) struct progress progress = progress_new(reading->fleet);
    if (line_file_open(reading->export, &file, err) < 0)
        return -1;
    struct stat status = { 0 };
    fstat(file.fd, &status);

    int more;
    size_t bytes = 0;
    for (struct slice line; (more = line_file_next(&file, &line, err)) > 0;
         bytes += line.size + 1) {
        reading->take(line, (struct place){ -1, (int64_t)file.number }, reading->context);
        if (file.number % RECORDS_PER_REPORT == 0)
            progress_report(&progress, "MiB read", bytes / MIB, (size_t)status.st_size / MIB);
    }
    return more;
}

/* If no record from before the needed period is left, the deleted ones may have been within it. */
static int check_expiry(struct trail_reading *reading, struct kafka_reader *reader,
                        struct error *err)
{
    bool is_trimmed = false;
    for (int32_t i = 0; i < kafka_reader_partitions(reader); i++)
        is_trimmed |= kafka_reader_range(reader, i).first > 0;
    if (!is_trimmed || reading->needed.since_ms == INT64_MAX)
        return 0;

    AUTO_FREE int64_t *first_needed = NULL;
    if (kafka_reader_find_time(reader, reading->needed.since_ms, &first_needed, err) < 0)
        return -1;
    for (int32_t i = 0; i < kafka_reader_partitions(reader); i++) {
        int64_t oldest = kafka_reader_range(reader, i).first;
        if (oldest == 0 || first_needed[i] > oldest)
            continue;
        fleet_notice(reading->fleet, NOTICE_ERROR,
                     "part of the range has expired: partition %d of the audit topic has lost its "
                     "first %" PRId64 " records",
                     i, oldest);
        reading->has_expired = true;
    }
    return 0;
}

static int select_partitions(struct trail_reading *reading, struct kafka_reader *reader,
                             size_t *ret_total, struct error *err)
{
    int64_t since_ms = reading->wanted.since_ms;
    int64_t start_ms = since_ms > EARLY_MS ? since_ms - EARLY_MS : 0;
    AUTO_FREE int64_t *firsts = NULL;
    if (check_expiry(reading, reader, err) < 0 ||
        kafka_reader_find_time(reader, start_ms, &firsts, err) < 0)
        return -1;
    for (int32_t i = 0; i < kafka_reader_partitions(reader); i++) {
        struct kafka_range range = { firsts[i], kafka_reader_range(reader, i).end };
        *ret_total += (size_t)(range.end - range.first);
        if (reading->keep_following)
            range.end = INT64_MAX;
        if (kafka_reader_select(reader, i, range, err) < 0)
            return -1;
    }
    return 0;
}

static void pass_on(const struct trail_reading *reading, const struct kafka_record *record)
{
    reading->take(record->value, (struct place){ record->partition, record->offset },
                  reading->context);
}

static int follow(const struct trail_reading *reading, struct kafka_reader *reader,
                  struct error *err)
{
    for (;;) {
        AUTO_FREE struct kafka_record *record = NULL;
        if (kafka_reader_next(reader, 100, &record, err) < 0)
            return -1;
        if (record)
            pass_on(reading, record);
        if (reading->keep_following(reading->context, err) < 0)
            return -1;
    }
}

struct scan {
    const struct trail_reading *reading;
    struct kafka_reader *reader;
    struct progress *progress;
    size_t *late; /* For each partition, how many records in a row were much too late. */
    size_t count, total;
};

static int scan_record(const struct kafka_record *record, void *context, struct error *err)
{
    struct scan *scan = context;
    pass_on(scan->reading, record);
    if (++scan->count % RECORDS_PER_REPORT == 0)
        progress_report(scan->progress, "records read", scan->count, scan->total);

    size_t *row = &scan->late[record->partition];
    *row = record->timestamp_ms - LATE_MS > scan->reading->wanted.until_ms ? *row + 1 : 0;
    if (*row != LATE_RECORDS)
        return 0;
    return kafka_reader_select(scan->reader, record->partition, (struct kafka_range){ 0 }, err);
}

static int read_to_the_end(const struct trail_reading *reading, struct kafka_reader *reader,
                           size_t total, struct error *err)
{
    DONE(progress_clear) struct progress progress = progress_new(reading->fleet);
    AUTO_FREE size_t *late = memory_zeroed((size_t)kafka_reader_partitions(reader), sizeof *late);
    struct scan scan = { reading, reader, &progress, late, .total = total };
    return kafka_reader_visit(reader, scan_record, &scan, err);
}

int trail_read(struct trail_reading *reading, struct error *err)
{
    const struct fleet *fleet = reading->fleet;
    if (reading->export.name)
        return read_export(reading, err);

    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    struct topic_name topic = fleet_topic(fleet, TOPIC_AUDIT);
    size_t total = 0;
    if (fleet->read_kafka_options(fleet, &kafka, err) < 0 ||
        kafka_reader_open(&kafka, topic.text, READ_NOTHING, &reader, err) < 0 ||
        select_partitions(reading, reader, &total, err) < 0)
        return -1;
    return reading->keep_following ? follow(reading, reader, err)
                                   : read_to_the_end(reading, reader, total, err);
}
