#include "producer/client/audit/trail.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producer/io/line_file.h"
#include "producer/output/progress_bar.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/kafka/reader.h"
#include "shared/record/topics.h"

/* Kafka's timestamps say when a record was sent, or with LogAppendTime what the broker's clock
 * showed. So reading starts somewhat early, and ends only after a long row of records that are much
 * too late. */
#define EARLY_MS (60 * MS_PER_SECOND)
#define LATE_MS MS_PER_DAY
#define LATE_RECORDS 1000
#define RECORDS_PER_REDRAW 1024

static struct progress progress_for(const struct trail_reading *reading)
{
    struct progress progress = progress_new();
    progress.is_enabled &= !reading->follows && !(reading->prints && isatty(STDOUT_FILENO));
    return progress;
}

static int read_export(const struct trail_reading *reading, const char *path, struct error *err)
{
    DONE(line_file_done) struct line_file file = { 0 };
    DONE(progress_clear) struct progress progress = progress_for(reading);
    if (line_file_open(path, &file, err) < 0)
        return -1;
    struct stat status = { 0 };
    fstat(file.fd, &status);

    int more;
    size_t bytes = 0;
    for (struct slice line; (more = line_file_next(&file, &line, err)) > 0;
         bytes += line.size + 1) {
        reading->take(line, (struct place){ -1, (int64_t)file.number }, reading->context);
        if (file.number % RECORDS_PER_REDRAW == 0)
            progress_show(&progress, "MiB read", bytes / MIB, (size_t)status.st_size / MIB);
    }
    return more;
}

/* With no record left from before the period, those that are gone may have been of it. */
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
        log_error("part of the range has expired: partition %d of the audit topic has lost its "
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
        if (reading->follows)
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
        if (fflush(stdout) != 0)
            return error_errno(err, ERR_SYSTEM, "write to standard output");
    }
}

struct sweep {
    const struct trail_reading *reading;
    struct kafka_reader *reader;
    struct progress *progress;
    size_t *late; /* For each partition, how many records in a row were. */
    size_t count, total;
};

static int sweep_record(const struct kafka_record *record, void *context, struct error *err)
{
    struct sweep *sweep = context;
    pass_on(sweep->reading, record);
    if (++sweep->count % RECORDS_PER_REDRAW == 0)
        progress_show(sweep->progress, "records read", sweep->count, sweep->total);

    size_t *row = &sweep->late[record->partition];
    *row = record->timestamp_ms - LATE_MS > sweep->reading->wanted.until_ms ? *row + 1 : 0;
    if (*row != LATE_RECORDS)
        return 0;
    return kafka_reader_select(sweep->reader, record->partition, (struct kafka_range){ 0 }, err);
}

static int read_to_the_end(const struct trail_reading *reading, struct kafka_reader *reader,
                           size_t total, struct error *err)
{
    DONE(progress_clear) struct progress progress = progress_for(reading);
    AUTO_FREE size_t *late = memory_zeroed((size_t)kafka_reader_partitions(reader), sizeof *late);
    struct sweep sweep = { reading, reader, &progress, late, .total = total };
    return kafka_reader_visit(reader, sweep_record, &sweep, err);
}

int trail_read(struct trail_reading *reading, struct error *err)
{
    const struct settings *settings = reading->settings;
    const char *export = settings_text(settings, SETTING_EXPORT_FILE);
    if (export)
        return read_export(reading, export, err);

    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    struct topic_name topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_AUDIT);
    size_t total = 0;
    if (kafka_options_for_command(settings, &kafka, err) < 0 ||
        kafka_reader_open(&kafka, topic.text, READ_NOTHING, &reader, err) < 0 ||
        select_partitions(reading, reader, &total, err) < 0)
        return -1;
    return reading->follows ? follow(reading, reader, err)
                            : read_to_the_end(reading, reader, total, err);
}
