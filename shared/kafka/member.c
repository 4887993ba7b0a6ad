#include "shared/kafka/member.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/kafka/client.h"

#define FIRST_SOUND_DESTROY 0x02030000
#define FETCH_API_KEY 1
#define JOIN_GROUP_API_KEY 11
#define SYNC_GROUP_API_KEY 14
/* A topic can be made anew, and be filled, in the time that a fetch is held up for longer. */
#define STALL_MS 250
/* Under a quota every fetch is slow, and an owner that checked after each would get nowhere. So
 * only the first few count, until there has been none for a while. */
#define STALLS_THAT_COUNT 4
#define STALL_QUIET_MS 5000

/* Each is -1 if there is none. */
struct commits {
    int64_t of_group; /* As Kafka last gave or confirmed it. */
    int64_t own;      /* This member's last, which librdkafka keeps across assignments. */
};

struct kafka_member {
    struct client client;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_partition_list_t *changing; /* The texts of `change` lie in it. */
    struct kafka_change change;
    struct map commits; /* By place_of(). */
    char *group;
    char *first_topic, *companion; /* The second may be NULL. */
    const int32_t *carriers;
    int32_t carrier_count;
    bool has_been_assigned;
    bool outlives_denials;
    bool closing;
    unsigned interruptions_seen;
};

static char *place_of(const char *topic, int32_t partition)
{
    return string_format("%d %s", partition, topic);
}

static struct commits commits_of(const struct kafka_member *member, const char *topic,
                                 int32_t partition)
{
    AUTO_FREE char *place = place_of(topic, partition);
    const struct commits *commits = map_get(&member->commits, slice_of(place));
    return commits ? *commits : (struct commits){ -1, -1 };
}

static void note_commits(struct kafka_member *member, const char *topic, int32_t partition,
                         struct commits commits)
{
    AUTO_FREE char *place = place_of(topic, partition);
    free(map_put(&member->commits, slice_of(place), memory_copy(&commits, sizeof commits)));
}

static void on_commit(rd_kafka_t *handle, rd_kafka_resp_err_t code,
                      rd_kafka_topic_partition_list_t *offsets, void *opaque)
{
    (void)handle;
    struct kafka_member *member = CONTAINER_OF(opaque, struct kafka_member, client);
    for (int i = 0; !code && offsets && i < offsets->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &offsets->elems[i];
        if (!each->err && each->offset >= 0)
            note_commits(member, each->topic, each->partition,
                         (struct commits){ each->offset, each->offset });
    }
}

static void on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t event,
                         rd_kafka_topic_partition_list_t *partitions, void *opaque)
{
    struct kafka_member *member = CONTAINER_OF(opaque, struct kafka_member, client);
    if (member->changing) {
        /* The group sends no second change before the first is answered, short of closing. */
        log_debug("Kafka: a rebalance overtook another");
        return;
    }
    member->changing = rd_kafka_topic_partition_list_copy(partitions);
    for (int32_t i = 0; i < member->carrier_count; i++)
        if (rd_kafka_topic_partition_list_find(partitions, member->first_topic,
                                               member->carriers[i]) &&
            !rd_kafka_topic_partition_list_find(partitions, member->companion, i))
            rd_kafka_topic_partition_list_add(member->changing, member->companion, i);
    struct kafka_change *change = &member->change;
    change->kind = rd_kafka_assignment_lost(handle) ? CHANGE_LOSE : CHANGE_REVOKE;
    if (event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
        change->kind = CHANGE_ASSIGN;
    member->has_been_assigned |= change->kind == CHANGE_ASSIGN;
    change->count = (size_t)member->changing->cnt;
    change->partitions = memory_zeroed(change->count + 1, sizeof *change->partitions);
    for (size_t i = 0; i < change->count; i++) {
        const rd_kafka_topic_partition_t *each = &member->changing->elems[i];
        change->partitions[i] = (struct kafka_partition){ each->topic, each->partition, -1, -1 };
    }
    if (member->closing)
        kafka_member_settle(member);
}

/* Not in the member, as librdkafka's threads may outlive that. A process has only one. */
static atomic_uint interruptions;
/* A commit that is sent meanwhile names the old generation, which loses every partition. */
static atomic_bool is_joining;
/* Each broker has a thread of its own, with one fetch under way at most. */
static _Thread_local int64_t fetch_sent_ms;
static _Thread_local int64_t stall_ended_ms;
static _Thread_local int64_t stalls;

static bool is_new_stall(void)
{
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms - fetch_sent_ms < STALL_MS)
        return false;
    stalls = fetch_sent_ms - stall_ended_ms >= STALL_QUIET_MS ? 1 : stalls + 1;
    stall_ended_ms = now_ms;
    return stalls <= STALLS_THAT_COUNT;
}

