/* A producer. One batch is under way at a time: it departs, arrives, and is reported. A batch that
 * has departed arrives even if its sender dies. */
#include <stdlib.h>

#include "shared/base/text.h"
#include "shared/kafka/rotation.h"
#include "shared/kafka/writer.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/faults.h"
#include "tests/sim/kafka.h"
#include "tests/sim/kernel.h"
#include "tests/sim/trace.h"

#define MESSAGE_TIMEOUT_US (15 * SECONDS)

struct message {
    struct link link;
    struct kafka_record *record;
    struct delivery *delivery;
    struct sighting *sighting;
    int64_t sent_us;
    struct delivery verdict; /* What `delivery` is to say. */
};

struct kafka_writer {
    struct process *process;
    struct descriptor *descriptor;
    struct list waiting, batch, reports;
    bool is_busy; /* An event will move the messages on. */
};

struct spell {
    int percent;
    int64_t until_us;
};

static struct spell delays, failures;

void writers_delay(int percent, int64_t until_us)
{
    delays = (struct spell){ percent, until_us };
}

void writers_fail(int percent, int64_t until_us)
{
    failures = (struct spell){ percent, until_us };
}

static bool strikes(const struct spell *spell)
{
    return now_us() < spell->until_us && chance_percent(spell->percent);
}

static void depart(void *subject);

static void report_batch(void *subject)
{
    struct kafka_writer *writer = subject;
    while (writer->batch.first)
        list_append(&writer->reports, writer->batch.first);
    descriptor_set_readable(writer->descriptor);
    faults_notice(MOMENT_REPORT_COMES, writer->process);
    depart(writer);
}

static void write_message(struct message *message)
{
    const struct kafka_record *written = cluster_append(message->record);
    message->verdict = (struct delivery){ .outcome = DELIVERY_ACKNOWLEDGED,
                                          .maybe_written = true,
                                          .cause = "Success",
                                          .partition = written->partition,
                                          .offset = written->offset };
    check_written(message->sighting);
}

static void time_out(struct message *message, bool maybe_written)
{
    message->verdict = (struct delivery){ .outcome = DELIVERY_FAILED,
                                          .maybe_written = maybe_written,
                                          .cause = "Message timed out" };
}

/* The first messages are written, and of those the first are acknowledged. */
static void fail_batch(struct kafka_writer *writer)
{
    int written = chance_index((int)writer->batch.count + 1);
    int acknowledged = written > 0 && chance_percent(30) ? chance_index(written) : 0;
    tally(TALLY_KAFKA_LOST);
    trace_headline(
        writer->process->name, "FAULT: of %zu records to %s, %d are written and %d acknowledged",
        writer->batch.count, LIST_FIRST(&writer->batch, struct message, link)->record->topic,
        written, acknowledged);
    process_suffer(writer->process, MISHAP_KAFKA_AWAY, now_us() + 2 * SECONDS);
    LIST_FOR_EACH(message, &writer->batch, struct message, link) {
        bool is_written = written-- > 0;
        if (is_written)
            write_message(message);
        if (acknowledged-- > 0)
            continue;
        time_out(message, true);
        if (is_written)
            check_written_unknowingly(message->sighting);
    }
}

/* A broker refuses a batch whole, for one record in it. */
static bool refuse_batch(struct kafka_writer *writer)
{
    bool is_refused = false;
    LIST_FOR_EACH(message, &writer->batch, struct message, link)
        is_refused |= sighting_is_unwelcome(message->sighting);
    LIST_FOR_EACH(message, &writer->batch, struct message, link)
        message->verdict =
            (struct delivery){ .outcome = DELIVERY_REFUSED, .cause = "Invalid timestamp" };
    return is_refused;
}

static void arrive(void *subject)
{
    struct kafka_writer *writer = subject;
    if (refuse_batch(writer)) {
        trace_detail("kafka", "refuses a batch of %s", writer->process->name);
    } else if (strikes(&failures)) {
        fail_batch(writer);
    } else {
        LIST_FOR_EACH(message, &writer->batch, struct message, link)
            write_message(message);
    }
    timeline_after(cluster_latency_us(), report_batch, writer);
}

/* The delay falls on the way there or on the way back, or on both. */
static void arrive_late(void *subject)
{
    struct kafka_writer *writer = subject;
    int64_t delay_us = chance_scaled(10 * MILLISECONDS, 4 * SECONDS);
    process_suffer(writer->process, MISHAP_KAFKA_AWAY, now_us() + delay_us);
    if (!refuse_batch(writer)) {
        LIST_FOR_EACH(message, &writer->batch, struct message, link)
            write_message(message);
    }
    timeline_after(delay_us, report_batch, writer);
}

static void expire_waiting(struct kafka_writer *writer)
{
    LIST_FOR_EACH(message, &writer->waiting, struct message, link) {
        if (!process_is_running(writer->process) ||
            now_us() < message->sent_us + MESSAGE_TIMEOUT_US)
            return;
        time_out(message, false);
        list_append(&writer->reports, &message->link);
        descriptor_set_readable(writer->descriptor);
    }
}

