/* Reads the delayed topic for the partitions that this worker takes, and keeps the time for the
 * copies that wait. worker/core/due.h decides when a copy enters its partition. */
#include <stdlib.h>

#include "shared/base/log.h"
#include "shared/kafka/admin.h"
#include "shared/kafka/reader.h"
#include "worker/kafka/membership.h"

/* librdkafka's limit in bytes counts only values, which are small here, or absent. */
#define QUEUE_PROPERTY "queued.min.messages=8192"
#define RETRY_FIRST_MS 250
#define RETRY_LONGEST_MS 30000
/* The wall clock may be set, so the alarm is never further away than this. */
#define ALARM_LONGEST_MS 1000
/* For a copy that is due, but waits for its partition to be read. */
#define ALARM_OVERDUE_MS 50

/* One partition's part in a reading. */
struct found_copies {
    char *topic;
    int32_t partition;
    struct stubs stubs;
};

static char *name_partition(const char *topic, int32_t partition)
{
    return string_format("%s/%d", topic, partition);
}

static void found_copies_free(void *value)
{
    struct found_copies *found = value;
    stubs_done(&found->stubs);
    free(found->topic);
    free(found);
}

/* Reading, on a thread of the pool. */

static int take_record(const struct kafka_record *record, void *context, struct error *err)
{
    struct delayed *self = context;
    if (self->is_abandoned)
        return error_set(err, ERR_CANCELLED, "the worker is stopping");
    struct delayed_name name;
    if (!delayed_read_name(record, &name))
        return 0;
    AUTO_FREE char *key = name_partition(name.topic, name.partition);
    struct found_copies *found = map_get(&self->found, slice_of(key));
    if (found && record->partition == delayed_partition(name.topic, name.partition))
        stubs_replay(&found->stubs, &name, record);
    return 0;
}

/* Settings that we may not read count as sound. A question that fails is put again later. */
static void ask_for_settings(struct group *group)
{
    struct delayed *self = &group->delayed;
    AUTO_STRINGS struct strings topics = { 0 };
    AUTO_STRINGS struct strings deleting = { 0 };
    strings_add(&topics, group->engine->delayed_topic.text);
    if (kafka_find_deleting(group->kafka, &topics, &deleting, &(struct error){ 0 }) < 0)
        return;
    self->settings.deletes = deleting.count > 0;
    self->settings.is_sound = deleting.count == 0;
}

static int read_copies(struct group *group, struct error *err)
{
    const char *topic = group->engine->delayed_topic.text;
    AUTO_STRINGS struct strings properties = { 0 };
    strings_add_all(&properties, &group->kafka->properties);
    strings_add(&properties, QUEUE_PROPERTY);
    struct kafka_options options = *group->kafka;
    options.properties = properties;
    AUTO(kafka_reader_free) struct kafka_reader *reader = NULL;
    if (kafka_reader_open(&options, topic, READ_NOTHING, &reader, err) < 0)
        return -1;
    if (kafka_reader_partitions(reader) < DELAYED_PARTITIONS)
        return error_set(err, ERR_SYSTEM, "%s has too few partitions; raise their number to %d",
                         topic, DELAYED_PARTITIONS);
    if (!group->delayed.settings.is_sound)
        ask_for_settings(group);

    bool is_wanted[DELAYED_PARTITIONS] = { false };
    MAP_FOR_EACH(found, &group->delayed.found, struct found_copies)
        is_wanted[delayed_partition(found->topic, found->partition)] = true;
    for (int32_t i = 0; i < DELAYED_PARTITIONS; i++)
        if (is_wanted[i] && kafka_reader_select(reader, i, kafka_reader_range(reader, i), err) < 0)
            return -1;
    return kafka_reader_visit(reader, take_record, &group->delayed, err);
}

static void work(struct chore *chore)
{
    struct group *group = CONTAINER_OF(chore, struct group, delayed.chore);
    struct error err;
    group->delayed.error = read_copies(group, &err) < 0 ? err : (struct error){ 0 };
}

/* A record counts as finished in the commit offset and the notes only after its copy is written.
 * So the copies are read after those two, and none is missed. */
static bool needs_reading(const struct partition *partition)
{
    const struct copies *copies = &partition->copies;
    return (copies->state != COPIES_KNOWN || copies->has_missing) &&
           partition->state == PARTITION_ACTIVE && !partition->awaits_handover;
}

