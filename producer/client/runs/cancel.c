#include "producer/client/runs/cancel.h"

#include "producer/client/audit/writer.h"
#include "producer/client/runs/status.h"
#include "shared/record/control.h"

/* The worker's `finished` record says the same, but only of a run that the cancellation reaches. */
static int audit_cancel(struct audit_writer *audit, const struct json *cancel, struct error *err)
{
    AUTO_JSON struct json *event = audit_operator_event(audit->fleet, "cancel_requested");
    json_put_string(event, "run_id", json_get_string(cancel, "run_id"));
    json_put_string(event, "tenant", json_get_string(cancel, "tenant"));
    json_put_string(event, "justification", json_get_string(cancel, "reason"));
    return audit_writer_record(audit, event, err);
}

int cancel_runs(const struct fleet *fleet, const struct strings *run_ids,
                const struct cancel_options *options, struct error *err)
{
    for (size_t i = 0; i < run_ids->count; i++)
        if (status_check_run_id(run_ids->items[i], err) < 0)
            return -1;

    struct topic_name topic = fleet_topic(fleet, TOPIC_CONTROL);
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, topic.text);
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    AUTO(kafka_writer_free) struct kafka_writer *writer = NULL;
    DONE(audit_writer_done) struct audit_writer audit = { 0 };
    if (audit_check_reason(options->reason, false, err) < 0 ||
        fleet->read_kafka_options(fleet, &kafka, err) < 0 ||
        (fleet->has_audit_key && audit_writer_open(fleet, &kafka, &audit, err) < 0) ||
        kafka_writer_open(&kafka, &topics, &writer, err) < 0)
        return -1;

    for (size_t i = 0; i < run_ids->count; i++) {
        AUTO_JSON struct json *cancel =
            control_new(CONTROL_CANCEL, run_ids->items[i], fleet->operator_name);
        json_put_string(cancel, "tenant", options->tenant);
        json_put_string(cancel, "reason", options->reason);
        AUTO_FREE char *text = json_print(cancel, JSON_COMPACT);
        const struct kafka_record record = {
            topic.text,
            .key = slice_of(run_ids->items[i]),
            .value = slice_of(text),
        };
        if ((fleet->has_audit_key && audit_cancel(&audit, cancel, err) < 0) ||
            kafka_writer_send_and_wait(writer, &record, &(int64_t){ 0 }, err) < 0)
            return -1;

        AUTO_JSON struct json *row = json_new_object();
        json_put_string(row, "run_id", run_ids->items[i]);
        json_put_string(row, "cancel_asked_at", json_get_string(cancel, "time"));
        if (options->on_sent)
            options->on_sent(row, options->context);
    }
    return audit_writer_end(&audit, 0);
}

int cancel_run_in_haste(const struct fleet *fleet, struct kafka_options *kafka, const char *run_id,
                        const char *tenant, const char *reason, struct error *err)
{
    struct topic_name topic = fleet_topic(fleet, TOPIC_CONTROL);
    AUTO_JSON struct json *cancel = control_new(CONTROL_CANCEL, run_id, fleet->operator_name);
    if (tenant)
        json_put_string(cancel, "tenant", tenant);
    json_put_string(cancel, "reason", reason);
    AUTO_FREE char *text = json_print(cancel, JSON_COMPACT);
    const struct kafka_record record = { topic.text, .key = slice_of(run_id),
                                         .value = slice_of(text) };
    kafka_options_set_impatient(kafka);
    return kafka_send_one(kafka, &record, err);
}