static void depart(void *subject)
{
    struct kafka_writer *writer = subject;
    const struct message *first = LIST_FIRST(&writer->waiting, struct message, link);
    writer->is_busy = first && !writer->process->has_ended && !writer->descriptor->is_closed;
    if (!writer->is_busy)
        return;
    if (!cluster_is_reachable(writer->process) ||
        now_us() < cluster_topic(first->record->topic)->stalled_until_us) {
        expire_waiting(writer);
        timeline_after(RETRY_US, depart, writer);
        return;
    }

    const char *topic = first->record->topic;
    LIST_FOR_EACH(message, &writer->waiting, struct message, link)
        if (text_equal(message->record->topic, topic))
            list_append(&writer->batch, &message->link);
    if (!strikes(&delays)) {
        timeline_after(cluster_latency_us(), arrive, writer);
        return;
    }
    int64_t delay_us = chance_scaled(MILLISECONDS, 4 * SECONDS);
    tally(TALLY_KAFKA_LATE);
    trace_headline(writer->process->name, "FAULT: %zu records to %s are late", writer->batch.count,
                   topic);
    process_suffer(writer->process, MISHAP_KAFKA_AWAY, now_us() + delay_us);
    timeline_after(delay_us, arrive_late, writer);
}

int kafka_writer_start(const struct kafka_options *options, const struct strings *topics,
                       struct kafka_writer **ret_writer, struct error *err)
{
    (void)options, (void)topics, (void)err;
    *ret_writer = NEW(struct kafka_writer);
    (*ret_writer)->process = current_process();
    (*ret_writer)->descriptor = descriptor_new(NULL);
    return 0;
}

int kafka_writer_open(const struct kafka_options *options, const struct strings *topics,
                      struct kafka_writer **ret_writer, struct error *err)
{
    return cluster_round_trip(options, err) < 0
               ? -1
               : kafka_writer_start(options, topics, ret_writer, err);
}

/* The cluster has no credentials. */
int kafka_login_try(const struct kafka_options *options, const struct strings *topics,
                    struct kafka_login **ret_login, struct error *err)
{
    (void)topics;
    *ret_login = NULL;
    return cluster_round_trip(options, err);
}

void kafka_rotate(const struct kafka_login *login)
{
    (void)login;
}

void kafka_writer_free(struct kafka_writer *writer)
{
    if (writer)
        descriptor_close(writer->descriptor);
}

void kafka_writer_send(struct kafka_writer *writer, const struct kafka_record *record,
                       struct delivery *delivery)
{
    struct message *message = NEW(struct message);
    *message = (struct message){ .record = kafka_record_copy(record),
                                 .delivery = delivery,
                                 .sighting = check_sent(writer->process, record),
                                 .sent_us = now_us() };
    list_append(&writer->waiting, &message->link);
    if (!writer->is_busy)
        timeline_after(chance_between(20, MILLISECONDS), depart, writer);
    writer->is_busy = true;
}

int kafka_writer_fd(const struct kafka_writer *writer)
{
    return writer->descriptor->fd;
}

int kafka_writer_poll(struct kafka_writer *writer, int timeout_ms, struct error *err)
{
    (void)err;
    if (!writer->reports.first)
        thread_sleep(timeout_ms * MILLISECONDS);
    writer->descriptor->is_readable = false;
    for (struct message *message; (message = LIST_POP(&writer->reports, struct message, link));) {
        struct delivery *delivery = message->delivery;
        message->verdict.report = delivery->report;
        *delivery = message->verdict;
        check_reported(message->sighting, delivery->outcome == DELIVERY_ACKNOWLEDGED);
        free(message->record);
        free(message);
        delivery->report(delivery);
    }
    return 0;
}

bool kafka_writer_is_idle(const struct kafka_writer *writer)
{
    return !writer->waiting.first && !writer->batch.first && !writer->reports.first;
}

bool kafka_writer_is_spent(const struct kafka_writer *writer)
{
    (void)writer;
    return false;
}

void kafka_writer_wait_for_acls(struct kafka_writer *writer)
{
    (void)writer;
}

static void note_report(struct delivery *delivery)
{
    delivery->report = NULL;
}

int kafka_send_one(const struct kafka_options *options, const struct kafka_record *record,
                   struct error *err)
{
    AUTO(kafka_writer_free) struct kafka_writer *writer = NULL;
    if (kafka_writer_open(options, NULL, &writer, err) < 0)
        return -1;
    struct delivery delivery = { .report = note_report };
    kafka_writer_send(writer, record, &delivery);
    while (delivery.report)
        kafka_writer_poll(writer, 5, err);
    faults_notice(MOMENT_EPOCH_WRITTEN, writer->process);
    if (delivery.outcome != DELIVERY_ACKNOWLEDGED)
        return error_set(err, ERR_UNREACHABLE, "Kafka did not acknowledge a record");
    return 0;
}
