#include "shared/kafka/writer.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/kafka/client.h"

/* librdkafka raises the producer's epoch after each failure. Past 32,767 the epoch starts again at
 * 0, and brokers then refuse it as old (librdkafka's issue 3720). */
#define FAILURES_UNTIL_SPENT 1024

struct kafka_writer {
    struct client client;
    rd_kafka_queue_t *reports;
    struct map topics;   /* Handles made at the start spare each first record a second's wait. */
    struct list refused; /* Deliveries that librdkafka did not even take. */
    char *names;         /* Of the topics, for a message. */
    char *denied_topic;  /* The last to which a record was not let in. */
    bool has_written, waits_for_acls;
    size_t unreported;
    size_t failures; /* Polls that brought any, as the records of a batch fail together. */
    bool has_new_failure;
};

static const char denied[] =
    "its ACLs deny us Write on that topic; have it added for our principal";

/* A broker refuses a batch whole, so batches stay small enough to pass any sane limit, and a large
 * record travels alone. Whether that is too large is left to the broker. */
static const char *const defaults[] = {
    "partitioner=murmur2_random",
    "linger.ms=1",
    "batch.size=16384",
    "message.max.bytes=100000000",
    "queue.buffering.max.messages=10000000",
    NULL,
};
static const char *const fixed[] = {
    "enable.idempotence=true",
    "enable.gapless.guarantee=false", /* Or one refused record would end the producer. */
    "acks=all",
    "delivery.report.only.error=false",
    NULL,
};

/* What is not known to last counts as an outage, since waiting loses nothing. */
static enum delivery_outcome outcome_of(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_NO_ERROR:
        return DELIVERY_ACKNOWLEDGED;
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return DELIVERY_TOO_LARGE;
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_MSG: /* What brokers before 2.4 say instead. */
        return DELIVERY_INVALID;
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION: /* One of Kafka's internal topics. */
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
        return DELIVERY_REFUSED;
    default:
        return DELIVERY_FAILED;
    }
}

