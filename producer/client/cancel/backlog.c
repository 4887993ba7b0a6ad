#include "producer/client/cancel/backlog.h"

#include <inttypes.h>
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
#include "shared/record/parent.h"
#include "shared/record/run_id.h"
#include "shared/record/submitted.h"
#include "shared/record/tick.h"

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
    int64_t oldest_ms;           /* No record of the backlog has a verdict from before this. */
    struct map delayed;          /* The offset of each copy that has no tombstone, by its key. */
    struct map due;              /* When each delay that is over ended, by place_name(). */
    struct map ended_elements;   /* Has the place_name() of each element with a verdict. */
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
    map_clear(&self->due, free);
    map_done(&self->ended_elements);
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

/* An `element` of -1 stands for the whole record. The caller frees it. */
static char *place_name(const char *topic, int64_t partition, int64_t offset, int64_t element)
{
    return string_format("%s %" PRId64 " %" PRId64 " %" PRId64, topic, partition, offset, element);
}

/* A record whose runs are being listed. */
struct listing {
    const struct kafka_record *record;
    const struct kafka_record *origin; /* For a copy, what it stands for; otherwise the same. */
    bool is_delayed;
};

static struct json *describe(const struct listing *listing, const char *run_id)
{
    struct json *run = json_new_object();
    json_put_string(run, "run_id", run_id);
    json_put_string(run, "time", clock_format(listing->record->timestamp_ms).text);
    json_put_string(json_add(run, "source", json_new_object()), "topic", listing->origin->topic);
    json_put_boolean(run, "is_delayed", listing->is_delayed);
    return run;
}

static struct json *describe_request(const struct listing *listing, const char *run_id,
                                     const struct request *request)
{
    struct json *run = describe(listing, run_id);
    json_put_string(run, "unit_id", request->unit_id);
    json_put_integer(json_add(run, "unit", json_new_object()), "version", request->unit_version);
    json_add(run, "labels", json_copy(request->labels));
    return run;
}

static struct json *describe_whole(const struct listing *listing, const struct request *request)
{
    if (request->run_id)
        return describe_request(listing, request->run_id, request);
    const struct digest digest = digest_of(listing->record->value);
    AUTO_FREE char *derived = run_id_derive(listing->record, &digest);
    return describe_request(listing, derived, request);
}

/* This and the next give NULL for what cannot run, or has run. */
static struct json *describe_element(const struct backlog *self, const struct listing *listing,
                                     const struct bound_record *opened, const struct parent *parent)
{
    const struct kafka_record *record = listing->record;
    AUTO_FREE char *place =
        place_name(record->topic, record->partition, record->offset, (int64_t)parent->index);
    DONE(request_done) struct request request = { 0 };
    if (!opened->elements || parent->index >= opened->count ||
        map_get(&self->ended_elements, slice_of(place)) ||
        bound_record_request(opened, parent->index, &request, &(struct error){ 0 }) < 0)
        return NULL;
    AUTO_FREE char *run_id = element_name(parent->run_id, parent->index);
    struct json *run = describe_request(listing, run_id, &request);
    parent_describe(parent, run);
    return run;
}

static struct json *describe_bound(const struct backlog *self, const struct listing *listing,
                                   const struct bound_record *opened)
{
    const struct parent named = listing->record != listing->origin
                                    ? parent_from_trailer(listing->record)
                                    : (struct parent){ 0 };
    if (parent_is_set(&named))
        return describe_element(self, listing, opened, &named);
    if (!opened->elements) {
        DONE(request_done) struct request request = { 0 };
        bool runs = opened->count > 0 &&
                    bound_record_request(opened, 0, &request, &(struct error){ 0 }) == 0;
        return runs ? describe_whole(listing, &request) : NULL;
    }

    AUTO_FREE char *run_id = run_id_of(listing->record, true);
    AUTO_JSON struct json *run = describe(listing, run_id);
    struct json *elements = json_add(run, "elements", json_new_array());
    for (size_t i = 0; i < opened->count; i++) {
        const struct parent parent = parent_of(run_id, (int64_t)i, (int64_t)opened->count);
        struct json *element = describe_element(self, listing, opened, &parent);
        if (element)
            json_append(elements, element);
    }
    return json_first(elements) ? TAKE(run) : NULL;
}

