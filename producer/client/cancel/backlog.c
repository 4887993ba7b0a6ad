#include "producer/client/cancel/backlog.h"

#include <limits.h>
#include <stdlib.h>

#include "producer/client/audit/trail.h"
#include "producer/client/runs/selection.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/inspector.h"
#include "shared/kafka/reader.h"
#include "shared/policy/bound_record.h"
#include "shared/record/deferred.h"
#include "shared/record/delayed.h"
#include "shared/record/run_id.h"

/* The uncommitted records of a partition. */
struct tail {
    struct kafka_range range;
    unsigned char *answered; /* A bit for each offset that has a verdict. */
};

struct topic_tails {
    const char *topic;
    struct tail *tails;
    int32_t count;
};

struct backlog {
    const struct backlog_query *query;
    struct topic_name own_topic, deferred_topic, delayed_topic;
    struct map topics;           /* Of struct topic_tails. */
    int64_t oldest_ms;           /* No uncommitted record has a verdict from before this. */
    struct map delayed;          /* The offset of each copy that has no tombstone, by its key. */
    struct kafka_reader *reader; /* Of the topic in hand. */
};

static void topic_tails_free(void *value)
{
    struct topic_tails *topic = value;
    for (int32_t i = 0; i < topic->count; i++)
        free(topic->tails[i].answered);
    free(topic->tails);
    free(topic);
}

static void backlog_done(struct backlog *self)
{
    kafka_reader_free(self->reader);
    map_clear(&self->topics, topic_tails_free);
    map_clear(&self->delayed, free);
}

static int open_reader(struct backlog *self, const char *topic, enum reader_start start,
                       struct error *err)
{
    kafka_reader_free(TAKE(self->reader));
    return kafka_reader_open(self->query->kafka, topic, start, &self->reader, err);
}

static bool is_searched(const struct backlog *self, const char *topic)
{
    const struct backlog_query *query = self->query;
    return (!query->topic || text_equal(topic, query->topic)) &&
           (text_equal(topic, self->own_topic.text) || policies_find(query->policies, topic));
}

/* Hands over a record that can run, and that a worker would give this very run id. */
static void offer(const struct backlog *self, const struct kafka_record *record, bool is_delayed)
{
    bool is_copy = text_equal(record->topic, self->deferred_topic.text);
    AUTO_FREE struct kafka_record *opened = is_copy ? deferred_open(record) : NULL;
    const struct kafka_record *origin = opened ? opened : record;
    if (!is_searched(self, origin->topic))
        return;
    const struct policy *policy = policies_find(self->query->policies, origin->topic);
    DONE(request_done) struct request request = { 0 };
    struct error ignored;
    if (policy && policy->binding
            ? bound_record_read(policy->binding, origin, &request, &ignored) <= 0
            : request_decode(origin->value, &request, &ignored) < 0)
        return;

    const struct digest digest = request.run_id ? (struct digest){ "" } : digest_of(record->value);
    AUTO_FREE char *derived = request.run_id ? NULL : run_id_derive(record, &digest);
    AUTO_JSON struct json *run = json_new_object();
    json_put_string(run, "run_id", derived ? derived : request.run_id);
    json_put_string(run, "unit_id", request.unit_id);
    json_put_integer(json_add(run, "unit", json_new_object()), "version", request.unit_version);
    json_add(run, "labels", json_copy(request.labels));
    json_put_string(run, "time", clock_format(record->timestamp_ms).text);
    json_put_string(json_add(run, "source", json_new_object()), "topic", origin->topic);
    json_put_boolean(run, "is_delayed", is_delayed);
    self->query->take(run, record, self->query->context);
}

/* Where the uncommitted records are. */

static int select_tails(struct backlog *self, const struct topic_tails *topic, struct error *err)
{
    for (int32_t i = 0; i < topic->count && i < kafka_reader_partitions(self->reader); i++)
        if (kafka_reader_select(self->reader, i, topic->tails[i].range, err) < 0)
            return -1;
    return 0;
}

static int note_first_record(const struct kafka_record *record, void *context, struct error *err)
{
    struct backlog *self = context;
    if (record->timestamp_ms < self->oldest_ms)
        self->oldest_ms = record->timestamp_ms;
    return kafka_reader_select(self->reader, record->partition, (struct kafka_range){ 0 }, err);
}

static int find_tails(struct backlog *self, const char *name, struct error *err)
{
    const struct backlog_query *query = self->query;
    AUTO_JSON struct json *offsets = NULL;
    if (kafka_committed_offsets(query->kafka, query->fleet->name, name, &offsets, err) < 0 ||
        open_reader(self, name, READ_NOTHING, err) < 0)
        return -1;
    struct topic_tails *topic = NEW(struct topic_tails);
    *topic = (struct topic_tails){ name, .count = kafka_reader_partitions(self->reader) };
    topic->tails = memory_zeroed((size_t)topic->count, sizeof *topic->tails);
    map_put(&self->topics, slice_of(name), topic);

    const struct policy *policy = policies_find(query->policies, name);
    const struct json *offset = json_first(offsets);
    for (int32_t i = 0; i < topic->count; i++, offset = json_next(offset)) {
        struct kafka_range range = kafka_reader_range(self->reader, i);
        int64_t committed = json_integer(offset, -1);
        if (committed < 0 && policy && policy->starts_at_end)
            range.first = range.end;
        else if (committed > range.first && committed <= range.end)
            range.first = committed;
        size_t bytes = (size_t)(range.end - range.first) / CHAR_BIT + 1;
        topic->tails[i] = (struct tail){ range, memory_zeroed(bytes, 1) };
    }
    if (select_tails(self, topic, err) < 0)
        return -1;
    return kafka_reader_visit(self->reader, note_first_record, self, err);
}