static void begin(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, delayed.begin);
    struct delayed *self = &group->delayed;
    FOR_EACH_PARTITION(partition, group) {
        if (!needs_reading(partition))
            continue;
        struct found_copies *found = NEW(struct found_copies);
        found->topic = string_copy(partition->topic);
        found->partition = partition->number;
        AUTO_FREE char *key = name_partition(partition->topic, partition->number);
        map_put(&self->found, slice_of(key), found);
        partition->copies.is_being_read = true;
    }
    self->is_reading = self->found.count > 0 || self->settings.is_due;
    self->settings.is_due = false;
    if (self->is_reading)
        pool_submit(group->engine->pool, &self->chore);
}

static void ask_again(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, delayed.settings.timer);
    group->delayed.settings.is_due = true;
    if (!group->delayed.is_reading)
        loop_post(group->engine->loop, &group->delayed.begin);
}

static int64_t back_off(int64_t retry_ms)
{
    int64_t longer_ms = 2 * retry_ms + RETRY_FIRST_MS;
    return longer_ms < RETRY_LONGEST_MS ? longer_ms : RETRY_LONGEST_MS;
}

/* The copies that a deleting topic still has are served all the same. */
static void note_settings(struct group *group)
{
    struct delayed *self = &group->delayed;
    struct engine *engine = group->engine;
    if (self->settings.deletes && !engine->delayed_topic_deletes)
        log_warning("%s deletes old records, and would lose delayed requests; set its "
                    "cleanup.policy to compact. Until then, they wait in their own topics",
                    engine->delayed_topic.text);
    else if (!self->settings.deletes && engine->delayed_topic_deletes)
        log_info("%s takes copies now", engine->delayed_topic.text);
    engine->delayed_topic_deletes = self->settings.deletes;
    if (self->settings.deletes || (!self->settings.is_sound && self->error.code == ERR_NONE)) {
        self->settings.retry_ms = back_off(self->settings.retry_ms);
        loop_post_after(engine->loop, &self->settings.timer, self->settings.retry_ms);
    }
}

/* While Kafka is away the copies may well exist, so the partition goes on waiting for them. */
static void apply(struct group *group, struct partition *partition, struct found_copies *found)
{
    struct engine *engine = group->engine;
    enum error_code failure = group->delayed.error.code;
    partition->copies.is_being_read = false;
    if (partition->state != PARTITION_ACTIVE)
        return;
    if (failure == ERR_NONE)
        due_learn(partition, &found->stubs);
    else if (failure != ERR_UNREACHABLE && partition->copies.state == COPIES_UNREAD)
        partition->copies.state = COPIES_UNUSABLE;
    if (partition->copies.stubs.live > 0 && engine->cancels.by_age.count > 0)
        engine_heed_cancels(engine);
    partition_note_change(partition);
}

static void note_outcome(struct group *group)
{
    struct delayed *self = &group->delayed;
    const struct error *error = &self->error;
    if (error->code == ERR_NONE && self->retry_ms > 0)
        log_info("%s can be read now", group->engine->delayed_topic.text);
    else if (error->code == ERR_UNREACHABLE)
        log_warning("%s; trying again", error->message);
    else if (error->code != ERR_NONE && error->code != ERR_CANCELLED && self->retry_ms == 0)
        log_warning("%s. Until then, delayed requests wait in their own topics", error->message);

    if (error->code == ERR_NONE)
        self->retry_ms = 0;
    else if (error->code == ERR_UNREACHABLE)
        self->retry_ms = RETRY_FIRST_MS;
    else
        self->retry_ms = back_off(self->retry_ms);
}

static void end(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, delayed.end);
    struct delayed *self = &group->delayed;
    note_settings(group);
    MAP_FOR_EACH(found, &self->found, struct found_copies) {
        struct partition *partition =
            window_find(&group->engine->window, found->topic, found->partition);
        if (partition && partition->copies.is_being_read)
            apply(group, partition, found);
    }
    map_clear(&self->found, found_copies_free);
    self->is_reading = false;
    note_outcome(group);
    loop_post_after(group->engine->loop, &self->begin, self->retry_ms);
    engine_wake(group->engine);
}

/* Fetching the copies that are due. */

struct wanted_copy {
    int64_t offset, place;
};

