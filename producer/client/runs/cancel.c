#include "producer/client/runs/cancel.h"

#include <stdlib.h>

#include "producer/client/runs/status.h"
#include "shared/record/control.h"

int canceller_open(const struct fleet *fleet, const struct kafka_options *kafka, bool is_audited,
                   struct canceller *canceller, struct error *err)
{
    canceller->topic = fleet_topic(fleet, TOPIC_CONTROL);
    AUTO_STRINGS struct strings topics = { 0 };
    strings_add(&topics, canceller->topic.text);
    if (is_audited && audit_writer_open(fleet, kafka, &canceller->audit, err) < 0)
        return -1;
    return kafka_writer_open(kafka, &topics, &canceller->writer, err);
}

void canceller_done(struct canceller *canceller)
{
    kafka_writer_free(TAKE(canceller->writer));
    audit_writer_done(&canceller->audit);
}

/* The worker's `finished` record says the same, but only of a run that the cancellation reaches. */
static int audit_cancels(struct audit_writer *audit, const struct json *cancels, struct error *err)
{
    AUTO_JSON struct json *events = json_new_array();
    JSON_FOR_EACH(cancel, cancels) {
        struct json *event =
            json_append(events, audit_operator_event(audit->fleet, "cancel_requested"));
        json_put_copies(event, cancel, "run_id", "tenant", NULL);
        if (json_get(cancel, "topic"))
            json_put_copies(event, cancel, "topic", NULL);
        json_put_string(event, "justification", json_get_string(cancel, "reason"));
    }
    return audit_writer_record_all(audit, events, err);
}

int canceller_send(struct canceller *canceller, const struct json *cancels, struct error *err)
{
    if (canceller->audit.writer && audit_cancels(&canceller->audit, cancels, err) < 0)
        return -1;
    struct kafka_record *records[CANCELS_PER_BATCH];
    struct delivery deliveries[CANCELS_PER_BATCH];
    size_t count = 0;
    JSON_FOR_EACH(cancel, cancels) {
        AUTO_FREE char *text = json_print(cancel, JSON_COMPACT);
        records[count++] = kafka_record_copy(&(struct kafka_record){
            canceller->topic.text, .key = slice_of(json_get_string(cancel, "run_id")),
            .value = slice_of(text) });
    }
    int status = kafka_writer_send_all(canceller->writer, records, count, deliveries, err);
    while (count > 0)
        free(records[--count]);
    return status;
}

static int cancel_batch(const struct fleet *fleet, struct canceller *canceller,
                        const struct strings *run_ids, size_t first,
                        const struct cancel_options *options, struct error *err)
{
    AUTO_JSON struct json *cancels = json_new_array();
    for (size_t i = first; i < run_ids->count && i < first + CANCELS_PER_BATCH; i++) {
        struct json *cancel = json_append(
            cancels, control_new(CONTROL_CANCEL, run_ids->items[i], fleet->operator_name));
        json_put_string(cancel, "tenant", options->tenant);
        json_put_string(cancel, "reason", options->reason);
    }
    if (canceller_send(canceller, cancels, err) < 0)
        return -1;
    JSON_FOR_EACH(cancel, cancels) {
        AUTO_JSON struct json *row = json_put_copies(json_new_object(), cancel, "run_id", NULL);
        json_put_string(row, "cancel_asked_at", json_get_string(cancel, "time"));
        if (options->on_sent)
            options->on_sent(row, options->context);
    }
    return 0;
}

int cancel_runs(const struct fleet *fleet, const struct strings *run_ids,
                const struct cancel_options *options, struct error *err)
{
    for (size_t i = 0; i < run_ids->count; i++)
        if (status_check_run_id(run_ids->items[i], err) < 0)
            return -1;

    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    DONE(canceller_done) struct canceller canceller = { 0 };
    if (audit_check_reason(options->reason, false, err) < 0 ||
        fleet->read_kafka_options(fleet, &kafka, err) < 0 ||
        canceller_open(fleet, &kafka, fleet->has_audit_key, &canceller, err) < 0)
        return -1;
    if (!fleet->has_audit_key)
        fleet_notice(fleet, NOTICE_INFO,
                     "without --audit-key, a cancellation is audited only once it reaches its run");
    int status = 0;
    for (size_t first = 0; status == 0 && first < run_ids->count; first += CANCELS_PER_BATCH)
        status = cancel_batch(fleet, &canceller, run_ids, first, options, err);
    return audit_writer_end(&canceller.audit, status);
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
