#include "producer/client/runs/pause.h"

#include <stdlib.h>

#include "producer/client/audit/writer.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/inspector.h"
#include "shared/kafka/reader.h"

static int take_record(const struct kafka_record *record, void *pauses, struct error *err)
{
    (void)err;
    free(pauses_apply(pauses, record));
    return 0;
}

int pauses_read(const struct fleet *fleet, struct pauses *pauses, struct error *err)
{
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    if (fleet->read_kafka_options(fleet, &kafka, err) < 0)
        return -1;
    return kafka_read_all(&kafka, fleet_topic(fleet, TOPIC_PAUSES).text, take_record, pauses, err);
}

static bool is_fleets_own(const struct fleet *fleet, const char *topic)
{
    for (enum topic part = 0; part < TOPIC_COUNT; part++)
        if (text_equal(topic, fleet_topic(fleet, part).text))
            return true;
    return false;
}

static bool is_visible(const struct fleet *fleet, const struct kafka_options *kafka,
                       const char *topic)
{
    AUTO(kafka_inspector_free) struct kafka_inspector *inspector = NULL;
    struct topic_facts facts = { 0 };
    struct error ignored;
    bool is_found = kafka_inspector_open(kafka, fleet->name, &inspector, &ignored) == 0 &&
                    kafka_inspector_topic(inspector, topic, &facts, &ignored) == 0;
    strings_done(&facts.settings);
    return is_found;
}

/* A worker commits an offset as soon as it has a partition, even an empty one. */
static int check_served(const struct fleet *fleet, const struct kafka_options *kafka,
                        const struct pause_order *order, struct error *err)
{
    const char *topic = order->topic;
    if (policies_find(order->policies, topic))
        return 0;
    AUTO_JSON struct json *offsets = NULL;
    struct error cause = { 0 };
    if (!is_fleets_own(fleet, topic) &&
        kafka_committed_offsets(kafka, fleet->name, topic, &offsets, &cause) < 0 &&
        cause.code == ERR_UNREACHABLE) {
        *err = cause;
        return -1;
    }
    JSON_FOR_EACH(offset, offsets)
        if (json_integer(offset, -1) >= 0)
            return 0;
    error_record(err, ERR_USAGE, 0,
                 "%.100s is not known as a request topic of the fleet %.100s; check the name, or "
                 "give the --config that has its policy",
                 topic, fleet->name);
    if (cause.code != ERR_NONE && is_visible(fleet, kafka, topic))
        error_append(err, ". Looking it up has failed: %s", cause.message);
    else if (cause.code != ERR_NONE)
        error_append(err, ". Kafka has no such topic, or an ACL hides it");
    return -1;
}

static int publish(struct audit_writer *audit, const struct kafka_options *kafka,
                   const struct pause_order *order, const struct json *record, struct error *err)
{
    AUTO_JSON struct json *event =
        audit_operator_event(audit->fleet, order->is_paused ? "paused" : "resumed");
    json_put_string(event, "topic", order->topic);
    json_put_string(event, "justification", order->reason);
    if (audit_writer_record(audit, event, err) < 0)
        return -1;

    struct topic_name home = fleet_topic(audit->fleet, TOPIC_PAUSES);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    const struct kafka_record whole = { home.text, .key = slice_of(order->topic),
                                        .value = slice_of(text) };
    return audit_writer_end(audit, kafka_send_one(kafka, &whole, err));
}

int pause_send(const struct fleet *fleet, const struct pause_order *order, struct json **ret_record,
               struct error *err)
{
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    DONE(audit_writer_done) struct audit_writer audit = { 0 };
    DONE(pauses_done) struct pauses pauses = { 0 };
    if (topic_check_name(order->topic, "the topic", err) < 0 ||
        audit_check_reason(order->reason, false, err) < 0 ||
        fleet->read_kafka_options(fleet, &kafka, err) < 0 ||
        audit_writer_open(fleet, &kafka, &audit, err) < 0 || pauses_read(fleet, &pauses, err) < 0)
        return -1;

    /* A paused topic can be resumed even after it is deleted. */
    const struct json *in_force = pauses_find(&pauses, order->topic);
    if (!in_force && check_served(fleet, &kafka, order, err) < 0)
        return -1;
    if (order->is_paused == (in_force != NULL)) {
        fleet_notice(fleet, NOTICE_INFO, "%s is %s, so nothing changes", order->topic,
                     in_force ? "paused already" : "not paused");
        *ret_record = in_force ? json_copy(in_force) : NULL;
        return 0;
    }

    AUTO_JSON struct json *record = pause_record_new(
        order->topic, order->is_paused, fleet->operator_name, order->reason, clock_unix_ms());
    if (publish(&audit, &kafka, order, record, err) < 0)
        return -1;
    *ret_record = TAKE(record);
    return 0;
}