static void set_outcome(struct delivery *delivery, rd_kafka_resp_err_t code)
{
    delivery->cause = client_is_denial(code) ? denied : rd_kafka_err2str(code);
    delivery->outcome = outcome_of(code);
    delivery->is_shut_out = client_is_denial(code) || code == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC ||
                            code == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION ||
                            code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

static void on_report(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    (void)handle;
    struct kafka_writer *writer = CONTAINER_OF(opaque, struct kafka_writer, client);
    writer->has_written |= !message->err;
    writer->has_new_failure |= message->err != 0;
    writer->unreported--;
    if (client_is_denial(message->err)) {
        free(writer->denied_topic);
        writer->denied_topic = string_copy(rd_kafka_topic_name(message->rkt));
    }

    struct delivery *delivery = message->_private;
    set_outcome(delivery, message->err);
    delivery->maybe_written = rd_kafka_message_status(message) != RD_KAFKA_MSG_STATUS_NOT_PERSISTED;
    delivery->partition = message->partition;
    delivery->offset = message->offset;
    delivery->report(delivery);
}

static int start_client(struct kafka_writer *writer, const struct kafka_options *options,
                        struct error *err)
{
    rd_kafka_conf_t *conf = NULL;
    if (text_equal(strings_variable(&options->properties, "partitioner"), "random"))
        return error_set(err, ERR_USAGE,
                         "the Kafka property partitioner=random ignores keys, and so breaks their "
                         "order; use murmur2_random");
    if (client_configure(&writer->client, options, defaults, fixed, &conf, err) < 0)
        return -1;
    rd_kafka_conf_set_dr_msg_cb(conf, on_report);
    return client_start(&writer->client, RD_KAFKA_PRODUCER, conf, err);
}

static rd_kafka_topic_t *topic_named(struct kafka_writer *writer, const char *name)
{
    rd_kafka_topic_t *topic = map_get(&writer->topics, slice_of(name));
    if (!topic) {
        topic = memory_checked(rd_kafka_topic_new(writer->client.handle, name, NULL));
        map_put(&writer->topics, slice_of(name), topic);
    }
    return topic;
}

static void prepare_to_send(struct kafka_writer *writer, const struct strings *topics)
{
    for (size_t i = 0; i < topics->count; i++)
        topic_named(writer, topics->items[i]);
    writer->names = strings_join(topics, ", ");
    writer->reports = rd_kafka_queue_get_main(writer->client.handle);
    client_watch(&writer->client, writer->reports);
}

int kafka_writer_open(const struct kafka_options *options, const struct strings *topics,
                      struct kafka_writer **ret_writer, struct error *err)
{
    AUTO(kafka_writer_free) struct kafka_writer *writer = NEW(struct kafka_writer);
    if (start_client(writer, options, err) < 0 ||
        client_connect(&writer->client, topics, NULL, err) < 0)
        return -1;
    prepare_to_send(writer, topics);
    *ret_writer = TAKE(writer);
    return 0;
}

int kafka_writer_start(const struct kafka_options *options, const struct strings *topics,
                       struct kafka_writer **ret_writer, struct error *err)
{
    AUTO(kafka_writer_free) struct kafka_writer *writer = NEW(struct kafka_writer);
    if (start_client(writer, options, err) < 0)
        return -1;
    writer->client.connected = true;
    writer->has_written = true;
    prepare_to_send(writer, topics);
    *ret_writer = TAKE(writer);
    return 0;
}

static void destroy_topic(void *topic)
{
    rd_kafka_topic_destroy(topic);
}

void kafka_writer_free(struct kafka_writer *writer)
{
    if (!writer)
        return;
    writer->client.connected = false;
    if (writer->reports) {
        rd_kafka_queue_io_event_enable(writer->reports, -1, NULL, 0);
        rd_kafka_queue_destroy(writer->reports);
    }
    map_clear(&writer->topics, destroy_topic);
    client_done(&writer->client);
    free(writer->names);
    free(writer->denied_topic);
    free(writer);
}

static rd_kafka_headers_t *make_headers(const struct kafka_record *record)
{
    if (record->header_count == 0)
        return NULL;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(record->header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        const struct kafka_header *header = &record->headers[i];
        rd_kafka_header_add(headers, header->name, -1, header->value.data,
                            (ssize_t)header->value.size);
    }
    return headers;
}

void kafka_writer_send(struct kafka_writer *writer, const struct kafka_record *record,
                       struct delivery *delivery)
{
    writer->unreported++;
    rd_kafka_headers_t *headers = make_headers(record);
    const rd_kafka_vu_t fields[] = {
        { RD_KAFKA_VTYPE_RKT, .u.rkt = topic_named(writer, record->topic) },
        { RD_KAFKA_VTYPE_PARTITION, .u.i32 = record->partition },
        { RD_KAFKA_VTYPE_KEY, .u.mem = { (void *)record->key.data, record->key.size } },
        { RD_KAFKA_VTYPE_VALUE, .u.mem = { (void *)record->value.data, record->value.size } },
        { RD_KAFKA_VTYPE_MSGFLAGS, .u.i = RD_KAFKA_MSG_F_COPY },
        { RD_KAFKA_VTYPE_OPAQUE, .u.ptr = delivery },
        { RD_KAFKA_VTYPE_HEADERS, .u.headers = headers },
    };
    rd_kafka_error_t *refusal =
        rd_kafka_produceva(writer->client.handle, fields, ARRAY_LENGTH(fields) - !headers);
    if (!refusal)
        return;

    set_outcome(delivery, rd_kafka_error_code(refusal));
    delivery->maybe_written = false;
    rd_kafka_error_destroy(refusal);
    if (headers)
        rd_kafka_headers_destroy(headers);
    list_append(&writer->refused, &delivery->link);
    eventfd_write(writer->client.wake_fd, 1);
}

int kafka_writer_fd(const struct kafka_writer *writer)
{
    return writer->client.wake_fd;
}

/* Who may write to no topic at all is refused a producer id, which is fatal. */
static int check_allowed(const struct kafka_writer *writer, struct error *err)
{
    if (client_is_denial(rd_kafka_fatal_error(writer->client.handle, NULL, 0)))
        return client_deny(&writer->client, "Write", writer->topics.count > 1 ? "topics" : "topic",
                           writer->names, err);
    if (writer->denied_topic)
        return client_deny(&writer->client, "Write", "topic", writer->denied_topic, err);
    return 0;
}

int kafka_writer_poll(struct kafka_writer *writer, int timeout_ms, struct error *err)
{
    client_clear_wake(&writer->client);
    for (size_t count = writer->refused.count; count > 0; count--) {
        struct delivery *delivery = LIST_POP(&writer->refused, struct delivery, link);
        writer->unreported--;
        delivery->report(delivery);
        timeout_ms = 0;
    }
    while (rd_kafka_poll(writer->client.handle, timeout_ms) > 0)
        timeout_ms = 0;
    writer->failures += writer->has_new_failure;
    writer->has_new_failure = false;
    /* Later, runs may depend on this writer, so they wait for the ACL as they would for Kafka. */
    if (!writer->has_written && !writer->waits_for_acls && check_allowed(writer, err) < 0)
        return -1;
    return client_check_alive(&writer->client, err);
}

bool kafka_writer_is_idle(const struct kafka_writer *writer)
{
    return writer->unreported == 0;
}

bool kafka_writer_is_spent(const struct kafka_writer *writer)
{
    return writer->failures >= FAILURES_UNTIL_SPENT ||
           (writer->has_written && rd_kafka_fatal_error(writer->client.handle, NULL, 0));
}

void kafka_writer_wait_for_acls(struct kafka_writer *writer)
{
    writer->waits_for_acls = true;
}

int kafka_writer_explain(const struct kafka_writer *writer, const struct delivery *delivery,
                         struct error *err)
{
    if ((delivery->cause == denied || !writer->has_written) && check_allowed(writer, err) < 0)
        return -1;
    bool timed_out = delivery->cause == rd_kafka_err2str(RD_KAFKA_RESP_ERR__MSG_TIMED_OUT);
    return error_set(err, timed_out ? ERR_UNREACHABLE : ERR_SYSTEM,
                     "Kafka at %s did not acknowledge a record: %s", writer->client.brokers,
                     delivery->cause);
}

static void note_report(struct delivery *delivery)
{
    delivery->report = NULL;
}

/* Even a fatal error reports every record, so no delivery is ever left behind. */
static void await_report(struct kafka_writer *writer, const struct delivery *delivery)
{
    struct client_wait wait = client_wait_begin(&writer->client, "write a record");
    while (delivery->report) {
        kafka_writer_poll(writer, 100, &(struct error){ 0 });
        if (delivery->report) /* Only for its log line: message.timeout.ms ends this wait. */
            client_wait_goes_on(&wait, RD_KAFKA_RESP_ERR__TIMED_OUT);
    }
}

int kafka_writer_send_and_wait(struct kafka_writer *writer, const struct kafka_record *record,
                               int64_t *ret_offset, struct error *err)
{
    struct delivery delivery = { .report = note_report };
    kafka_writer_send(writer, record, &delivery);
    await_report(writer, &delivery);
    if (delivery.outcome != DELIVERY_ACKNOWLEDGED)
        return kafka_writer_explain(writer, &delivery, err);
    *ret_offset = delivery.offset;
    return 0;
}

int kafka_writer_send_all(struct kafka_writer *writer, struct kafka_record *const *records,
                          size_t count, struct delivery *deliveries, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        deliveries[i] = (struct delivery){ .report = note_report };
        kafka_writer_send(writer, records[i], &deliveries[i]);
    }
    int status = 0;
    for (size_t i = 0; i < count; i++) {
        await_report(writer, &deliveries[i]);
        if (status == 0 && deliveries[i].outcome != DELIVERY_ACKNOWLEDGED)
            status = kafka_writer_explain(writer, &deliveries[i], err);
    }
    return status;
}

int kafka_send_one(const struct kafka_options *options, const struct kafka_record *record,
                   struct error *err)
{
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, record->topic);
    AUTO(kafka_writer_free) struct kafka_writer *writer = NULL;
    if (kafka_writer_open(options, &topics, &writer, err) < 0)
        return -1;
    return kafka_writer_send_and_wait(writer, record, &(int64_t){ 0 }, err);
}
