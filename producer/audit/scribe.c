#include "producer/audit/scribe.h"

#include "producer/io/operator.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"

int scribe_open(const struct settings *settings, enum setting_id key_id,
                const struct kafka_options *kafka, struct scribe *scribe, struct error *err)
{
    if (settings_require(settings, key_id, err) < 0) {
        error_append(err, ". It seals this command's audit record");
        return -1;
    }
    scribe->topic = topic_name(settings_text(settings, SETTING_FLEET), TOPIC_AUDIT);
    scribe->chain = chain_new();
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, scribe->topic.text);
    if (key_load_private(settings_text(settings, key_id), &scribe->key, err) < 0)
        return -1;
    return kafka_writer_open(kafka, &topics, &scribe->writer, err);
}

void scribe_done(struct scribe *scribe)
{
    kafka_writer_free(TAKE(scribe->writer));
    key_free(TAKE(scribe->key));
}

struct json *scribe_event(const char *name)
{
    AUTO_FREE char *who = operator_name();
    struct json *event = audit_event_new(name, clock_unix_ms());
    json_put_string(event, "operator", who);
    return event;
}

/* Owns `bytes`. */
static int send(struct scribe *scribe, struct buffer bytes, struct error *err)
{
    const struct kafka_record record = {
        .topic = scribe->topic.text,
        .partition = KAFKA_ANY_PARTITION,
        .key = slice_of(scribe->chain.id.text),
        .value = buffer_slice(&bytes),
    };
    int status = kafka_writer_send_and_wait(scribe->writer, &record, &(int64_t){ 0 }, err);
    buffer_done(&bytes);
    return status;
}

int scribe_record(struct scribe *scribe, const struct json *event, struct error *err)
{
    AUTO_FREE char *text = json_print(event, JSON_COMPACT);
    scribe->may_end =
        send(scribe, chain_add(&scribe->chain, slice_of(text)), err) == 0 &&
        send(scribe, chain_seal(&scribe->chain, scribe->key, clock_unix_ms()), err) == 0;
    return scribe->may_end ? 0 : -1;
}

int scribe_end(struct scribe *scribe, int status)
{
    AUTO_JSON struct json *event = scribe_event("command_ended");
    json_put_boolean(event, "succeeded", status == 0);
    struct error err;
    if (scribe->may_end && scribe_record(scribe, event, &err) < 0)
        log_warning("the command's audit chain lacks its end: %s", err.message);
    return status;
}