static int compare_offsets(const void *left, const void *right)
{
    const struct wanted_copy *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

struct kafka_pick delayed_plan_pick(const struct group *group, const struct partition *partition,
                                    const struct refill *refill, int64_t **ret_places)
{
    int64_t *places = *ret_places = refill->offsets;
    AUTO_FREE struct wanted_copy *wanted = memory_zeroed(refill->count, sizeof *wanted);
    for (size_t i = 0; i < refill->count; i++)
        wanted[i] = (struct wanted_copy){ due_stub(partition, places[i])->copy_offset, places[i] };
    qsort(wanted, refill->count, sizeof *wanted, compare_offsets);

    struct kafka_pick pick = {
        string_copy(group->engine->delayed_topic.text),
        delayed_partition(partition->topic, partition->number),
        memory_zeroed(refill->count, sizeof *pick.offsets),
        .byte_limit = refill->byte_limit,
    };
    /* Two copies have one offset only if the topic was made anew. The second one's turn is next. */
    for (size_t i = 0; i < refill->count; i++) {
        if (i > 0 && wanted[i].offset == wanted[i - 1].offset)
            continue;
        places[pick.count] = wanted[i].place;
        pick.offsets[pick.count++] = wanted[i].offset;
    }
    return pick;
}

bool delayed_take_pick(struct partition *partition, const struct kafka_pick *pick,
                       const int64_t *places)
{
    int64_t now_us = clock_monotonic_us();
    for (size_t i = 0; i < (pick->is_past_end ? pick->count : pick->answered); i++)
        due_take_copy(partition, places[i], i < pick->answered ? pick->records[i] : NULL, now_us);
    return !partition->copies.has_missing;
}

/* The time. */

/* While a partition is not being fetched, what is known of its end is out of date. */
static int64_t log_end_of(const struct group *group, const struct partition *partition)
{
    if (partition->is_at_end)
        return partition->next_offset;
    return partition->check.reading == READING_ON ? group_range(group, partition).end : -1;
}

static void advance(struct group *group, struct partition *partition)
{
    struct engine *engine = group->engine;
    struct task *alarm = &group->delayed.alarm;
    int64_t unix_ms = clock_unix_ms();
    int64_t due_ms = due_advance(partition, log_end_of(group, partition), unix_ms);
    if (partition->in_sleepy.list)
        loop_post(engine->loop, &engine->parking.review);
    if (due_ms == INT64_MAX)
        return;
    int64_t wait_ms = due_ms > unix_ms ? due_ms - unix_ms : ALARM_OVERDUE_MS;
    if (wait_ms > ALARM_LONGEST_MS)
        wait_ms = ALARM_LONGEST_MS;
    if (!task_is_waiting(alarm) || clock_monotonic_ms() + wait_ms < alarm->due_ms)
        loop_post_after(engine->loop, alarm, wait_ms);
}

static void ring(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, delayed.alarm);
    FOR_EACH_PARTITION(partition, group)
        if (partition->copies.stubs.live > 0)
            advance(group, partition);
    engine_wake(group->engine);
}

void delayed_review(struct group *group, struct partition *partition)
{
    struct delayed *self = &group->delayed;
    bool is_urgent =
        partition->copies.state == COPIES_UNREAD && self->error.code != ERR_UNREACHABLE;
    if (!self->is_reading && needs_reading(partition) &&
        (is_urgent || !task_is_waiting(&self->begin)))
        loop_post(group->engine->loop, &self->begin);
    if (partition->copies.stubs.live > 0)
        advance(group, partition);
    if (partition->in_aside.list == &self->stopped && partition->copies.state != COPIES_UNREAD)
        partition_set_aside(partition, NULL);
}

bool delayed_make_way(struct group *group, struct partition *partition,
                      const struct kafka_record *record)
{
    if (partition->copies.state == COPIES_UNREAD) {
        partition_set_aside(partition, &group->delayed.stopped);
        return false;
    }
    if (partition->copies.stubs.live > 0)
        due_make_way(partition, record, clock_unix_ms());
    return true;
}

void delayed_init(struct group *group)
{
    struct delayed *self = &group->delayed;
    self->chore = (struct chore){ .work = work, .done = &self->end };
    self->begin.run = begin;
    self->end.run = end;
    self->alarm.run = ring;
    self->settings.timer.run = ask_again;
}

void delayed_done(struct group *group)
{
    struct delayed *self = &group->delayed;
    task_cancel(&self->begin);
    task_cancel(&self->end);
    task_cancel(&self->alarm);
    task_cancel(&self->settings.timer);
    map_clear(&self->found, found_copies_free);
}