/* Hands over a record that can run, under the very run ids that a worker would give it. */
static int offer(const struct backlog *self, const struct kafka_record *record, bool is_delayed,
                 struct error *err)
{
    bool is_copy = text_equal(record->topic, self->deferred_topic.text);
    AUTO_FREE struct kafka_record *original = is_copy ? deferred_open(record) : NULL;
    const struct kafka_record *origin = original ? original : record;
    if (!is_searched(self, origin->topic))
        return 0;
    const struct listing listing = { record, origin, is_delayed };
    const struct policy *policy = policies_find(self->query->policies, origin->topic);
    AUTO_JSON struct json *run = NULL;
    if (!policy || !policy->binding || record_is_tick(origin)) {
        DONE(request_done) struct request request = { 0 };
        if (request_decode(origin->value, &request, err) == 0)
            run = describe_whole(&listing, &request);
    } else if (!record_is_submitted(origin)) {
        DONE(bound_record_done) struct bound_record opened;
        if (bound_record_open(policy->binding, origin, &opened, err) == 0)
            run = describe_bound(self, &listing, &opened);
        else if (err->code == ERR_UNREACHABLE)
            return error_wrap(err, ERR_UNREACHABLE,
                              "tell which requests of %.249s match; nothing is cancelled",
                              origin->topic);
    }
    if (run)
        self->query->take(run, record, self->query->context);
    return 0;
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
    struct backlog *self = context;
    AUTO_JSON struct json *verdict = verdict_parse(bytes);
    if (!verdict)
        return;
    const struct json *source = json_get(verdict, "source");
    const char *topic = json_get_string(source, "topic");
    int64_t partition = json_integer(json_get(source, "partition"), -1);
    int64_t offset = json_integer(json_get(source, "offset"), -1);
    unsigned char mask;
    unsigned char *byte = find_bit(self, topic, partition, offset, &mask);
    if (record_element(verdict) < 0) {
        if (byte)
            *byte |= mask;
        return;
    }
    AUTO_FREE char *record = place_name(topic, partition, offset, -1);
    AUTO_FREE char *element = place_name(topic, partition, offset, record_element(verdict));
    if (byte || map_get(&self->due, slice_of(record)))
        map_put(&self->ended_elements, slice_of(element), self);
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
    unsigned char mask;
    const unsigned char *byte =
        find_bit(context, record->topic, record->partition, record->offset, &mask);
    return byte && !(*byte & mask) ? offer(context, record, false, err) : 0;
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

/* A delayed copy stays until its last element has ended, so the earlier ones have verdicts. */
static void note_due(struct backlog *self, const struct kafka_record *copy)
{
    struct delayed_name name;
    struct delayed_terms terms;
    if (!delayed_read_name(copy, &name))
        return;
    AUTO_FREE char *place = place_name(name.topic, name.partition, name.offset, -1);
    bool is_due = delayed_read_terms(copy, &terms) && terms.due_ms <= clock_unix_ms();
    free(is_due ? map_put(&self->due, slice_of(place), memory_copy(&terms.due_ms, sizeof(int64_t)))
                : map_remove(&self->due, slice_of(place)));
}

static int note_delayed(const struct kafka_record *record, void *context, struct error *err)
{
    (void)err;
    struct backlog *self = context;
    note_due(self, record);
    free(record->value.data
             ? map_put(&self->delayed, record->key, memory_copy(&record->offset, sizeof(int64_t)))
             : map_remove(&self->delayed, record->key));
    return 0;
}

static int offer_delayed(const struct kafka_record *record, void *context, struct error *err)
{
    const struct backlog *self = context;
    const int64_t *offset = map_get(&self->delayed, record->key);
    AUTO_FREE struct kafka_record *origin =
        offset && *offset == record->offset ? delayed_open(record) : NULL;
    return origin ? offer(self, origin, true, err) : 0;
}

static int find_delayed(struct backlog *self, struct error *err)
{
    if (kafka_read_all(self->query->kafka, self->delayed_topic.text, note_delayed, self, err) < 0)
        return -1;
    MAP_FOR_EACH(due_ms, &self->due, int64_t)
        if (*due_ms < self->oldest_ms)
            self->oldest_ms = *due_ms;
    return 0;
}

static int read_delayed(struct backlog *self, struct error *err)
{
    const struct kafka_options *kafka = self->query->kafka;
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
    if (find_all_tails(&self, err) < 0 || find_delayed(&self, err) < 0 ||
        read_verdicts(&self, err) < 0 || read_tails(&self, err) < 0)
        return -1;
    return read_delayed(&self, err);
}
