#include "producer/client/receipt/resolve.h"

#include "producer/client/audit/writer.h"
#include "producer/client/fleet/copy_spread.h"
#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/deferred.h"
#include "shared/record/parent.h"
#include "shared/store/receipt/resolution.h"

#define OUTPUT_BYTES_MAX (RECORD_BYTES_MAX / 2)

static int read_decision(const struct resolve_options *options, struct json **ret_output,
                         struct error *err)
{
    const char *outcome = options->outcome;
    const char *output = options->output;
    if (!outcome == !options->permits)
        return error_set(err, ERR_USAGE,
                         "give one of --outcome succeeded, --outcome failed and --permit");
    if (audit_check_reason(options->reason, true, err) < 0)
        return -1;
    if (!text_equal(outcome, "succeeded"))
        return output ? error_set(err, ERR_USAGE, "--output needs --outcome succeeded") : 0;

    struct slice text = slice_of(output ? output : "{}");
    if (json_parse_data(text, ret_output, err) < 0)
        return error_wrap(err, ERR_USAGE, "--output");
    if (json_type(*ret_output) != JSON_OBJECT || text.size > OUTPUT_BYTES_MAX)
        return error_set(err, ERR_USAGE, "--output must be a JSON object of at most %zu bytes",
                         OUTPUT_BYTES_MAX);
    return 0;
}

/* If the topic was made anew, another record may have the same offset, so the time is compared too.
 */
static int fetch_request(const struct kafka_options *kafka, const struct fleet *fleet,
                         const struct json *receipt, struct kafka_record **ret_record,
                         struct error *err)
{
    const char *topic = json_string(json_at(receipt, "/source/topic"));
    int64_t partition = json_integer(json_at(receipt, "/source/partition"), -1);
    int64_t offset = json_integer(json_at(receipt, "/source/offset"), -1);
    AUTO_FREE struct kafka_record *record = NULL;
    if (topic && kafka_read_one(kafka, topic, partition, offset, &record, err) < 0)
        return -1;
    if (!record ||
        !text_equal(clock_format(record->timestamp_ms).text, json_get_string(receipt, "sent_at")))
        return error_set(err, ERR_MALFORMED,
                         "the request is no longer on its topic; leave --resend out, and send it "
                         "again yourself");
    int32_t spread;
    if (copy_spread_find(fleet, kafka, &spread, err) < 0)
        return -1;
    AUTO_FREE char *origin = string_format("receipt:%s", json_get_string(receipt, "operation_key"));
    AUTO_FREE struct kafka_record *whole =
        deferred_copy(record, fleet_topic(fleet, TOPIC_DEFERRED).text,
                      json_get_string(receipt, "run_id"), origin);
    const struct parent parent = parent_from_json(receipt);
    *ret_record = parent_mark(whole, &parent);
    deferred_place(*ret_record, spread);
    return 0;
}

/* The record goes first, so that no change is missing from the trail. */
static int apply(const struct receipt_client *receipts, struct audit_writer *audit,
                 const struct resolution *resolution, const struct json *receipt, struct error *err)
{
    AUTO_JSON struct json *result = resolution_result(resolution, receipt);
    AUTO_JSON struct json *event = audit_operator_event(audit->fleet, "receipt_resolved");
    resolution_describe(resolution, receipt, event);
    if (audit_writer_record(audit, event, err) < 0)
        return -1;
    if (receipt_store_resolution(receipts, receipt, result, err) == 0)
        return 0;

    json_put_string(event, "event", "resolution_void");
    struct error later;
    if (err->code != ERR_UNREACHABLE && audit_writer_record(audit, event, &later) < 0)
        fleet_notice(audit->fleet, NOTICE_WARNING, "%s", later.message);
    return -1;
}

int receipt_resolve(const struct fleet *fleet, const struct resolve_options *options,
                    struct json **ret_receipt, struct error *err)
{
    DONE(receipt_client_done) struct receipt_client receipts = { 0 };
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    DONE(audit_writer_done) struct audit_writer audit = { 0 };
    AUTO_JSON struct json *output = NULL;
    AUTO_JSON struct json *receipt = NULL;
    AUTO_FREE struct kafka_record *request = NULL;
    if (read_decision(options, &output, err) < 0 ||
        fleet->read_kafka_options(fleet, &kafka, err) < 0 ||
        audit_writer_open(fleet, &kafka, &audit, err) < 0 ||
        receipt_find(fleet, &options->name, &receipts, &receipt, err) < 0 ||
        resolution_check(receipt, err) < 0 ||
        (output &&
         output_check(fleet, &options->contracts, &receipts, &kafka, receipt, output, err) < 0) ||
        (options->resends && fetch_request(&kafka, fleet, receipt, &request, err) < 0))
        return -1;

    const struct resolution resolution = { options->outcome, output, options->reason };
    if (audit_writer_end(&audit, apply(&receipts, &audit, &resolution, receipt, err)) < 0 ||
        receipt_read(&receipts, json_get_string(receipt, "operation_key"), ret_receipt, err) < 0)
        return -1;
    if (request && kafka_send_one(&kafka, request, err) < 0)
        return error_wrap(err, err->code, "the receipt is resolved, but its request is not resent");
    return 0;
}
