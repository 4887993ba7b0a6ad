#include "producer/client/rerun/fetch.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/delayed.h"

/* To read past so many records takes about as long as to seek. */
#define GAP_RECORDS 2000

/* The wanted records of one topic that have not been handed over yet. */
struct cursor {
    const struct fetching *fetching;
    const struct wanted_record *next, *end;
};

static int compare_places(const void *left, const void *right)
{
    const struct wanted_record *a = left, *b = right;
    if (!text_equal(a->topic, b->topic))
        return strcmp(a->topic, b->topic);
    if (a->partition != b->partition)
        return a->partition < b->partition ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool has_digest(const struct kafka_record *record, const struct digest *digest)
{
    return text_equal(digest_of(record->value).text, digest->text);
}

static int hand_over(struct cursor *cursor, const struct kafka_record *record, const char *trouble,
                     struct error *err)
{
    const struct fetching *fetching = cursor->fetching;
    return fetching->take(fetching->context, cursor->next++->subject, record, trouble, err);
}

static int give_up_on_rest(struct cursor *cursor, const char *trouble, struct error *err)
{
    while (cursor->next < cursor->end)
        if (hand_over(cursor, NULL, trouble, err) < 0)
            return -1;
    return 0;
}

static int take_record(const struct kafka_record *record, void *context, struct error *err)
{
    struct cursor *cursor = context;
    while (cursor->next < cursor->end && cursor->next->offset <= record->offset) {
        bool is_wanted =
            cursor->next->offset == record->offset && has_digest(record, cursor->next->digest);
        if (hand_over(cursor, is_wanted ? record : NULL, NULL, err) < 0)
            return -1;
    }
    return rerun_lock_keep(cursor->fetching->lock, err);
}

/* The wanted records lie close together in one partition. */
static int fetch_stretch(struct kafka_reader *reader, struct cursor *stretch, struct error *err)
{
    int64_t partition = stretch->next->partition;
    if (partition >= 0 && partition < kafka_reader_partitions(reader)) {
        struct kafka_range range = kafka_reader_range(reader, (int32_t)partition);
        if (stretch->next->offset > range.first)
            range.first = stretch->next->offset;
        if (stretch->end[-1].offset < range.end)
            range.end = stretch->end[-1].offset + 1;
        if (kafka_reader_select(reader, (int32_t)partition, range, err) < 0 ||
            kafka_reader_visit(reader, take_record, stretch, err) < 0)
            return -1;
    }
    return give_up_on_rest(stretch, NULL, err);
}

/* A topic that is deleted or forbidden must not keep the runs of other topics from their rerun. */
static int fetch_topic(struct cursor *topic, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(topic->fetching->kafka, topic->next->topic, READ_NOTHING, &reader, err) <
        0) {
        const struct error trouble = *err;
        return trouble.code == ERR_UNREACHABLE ? -1 : give_up_on_rest(topic, trouble.message, err);
    }
    while (topic->next < topic->end) {
        struct cursor stretch = { topic->fetching, topic->next, topic->next + 1 };
        while (stretch.end < topic->end && stretch.end->partition == stretch.next->partition &&
               stretch.end->offset - GAP_RECORDS <= stretch.end[-1].offset)
            stretch.end++;
        if (fetch_stretch(reader, &stretch, err) < 0)
            return -1;
        topic->next = stretch.end;
    }
    return 0;
}

int fetch_records(const struct fetching *fetching, struct wanted_record *wanted, size_t count,
                  struct error *err)
{
    qsort(wanted, count, sizeof *wanted, compare_places);
    for (struct cursor topic = { fetching, wanted, wanted }; topic.next < wanted + count;) {
        while (topic.end < wanted + count && text_equal(topic.end->topic, topic.next->topic))
            topic.end++;
        if (fetch_topic(&topic, err) < 0)
            return -1;
    }
    return 0;
}

struct delayed_search {
    const struct fetching *fetching;
    struct wanted_record *wanted; /* Sorted. A record that is handed over loses its `subject`. */
    size_t count;
};

/* The elements of one record all want the same place, and `found` is any of them. */
static int hand_over_delayed(const struct delayed_search *search, struct wanted_record *found,
                             const struct kafka_record *origin, struct error *err)
{
    const struct fetching *fetching = search->fetching;
    const struct digest digest = digest_of(origin->value);
    struct wanted_record *each = found;
    while (each > search->wanted && compare_places(each - 1, found) == 0)
        each--;
    for (; each < search->wanted + search->count && compare_places(each, found) == 0; each++)
        if (each->subject && text_equal(digest.text, each->digest->text) &&
            fetching->take(fetching->context, TAKE(each->subject), origin, NULL, err) < 0)
            return -1;
    return 0;
}

static int take_delayed(const struct kafka_record *copy, void *context, struct error *err)
{
    const struct delayed_search *search = context;
    const struct fetching *fetching = search->fetching;
    AUTO_FREE struct kafka_record *origin = delayed_open(copy);
    if (!origin)
        return rerun_lock_keep(fetching->lock, err);
    const struct wanted_record place = { origin->topic, origin->partition,
                                         .offset = origin->offset };
    struct wanted_record *found =
        bsearch(&place, search->wanted, search->count, sizeof place, compare_places);
    if (found && hand_over_delayed(search, found, origin, err) < 0)
        return -1;
    return rerun_lock_keep(fetching->lock, err);
}

int fetch_delayed(const struct fetching *fetching, const char *topic, struct wanted_record *wanted,
                  size_t count, struct error *err)
{
    qsort(wanted, count, sizeof *wanted, compare_places);
    struct delayed_search search = { fetching, wanted, count };
    if (count > 0 && kafka_read_all(fetching->kafka, topic, take_delayed, &search, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (wanted[i].subject &&
            fetching->take(fetching->context, wanted[i].subject, NULL, NULL, err) < 0)
            return -1;
    return 0;
}
