#include "producer/client/audit/writer.h"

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

/* Owns `bytes`. */
static int send(struct audit_writer *audit, struct buffer bytes, struct error *err)
{
    const struct kafka_record record = {
        .topic = audit->topic.text,
        .partition = KAFKA_ANY_PARTITION,
        .key = slice_of(audit->chain.id.text),
        .value = buffer_slice(&bytes),
    };
    int status = kafka_writer_send_and_wait(audit->writer, &record, &(int64_t){ 0 }, err);
    buffer_done(&bytes);
    return status;
}

int audit_writer_record(struct audit_writer *audit, const struct json *event, struct error *err)
{
    AUTO_FREE char *text = json_print(event, JSON_COMPACT);
    audit->may_end = send(audit, chain_add(&audit->chain, slice_of(text)), err) == 0 &&
                     send(audit, chain_seal(&audit->chain, audit->key, clock_unix_ms()), err) == 0;
    return audit->may_end ? 0 : -1;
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
