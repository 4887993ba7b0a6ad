#include "shared/kafka/picker.h"

#include "shared/base/clock.h"
#include "shared/base/map.h"
#include "shared/kafka/client.h"

#define SILENCE_MS 3000
#define POLL_MS 100
/* Past either, starting again at the next offset costs less than reading on to it. */
#define SKIP_RECORDS 2048
#define SKIP_BYTES (2 * MIB)

struct kafka_picker {
    struct client client;
    struct map topics; /* Of librdkafka's handles, which keep what it knows of the leaders. */
};

/* One stretch of reading. */
struct pass {
    struct kafka_picker *picker;
    struct kafka_pick *pick;
    int64_t first_offset;
    size_t skipped_bytes;
    size_t *picked_bytes;
};

/* Small fetches, as librdkafka reads ahead of what is wanted. */
static const char *const defaults[] = {
    "fetch.wait.max.ms=5",    "fetch.error.backoff.ms=100",      "max.partition.fetch.bytes=65536",
    "fetch.max.bytes=262144", "queued.max.messages.kbytes=4096", NULL,
};

DEFINE_AUTO(struct kafka_picker *, kafka_picker_free)

int kafka_picker_open(const struct kafka_options *options, struct kafka_picker **ret_picker,
                      struct error *err)
{
    AUTO(kafka_picker_free) struct kafka_picker *picker = NEW(struct kafka_picker);
    if (client_start_reading(&picker->client, options, defaults, err) < 0)
        return -1;
    *ret_picker = TAKE(picker);
    return 0;
}

static void drop_topic(void *topic)
{
    rd_kafka_topic_destroy(topic);
}

void kafka_picker_free(struct kafka_picker *picker)
{
    if (!picker)
        return;
    map_clear(&picker->topics, drop_topic);
    client_done(&picker->client);
    free(picker);
}

static rd_kafka_topic_t *topic_named(struct kafka_picker *picker, const char *name)
{
    rd_kafka_topic_t *topic = map_get(&picker->topics, slice_of(name));
    if (!topic) {
        topic = memory_checked(rd_kafka_topic_new(picker->client.handle, name, NULL));
        map_put(&picker->topics, slice_of(name), topic);
    }
    return topic;
}

static bool is_over(const struct kafka_pick *pick, size_t picked_bytes)
{
    return pick->answered == pick->count || pick->is_past_end ||
           (picked_bytes > 0 && picked_bytes >= pick->byte_limit);
}

/* Takes a record, or the news that the log ends at an offset. Gives whether to read on. */
static bool take(struct pass *pass, const rd_kafka_message_t *message)
{
    struct kafka_pick *pick = pass->pick;
    while (pick->answered < pick->count && pick->offsets[pick->answered] < message->offset)
        pick->answered++;
    if (pick->answered == pick->count)
        return false;

    int64_t wanted = pick->offsets[pick->answered];
    /* librdkafka goes back to the start of a log that ends before the offset that it asks for. */
    if (message->err || message->offset < pass->first_offset) {
        pick->is_past_end = true;
    } else if (message->offset == wanted) {
        pick->records[pick->answered] = client_copy_message(message);
        *pass->picked_bytes += kafka_record_bytes(pick->records[pick->answered++]);
        pass->skipped_bytes = 0;
    } else {
        pass->skipped_bytes += message->len;
        return wanted - message->offset < SKIP_RECORDS && pass->skipped_bytes < SKIP_BYTES;
    }
    return !is_over(pick, *pass->picked_bytes);
}

static int read_on(struct pass *pass, rd_kafka_topic_t *topic, struct error *err)
{
    struct client *client = &pass->picker->client;
    for (int64_t heard_ms = clock_monotonic_ms(); clock_monotonic_ms() - heard_ms < SILENCE_MS;) {
        AUTO_MESSAGE *message = rd_kafka_consume(topic, pass->pick->partition, POLL_MS);
        if (!message || client_is_outage(message->err))
            continue;
        if (client_is_denial(message->err))
            return client_deny(client, "Read", "topic", pass->pick->topic, err);
        if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
            return client_fail(client, message->err, "fetch a record again", err);
        if (!take(pass, message))
            return 0;
        heard_ms = clock_monotonic_ms();
    }
    return client_fail(client, RD_KAFKA_RESP_ERR__TIMED_OUT, "fetch a record again", err);
}

int kafka_picker_fetch(struct kafka_picker *picker, struct kafka_pick *pick, struct error *err)
{
    rd_kafka_topic_t *topic = topic_named(picker, pick->topic);
    pick->records = memory_zeroed(pick->count + 1, sizeof(struct kafka_record *));
    int status = 0;
    for (size_t picked_bytes = 0; status == 0 && !is_over(pick, picked_bytes);) {
        struct pass pass = { picker, pick, pick->offsets[pick->answered],
                             .picked_bytes = &picked_bytes };
        if (rd_kafka_consume_start(topic, pick->partition, pass.first_offset) < 0)
            return client_fail(&picker->client, rd_kafka_last_error(), "read a partition", err);
        status = read_on(&pass, topic, err);
        rd_kafka_consume_stop(topic, pick->partition);
    }
    rd_kafka_poll(picker->client.handle, 0);
    return status;
}