static rd_kafka_resp_err_t on_request(rd_kafka_t *handle, int fd, const char *broker,
                                      int32_t broker_id, int16_t api_key, int16_t api_version,
                                      int32_t id, size_t size, void *opaque)
{
    (void)handle, (void)fd, (void)broker, (void)broker_id, (void)api_version, (void)id, (void)size;
    (void)opaque;
    if (api_key == FETCH_API_KEY)
        fetch_sent_ms = clock_monotonic_ms();
    if (api_key == JOIN_GROUP_API_KEY)
        is_joining = true;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_response(rd_kafka_t *handle, int fd, const char *broker,
                                       int32_t broker_id, int16_t api_key, int16_t api_version,
                                       int32_t id, size_t size, int64_t round_trip_us,
                                       rd_kafka_resp_err_t code, void *opaque)
{
    (void)handle, (void)fd, (void)broker, (void)broker_id, (void)api_version, (void)id, (void)size;
    (void)round_trip_us, (void)opaque; /* Old librdkafka does not set the round trip. */
    if (api_key == FETCH_API_KEY && (code || is_new_stall()))
        interruptions++;
    if (api_key == SYNC_GROUP_API_KEY)
        is_joining = false;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t watch_fetches(rd_kafka_t *handle, const rd_kafka_conf_t *conf,
                                         void *opaque,
                                         char *cause, /* NOLINT(readability-non-const-parameter) */
                                         size_t cause_size)
{
    (void)conf, (void)cause, (void)cause_size;
    rd_kafka_interceptor_add_on_request_sent(handle, "runfleet", on_request, opaque);
    return rd_kafka_interceptor_add_on_response_received(handle, "runfleet", on_response, opaque);
}

/* A connection may also break between two fetches. The cause has been logged already. */
static void on_error(rd_kafka_t *handle, int code, const char *reason, void *opaque)
{
    (void)handle, (void)code, (void)reason, (void)opaque;
    interruptions++;
}

static void member_free(struct kafka_member *member)
{
    if (!member)
        return;
    if (member->queue) {
        rd_kafka_queue_io_event_enable(member->queue, -1, NULL, 0);
        rd_kafka_queue_destroy(member->queue);
    }
    /* An older librdkafka aborts if it is destroyed before its first assignment (its issue 4312).
     */
    if (member->queue && !member->has_been_assigned && rd_kafka_version() < FIRST_SOUND_DESTROY)
        client_abandon(&member->client);
    client_done(&member->client);
    map_clear(&member->commits, free);
    free(member->group);
    free(member->first_topic);
    free(member->companion);
    free(member);
}
DEFINE_AUTO(struct kafka_member *, member_free)

static int subscribe(struct kafka_member *member, const struct strings *topics, struct error *err)
{
    AUTO_PARTITIONS *subscription = rd_kafka_topic_partition_list_new((int)topics->count);
    for (size_t i = 0; i < topics->count; i++)
        rd_kafka_topic_partition_list_add(subscription, topics->items[i], RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(member->client.handle, subscription);
    return code ? client_fail(&member->client, code, "join the consumer group", err) : 0;
}

int kafka_member_open(const struct kafka_options *options, const char *group,
                      const struct strings *topics, struct kafka_member **ret_member,
                      struct error *err)
{
    AUTO_FREE char *group_property = string_format("group.id=%s", group);
    /* Before librdkafka 2.10, a commit by hand during a cooperative rebalance can lose every
     * partition. The commit timer knows when to keep still, so offsets are only stored. */
    const char *const fixed[] = {
        group_property,
        "enable.auto.commit=true",
        "enable.auto.offset.store=false",
        "auto.offset.reset=earliest",
        NULL,
    };
    AUTO_FREE char *queue_property =
        string_format("queued.max.messages.kbytes=%zu", MEMBER_QUEUE_BYTES / KIB);
    AUTO_FREE char *backoff_property =
        string_format("fetch.error.backoff.ms=%d", MEMBER_BACKOFF_MS);
    const char *const defaults[] = {
        queue_property,
        backoff_property,
        "partition.assignment.strategy=cooperative-sticky",
        "auto.commit.interval.ms=500", /* Each tick costs an idle worker, with nothing to commit. */
        "heartbeat.interval.ms=1000",
        "fetch.wait.max.ms=100", /* Also how long a resumed partition may stay silent. */
        "max.partition.fetch.bytes=65536",
        /* Decoded, a fetch of small records takes several times its size, and most of a large one
         * would be dropped as partitions pause. A larger batch still comes, alone. */
        "fetch.max.bytes=262144",
        NULL,
    };
    AUTO(member_free) struct kafka_member *member = NEW(struct kafka_member);
    member->group = string_copy(group);
    member->first_topic = string_copy(topics->items[0]);
    rd_kafka_conf_t *conf = NULL;
    if (client_configure(&member->client, options, defaults, fixed, &conf, err) < 0)
        return -1;
    /* Only the end shows the transaction markers after the last record. This overrules a file of
     * properties that other programs share. */
    rd_kafka_conf_set(conf, "enable.partition.eof", "true", NULL, 0);
    rd_kafka_conf_interceptor_add_on_new(conf, "runfleet", watch_fetches, NULL);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    rd_kafka_conf_set_offset_commit_cb(conf, on_commit);
    if (client_start(&member->client, RD_KAFKA_CONSUMER, conf, err) < 0 ||
        client_connect(&member->client, topics, NULL, err) < 0)
        return -1;

    rd_kafka_t *handle = member->client.handle;
    rd_kafka_poll_set_consumer(handle);
    member->queue = rd_kafka_queue_get_consumer(handle);
    client_watch(&member->client, member->queue);

    if (subscribe(member, topics, err) < 0)
        return -1;
    *ret_member = TAKE(member);
    return 0;
}

int kafka_member_add_companion(struct kafka_member *member, const char *topic,
                               const int32_t *carriers, int32_t count, struct error *err)
{
    int32_t found;
    if (client_count_partitions(&member->client, topic, &found, err) < 0)
        return -1;
    if (found < count)
        return error_set(err, ERR_SYSTEM, "%s has too few partitions; raise their number to %d",
                         topic, count);
    member->companion = string_copy(topic);
    member->carriers = carriers;
    member->carrier_count = count;
    return 0;
}

bool kafka_member_close(struct kafka_member *member, int timeout_ms)
{
    rd_kafka_t *handle = member->client.handle;
    int64_t deadline = clock_monotonic_ms() + timeout_ms;
    member->closing = true;
    if (member->changing)
        kafka_member_settle(member);

    rd_kafka_error_t *refusal = rd_kafka_consumer_close_queue(handle, member->queue);
    if (refusal) {
        rd_kafka_error_destroy(refusal);
        return false;
    }
    while (!rd_kafka_consumer_closed(handle) && clock_monotonic_ms() < deadline)
        client_drop_message(rd_kafka_consumer_poll(handle, 10));
    if (!rd_kafka_consumer_closed(handle))
        return false;
    member_free(member);
    return true;
}

int kafka_member_fd(const struct kafka_member *member)
{
    return member->client.wake_fd;
}

void kafka_member_clear_fd(struct kafka_member *member)
{
    client_clear_wake(&member->client);
}

/* A missing ACL ends a worker that has nothing to lose. One that may have runs goes on with what it
 * is still allowed, and librdkafka keeps asking for the rest. */
static int take_complaint(struct kafka_member *member, const rd_kafka_message_t *message,
                          struct error *err)
{
    if (message->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        client_deny(&member->client, "Read", "group", member->group, err);
    } else if (client_is_denial(message->err) && message->rkt) {
        client_deny(&member->client, "Read", "topic", rd_kafka_topic_name(message->rkt), err);
    } else {
        log_warning("Kafka: %s", rd_kafka_message_errstr(message));
        return 0;
    }
    if (!member->outlives_denials)
        return -1;
    log_error("%s", err->message);
    return 0;
}

int kafka_member_poll(struct kafka_member *member, struct kafka_record **ret_record,
                      bool *ret_is_end, struct error *err)
{
    *ret_record = NULL;
    for (;;) {
        AUTO_MESSAGE *message = rd_kafka_consumer_poll(member->client.handle, 0);
        if (!message)
            return client_check_alive(&member->client, err);
        *ret_is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
        if (*ret_is_end) {
            *ret_record = kafka_record_copy(&(struct kafka_record){
                rd_kafka_topic_name(message->rkt), message->partition, .offset = message->offset });
            return 0;
        }
        if (!message->err) {
            member->outlives_denials = true;
            *ret_record = client_copy_message(message);
            return 0;
        }
        if (take_complaint(member, message, err) < 0)
            return -1;
    }
}

bool kafka_member_was_interrupted(struct kafka_member *member)
{
    unsigned seen = member->interruptions_seen;
    member->interruptions_seen = interruptions;
    return member->interruptions_seen != seen;
}

int kafka_member_subscribe(struct kafka_member *member, const struct strings *topics,
                           struct error *err)
{
    member->outlives_denials = true;
    return subscribe(member, topics, err);
}

void kafka_member_unsubscribe(struct kafka_member *member)
{
    rd_kafka_unsubscribe(member->client.handle);
}

struct kafka_change *kafka_member_change(struct kafka_member *member)
{
    return member->changing ? &member->change : NULL;
}

int kafka_member_locate(struct kafka_member *member, struct error *err)
{
    if (member->change.count == 0)
        return 0;
    AUTO_PARTITIONS *committed = rd_kafka_topic_partition_list_copy(member->changing);
    rd_kafka_resp_err_t code =
        rd_kafka_committed(member->client.handle, committed, KAFKA_PATIENCE_MS);
    for (size_t i = 0; !code && i < member->change.count; i++) {
        struct kafka_partition *each = &member->change.partitions[i];
        const rd_kafka_topic_partition_t *found =
            rd_kafka_topic_partition_list_find(committed, each->topic, each->partition);
        code = found->err;
        each->offset = each->committed = found->offset < 0 ? -1 : found->offset;
    }
    return code ? client_fail(&member->client, code, "fetch the group's offsets", err) : 0;
}

static int64_t start_of(const struct kafka_partition *partition)
{
    return partition->offset < 0 ? RD_KAFKA_OFFSET_BEGINNING : partition->offset;
}

void kafka_member_settle(struct kafka_member *member)
{
    rd_kafka_t *handle = member->client.handle;
    AUTO_PARTITIONS *partitions = TAKE(member->changing);
    AUTO_FREE struct kafka_partition *located = TAKE(member->change.partitions);
    bool assigns = member->change.kind == CHANGE_ASSIGN;
    for (int i = 0; assigns && i < partitions->cnt; i++) {
        struct commits commits = commits_of(member, located[i].topic, located[i].partition);
        commits.of_group = located[i].committed;
        note_commits(member, located[i].topic, located[i].partition, commits);
        partitions->elems[i].offset = start_of(&located[i]);
    }

    if (!text_equal(rd_kafka_rebalance_protocol(handle), "COOPERATIVE")) {
        rd_kafka_assign(handle, assigns ? partitions : NULL);
        return;
    }
    rd_kafka_error_t *refusal = assigns ? rd_kafka_incremental_assign(handle, partitions)
                                        : rd_kafka_incremental_unassign(handle, partitions);
    if (refusal) {
        log_warning("Kafka: a rebalance failed: %s", rd_kafka_error_string(refusal));
        rd_kafka_error_destroy(refusal);
    }
}

static rd_kafka_topic_partition_list_t *list_of(const struct kafka_partition *partitions,
                                                size_t count)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (const struct kafka_partition *each = partitions; each < partitions + count; each++)
        rd_kafka_topic_partition_list_add(list, each->topic, each->partition)->offset =
            start_of(each);
    return list;
}

void kafka_member_store(struct kafka_member *member, const char *topic, int32_t partition,
                        int64_t offset)
{
    AUTO_PARTITIONS *list = list_of(&(struct kafka_partition){ topic, partition, offset, -1 }, 1);
    rd_kafka_offsets_store(member->client.handle, list);
}

void kafka_member_commit(struct kafka_member *member, const char *topic, int32_t partition,
                         int64_t offset)
{
    AUTO_PARTITIONS *list = list_of(&(struct kafka_partition){ topic, partition, offset, -1 }, 1);
    if (!is_joining)
        rd_kafka_commit(member->client.handle, list, true);
}

void kafka_member_pause(struct kafka_member *member, const struct kafka_partition *partitions,
                        size_t count)
{
    AUTO_PARTITIONS *list = list_of(partitions, count);
    rd_kafka_pause_partitions(member->client.handle, list);
}

void kafka_member_resume(struct kafka_member *member, const struct kafka_partition *partitions,
                         size_t count)
{
    AUTO_PARTITIONS *list = list_of(partitions, count);
    rd_kafka_resume_partitions(member->client.handle, list);
}

void kafka_member_seek(struct kafka_member *member, const struct kafka_partition *partitions,
                       size_t count)
{
    AUTO_PARTITIONS *list = list_of(partitions, count);
    rd_kafka_error_destroy(rd_kafka_seek_partitions(member->client.handle, list, 0));
}

int64_t kafka_member_committed(const struct kafka_member *member, const char *topic,
                               int32_t partition)
{
    return commits_of(member, topic, partition).of_group;
}

bool kafka_member_timer_skips(const struct kafka_member *member, const char *topic,
                              int32_t partition, int64_t offset)
{
    return offset <= commits_of(member, topic, partition).own;
}

struct kafka_range kafka_member_range(struct kafka_member *member, const char *topic,
                                      int32_t partition)
{
    int64_t low = -1;
    int64_t high = -1;
    rd_kafka_get_watermark_offsets(member->client.handle, topic, partition, &low, &high);
    return (struct kafka_range){ low < 0 ? -1 : low, high < 0 ? -1 : high };
}
