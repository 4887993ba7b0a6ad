#include "worker/redis/spot_check.h"

#include <stdlib.h>

#include "shared/audit/entry.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/topics.h"
#include "shared/store/keys.h"
#include "shared/store/receipt/bookmark.h"

/* How many of the newest records are read from each partition. */
#define SPOT_CHECK_RECORDS 1000

/* A run whose receipt was completed before its audit record. `attempt` is 0 if none was found. */
struct verdict {
    struct digest operation_key;
    int64_t attempt;
};

/* Seals are not checked, as a forged record can only cause a mend. */
static int note_verdict(const struct kafka_record *record, void *newest, struct error *err)
{
    (void)err;
    AUTO_JSON struct json *event = NULL;
    struct audit_entry entry;
    struct verdict verdict;
    struct error ignored;
    if (audit_entry_read(record->value, (struct place){ 0 }, &entry, &ignored) < 0 ||
        !audit_entry_is(&entry, "finished") ||
        json_parse_record(record->value, &event, &ignored) < 0 ||
        !text_equal(json_string(json_at(event, "/receipt/state")), "completed") ||
        json_is_true(json_at(event, "/receipt/replayed")) ||
        !digest_parse(json_get_string(event, "operation_key"), &verdict.operation_key))
        return 0;
    verdict.attempt = json_integer(json_get(event, "attempt"), 0);
    ((struct verdict *)newest)[record->partition] = verdict;
    return 0;
}

/* What lies before the bookmark may have been given up with `receipt reset`. */
static int select_newest(const struct epoch_homes *homes, struct kafka_reader *trail,
                         struct error *err)
{
    AUTO_JSON struct json *offsets = NULL;
    if (bookmark_read_offsets(homes, &offsets, err) < 0)
        return -1;
    const struct json *offset = json_first(offsets);
    for (int32_t i = 0; i < kafka_reader_partitions(trail); i++, offset = json_next(offset)) {
        struct kafka_range range = kafka_reader_range(trail, i);
        if (range.first < range.end - SPOT_CHECK_RECORDS)
            range.first = range.end - SPOT_CHECK_RECORDS;
        if (range.first < json_integer(offset, 0))
            range.first = json_integer(offset, 0);
        if (range.first < range.end && kafka_reader_select(trail, i, range, err) < 0)
            return -1;
    }
    return 0;
}

static int lacks_start(const struct epoch_homes *homes, const struct verdict *verdict,
                       struct error *err)
{
    AUTO_FREE char *key = receipt_key(homes->fleet, verdict->operation_key.text);
    DONE(redis_reply_done) struct redis_reply starts = { 0 };
    if (redis_call(homes->redis, REDIS_WORDS("HGET", key, "starts"), &starts, err) < 0)
        return -1;
    return redis_reply_integer(&starts, 0) < verdict->attempt;
}

int spot_check_finds_loss(const struct epoch_homes *homes, struct error *err)
{
    struct topic_name topic = topic_name(homes->fleet, TOPIC_AUDIT);
    AUTO(kafka_reader_free) struct kafka_reader *trail = NULL;
    if (kafka_reader_open(homes->kafka, topic.text, READ_NOTHING, &trail, err) < 0)
        return -1;
    size_t count = (size_t)kafka_reader_partitions(trail);
    AUTO_FREE struct verdict *newest = memory_zeroed(count, sizeof(struct verdict));
    if (select_newest(homes, trail, err) < 0 ||
        kafka_reader_visit(trail, note_verdict, newest, err) < 0)
        return -1;

    int status = 0;
    for (size_t i = 0; i < count && status == 0; i++)
        status = newest[i].attempt > 0 ? lacks_start(homes, &newest[i], err) : 0;
    return status;
}
