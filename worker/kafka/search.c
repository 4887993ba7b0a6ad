#include "worker/kafka/search.h"

#include <stdlib.h>

struct topic_search {
    struct kafka_reader *reader;
    struct search *searches;
    size_t count;
};

static int compare(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    const struct topic_search *all = context;
    for (struct search *each = all->searches; each < all->searches + all->count; each++) {
        if (each->partition != record->partition || each->is_settled)
            continue;
        each->is_settled = sample_matches(position_newest(&each->position), record);
        each->has_changed |= !each->is_settled;
    }
    return 0;
}

/* Asks for the record at the newest sample that lies within the log, or else settles the search. A
 * sample that retention has deleted cannot be checked, and counts as intact. */
static int ask(struct kafka_reader *reader, struct search *search, struct error *err)
{
    struct kafka_range held = kafka_reader_range(reader, search->partition);
    position_cut(&search->position, held.end);
    const struct sample *newest = position_newest(&search->position);
    search->is_settled = !newest || newest->offset < held.first;
    if (search->is_settled)
        return 0;
    const struct kafka_range one = { newest->offset, newest->offset + 1 };
    return kafka_reader_select(reader, search->partition, one, err);
}

/* Each round reads one record of every partition that is still open. */
static int walk_back(struct topic_search *all, struct error *err)
{
    struct search *end = all->searches + all->count;
    for (bool is_any_open = true; is_any_open;) {
        for (struct search *each = all->searches; each < end; each++)
            if (!each->is_settled && ask(all->reader, each, err) < 0)
                return -1;
        if (kafka_reader_visit(all->reader, compare, all, err) < 0)
            return -1;
        is_any_open = false;
        for (struct search *each = all->searches; each < end; each++) {
            if (!each->is_settled)
                position_cut(&each->position, position_newest(&each->position)->offset);
            is_any_open |= !each->is_settled;
        }
    }
    return 0;
}

/* No record lies at the newest sample's offset. Compaction may have taken it, or a new log may have
 * a transaction marker there. Only a new log has earlier records that are younger than any seen. */
static int judge_hole(struct kafka_reader *reader, struct search *search, int64_t hole,
                      struct error *err)
{
    AUTO_FREE int64_t *younger = NULL;
    if (kafka_reader_find_time(reader, search->position.latest_ms + 1, &younger, err) < 0)
        return -1;
    search->has_changed = younger[search->partition] <= hole;
    return 0;
}

static void conclude(struct search *search, int64_t floor)
{
    const struct sample *intact = position_newest(&search->position);
    search->resume_offset = intact && intact->offset >= floor ? intact->offset + 1 : floor;
    if (search->has_changed)
        position_cut(&search->position, search->resume_offset);
}

int search_logs(const struct kafka_options *kafka, const struct origins *origins, const char *topic,
                struct search *searches, size_t count, struct error *err)
{
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    AUTO_FREE int64_t *floors = NULL;
    if (kafka_reader_open(kafka, topic, READ_NOTHING, &reader, err) < 0 ||
        origins_find_floors(origins, topic, reader, &floors, err) < 0)
        return -1;

    AUTO_FREE int64_t *newest = memory_zeroed(count, sizeof *newest);
    for (size_t i = 0; i < count; i++) {
        struct search *each = &searches[i];
        if (each->partition >= kafka_reader_partitions(reader))
            return error_set(err, ERR_SYSTEM, "%s has no partition %d", topic, each->partition);
        struct kafka_range held = kafka_reader_range(reader, each->partition);
        const struct sample *sample = position_newest(&each->position);
        newest[i] = sample ? sample->offset : -1;
        each->first_offset = held.first;
        each->has_changed |= each->next_offset > held.end || each->position.end > held.end;
    }
    if (walk_back(&(struct topic_search){ reader, searches, count }, err) < 0)
        return -1;

    for (size_t i = 0; i < count; i++) {
        struct search *each = &searches[i];
        bool has_hole = newest[i] >= each->position.end;
        if (has_hole && !each->has_changed && judge_hole(reader, each, newest[i], err) < 0)
            return -1;
        conclude(each, floors[each->partition]);
    }
    return 0;
}
