#include "producer/client/audit/writer.h"

#include "producer/io/operator.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"

int audit_writer_open(const struct settings *settings, enum setting_id key_id,
                      const struct kafka_options *kafka, struct audit_writer *audit,
                      struct error *err)
{
    if (settings_require(settings, key_id, err) < 0) {
        error_append(err, ". It seals this command's audit record");
        return -1;
    }
    audit->topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_AUDIT);
    audit->chain = chain_new();
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, audit->topic.text);
    if (key_load_private(settings_text(settings, key_id), &audit->key, err) < 0)
        return -1;
    return kafka_writer_open(kafka, &topics, &audit->writer, err);
}

void audit_writer_done(struct audit_writer *audit)
{
    kafka_writer_free(TAKE(audit->writer));
    key_free(TAKE(audit->key));
}

struct json *audit_writer_event(const char *name)
{
    AUTO_FREE char *who = operator_name();
    struct json *event = audit_event_new(name, clock_unix_ms());
    json_put_string(event, "operator", who);
    return event;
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
    AUTO_JSON struct json *event = audit_writer_event("command_ended");
    json_put_boolean(event, "succeeded", status == 0);
    struct error err;
    if (audit->may_end && audit_writer_record(audit, event, &err) < 0)
        log_warning("the command's audit chain lacks its end: %s", err.message);
    return status;
}