static int find_all_tails(struct backlog *self, struct error *err)
{
    const struct policies *policies = self->query->policies;
    if (policies->count == 0 && find_tails(self, self->own_topic.text, err) < 0)
        return -1;
    for (size_t i = 0; i < policies->count; i++)
        if (is_searched(self, policies->items[i].topic) &&
            find_tails(self, policies->items[i].topic, err) < 0)
            return -1;
    return find_tails(self, self->deferred_topic.text, err);
}

/* Which of them have a verdict. */

/* Gives the byte that has the record's bit, or NULL for a record of no tail. */
static unsigned char *find_bit(const struct backlog *self, const char *name, int64_t partition,
                               int64_t offset, unsigned char *ret_mask)
{
    const struct topic_tails *topic = map_get(&self->topics, slice_of(name));
    if (!topic || partition < 0 || partition >= topic->count)
        return NULL;
    const struct tail *tail = &topic->tails[partition];
    if (offset < tail->range.first || offset >= tail->range.end)
        return NULL;
    *ret_mask = (unsigned char)(1U << (offset - tail->range.first) % CHAR_BIT);
    return &tail->answered[(offset - tail->range.first) / CHAR_BIT];
}

static void note_verdict(struct slice bytes, struct place place, void *context)
{
    (void)place;
    AUTO_JSON struct json *verdict = verdict_parse(bytes);
    const struct json *source = json_get(verdict, "source");
    unsigned char mask;
    unsigned char *byte = find_bit(context, json_get_string(source, "topic"),
                                   json_integer(json_get(source, "partition"), -1),
                                   json_integer(json_get(source, "offset"), -1), &mask);
    if (byte)
        *byte |= mask;
}

static int read_verdicts(struct backlog *self, struct error *err)
{
    struct trail_reading reading = {
        self->query->fleet,
        .take = note_verdict,
        .context = self,
        .wanted = { self->oldest_ms, INT64_MAX },
        .needed = { INT64_MAX, INT64_MAX },
    };
    return self->oldest_ms == INT64_MAX ? 0 : trail_read(&reading, err);
}

/* The requests themselves. */

static int offer_unanswered(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    unsigned char mask;
    const unsigned char *byte =
        find_bit(context, record->topic, record->partition, record->offset, &mask);
    if (byte && !(*byte & mask))
        offer(context, record, false);
    return 0;
}

static int read_tails(struct backlog *self, struct error *err)
{
    MAP_FOR_EACH(topic, &self->topics, struct topic_tails)
        if (open_reader(self, topic->topic, READ_NOTHING, err) < 0 ||
            select_tails(self, topic, err) < 0 ||
            kafka_reader_visit(self->reader, offer_unanswered, self, err) < 0)
            return -1;
    return 0;
}

static int note_delayed(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct backlog *self = context;
    free(record->value.data
             ? map_put(&self->delayed, record->key, memory_copy(&record->offset, sizeof(int64_t)))
             : map_remove(&self->delayed, record->key));
    return 0;
}

static int offer_delayed(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    const struct backlog *self = context;
    const int64_t *offset = map_get(&self->delayed, record->key);
    AUTO_FREE struct kafka_record *origin =
        offset && *offset == record->offset ? delayed_open(record) : NULL;
    if (origin)
        offer(self, origin, true);
    return 0;
}

static int read_delayed(struct backlog *self, struct error *err)
{
    const struct kafka_options *kafka = self->query->kafka;
    if (kafka_read_all(kafka, self->delayed_topic.text, note_delayed, self, err) < 0)
        return -1;
    return self->delayed.count == 0
               ? 0
               : kafka_read_all(kafka, self->delayed_topic.text, offer_delayed, self, err);
}

/* A worker writes a delayed copy before it commits the request. So the delayed topic is read after
 * the committed offsets, and a request that moves meanwhile is seen in at least one place. */
int backlog_visit(const struct backlog_query *query, struct error *err)
{
    DONE(backlog_done)
    struct backlog self = {
        query,
        fleet_topic(query->fleet, TOPIC_REQUESTS),
        fleet_topic(query->fleet, TOPIC_DEFERRED),
        fleet_topic(query->fleet, TOPIC_DELAYED),
        .oldest_ms = INT64_MAX,
    };
    if (query->topic && !is_searched(&self, query->topic))
        return error_set(err, ERR_USAGE,
                         "no policy of the topic %.249s is known, and its run ids depend on that; "
                         "give the workers' --config",
                         query->topic);
    if (find_all_tails(&self, err) < 0 || read_verdicts(&self, err) < 0 ||
        read_tails(&self, err) < 0)
        return -1;
    return read_delayed(&self, err);
}
