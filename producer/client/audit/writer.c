#include "producer/client/audit/writer.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/record/control.h"

int audit_check_reason(const char *reason, bool is_needed, struct error *err)
{
    if (is_needed && (!reason || text_is_blank(reason)))
        return error_set(err, ERR_USAGE, "say why with --reason TEXT; it goes on the audit trail");
    if (reason && strlen(reason) > REASON_BYTES_MAX)
        return error_set(err, ERR_USAGE, "--reason has %zu bytes and the limit is %d; shorten it",
                         strlen(reason), REASON_BYTES_MAX);
    return 0;
}

struct json *audit_operator_event(const struct fleet *fleet, const char *name)
{
    struct json *event = audit_event_new(name, clock_unix_ms());
    json_put_string(event, "operator", fleet->operator_name);
    return event;
}

int audit_writer_open(const struct fleet *fleet, const struct kafka_options *kafka,
                      struct audit_writer *audit, struct error *err)
{
    if (fleet->load_audit_key(fleet, &audit->key, err) < 0)
        return -1;
    audit->fleet = fleet;
    audit->topic = fleet_topic(fleet, TOPIC_AUDIT);
    audit->chain = chain_new();
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, audit->topic.text);
    return kafka_writer_open(kafka, &topics, &audit->writer, err);
}

void audit_writer_done(struct audit_writer *audit)
{
    kafka_writer_free(TAKE(audit->writer));
    key_free(TAKE(audit->key));
}

/* Owns `bytes`. The caller frees the record. */
static struct kafka_record *record_of(const struct audit_writer *audit, struct buffer bytes)
{
    struct kafka_record *record = kafka_record_copy(&(struct kafka_record){
        .topic = audit->topic.text,
        .partition = KAFKA_ANY_PARTITION,
        .key = slice_of(audit->chain.id.text),
        .value = buffer_slice(&bytes),
    });
    buffer_done(&bytes);
    return record;
}

static int send_events(struct audit_writer *audit, const struct json *events, struct error *err)
{
    size_t count = json_count(events);
    AUTO_FREE struct kafka_record **records = memory_zeroed(count, sizeof(struct kafka_record *));
    AUTO_FREE struct delivery *deliveries = memory_zeroed(count, sizeof *deliveries);
    struct kafka_record **next = records;
    JSON_FOR_EACH(event, events) {
        AUTO_FREE char *text = json_print(event, JSON_COMPACT);
        *next++ = record_of(audit, chain_add(&audit->chain, slice_of(text)));
    }
    int status = kafka_writer_send_all(audit->writer, records, count, deliveries, err);
    while (next > records)
        free(*--next);
    return status;
}

int audit_writer_record_all(struct audit_writer *audit, const struct json *events,
                            struct error *err)
{
    audit->may_end = false;
    if (send_events(audit, events, err) < 0)
        return -1;
    AUTO_FREE struct kafka_record *seal =
        record_of(audit, chain_seal(&audit->chain, audit->key, clock_unix_ms()));
    audit->may_end = kafka_writer_send_and_wait(audit->writer, seal, &(int64_t){ 0 }, err) == 0;
    return audit->may_end ? 0 : -1;
}

int audit_writer_record(struct audit_writer *audit, const struct json *event, struct error *err)
{
    AUTO_JSON struct json *events = json_new_array();
    json_append(events, json_copy(event));
    return audit_writer_record_all(audit, events, err);
}

int audit_writer_end(struct audit_writer *audit, int status)
{
    if (!audit->may_end)
        return status;
    AUTO_JSON struct json *event = audit_operator_event(audit->fleet, "command_ended");
    json_put_boolean(event, "succeeded", status == 0);
    struct error err;
    if (audit_writer_record(audit, event, &err) < 0)
        fleet_notice(audit->fleet, NOTICE_WARNING, "the command's audit chain lacks its end: %s",
                     err.message);
    return status;
}
