/* The commands that look at receipts, and overrule them. */
#include "producer/client/audit/writer.h"
#include "producer/client/receipt/output_check.h"
#include "producer/client/receipt/receipt_client.h"
#include "producer/commands/commands.h"
#include "producer/io/operator.h"
#include "producer/options/route_flags.h"
#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/kafka/reader.h"
#include "shared/record/deferred.h"
#include "shared/record/request.h"
#include "shared/record/topics.h"
#include "shared/settings/output_table.h"
#include "shared/store/receipt/resolution.h"

#define OUTPUT_BYTES_MAX (RECORD_BYTES_MAX / 2)
#define NAMING_SETTINGS                                                                            \
    SETTING_RECEIPT_UNIT, SETTING_IDEMPOTENCY_KEY, SETTING_TENANT, ROUTE_SETTINGS
#define AUTO_DESK DONE(receipt_client_done) struct receipt_client

static const struct column columns[] = {
    { "OPERATION KEY", "/operation_key", 64 },
    { "STATE", "/state", 9 },
    { "STATUS", "/status", 9 },
    { "STARTS", "/starts", 6 },
    { "UNIT", "/unit_id /kind", 16 },
    { "RUN ID", "/run_id", 0 },
    { 0 },
};

struct selection {
    const char *state, *unit_id, *tenant; /* NULL for any. */
    struct table table;
};

static bool matches(const struct json *receipt, const char *key, const char *wanted)
{
    return !wanted || text_equal(wanted, json_get_string(receipt, key));
}

static void list_one(struct json *receipt, void *context)
{
    struct selection *selection = context;
    if (!matches(receipt, "state", selection->state) ||
        !matches(receipt, "unit_id", selection->unit_id) ||
        !matches(receipt, "tenant", selection->tenant))
        return;
    json_free(json_remove(receipt, "result"));
    table_print(&selection->table, receipt);
}

static int list(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    AUTO_DESK receipts = { 0 };
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        receipt_client_open(settings, &receipts, err) < 0)
        return -1;
    const char *unit = settings_text(settings, SETTING_RECEIPT_UNIT);
    AUTO_FREE char *unit_id = unit ? request_split_unit(unit, &(int64_t){ 0 }) : NULL;
    struct selection selection = { settings_text(settings, SETTING_RECEIPT_STATE), unit_id,
                                   route.only_tenant, table_new(settings, columns) };
    return receipt_read_all(&receipts, list_one, &selection, err);
}

static int name_operation(const struct settings *settings, const struct route *route,
                          const struct strings *operands, struct digest *ret_key, struct error *err)
{
    const char *key = settings_text(settings, SETTING_IDEMPOTENCY_KEY);
    if (operands->count == 1 && !key && digest_parse(operands->items[0], ret_key))
        return 0;
    if (operands->count == 1 || !key)
        return error_set(err, ERR_USAGE,
                         "name a receipt by its operation key of 64 hex digits, which `runfleet "
                         "status RUN_ID` shows, or else by --unit and --idempotency-key");
    const char *unit = settings_text(settings, SETTING_RECEIPT_UNIT);
    unit = unit ? unit : route_bound_unit(route);
    AUTO_FREE char *id = unit ? request_split_unit(unit, &(int64_t){ 0 }) : NULL;
    *ret_key = request_operation_key(route->tenant, id, key);
    return 0;
}

/* An operation key alone may be any tenant's. A variable or the --config file does not narrow it.
 */
static int check_tenant(const struct settings *settings, const struct route *route,
                        const struct json *receipt, struct error *err)
{
    const char *tenant = json_get_string(receipt, "tenant");
    bool is_narrowed =
        settings->by_flag[SETTING_TENANT] || (settings->by_flag[SETTING_TOPIC] && route->policy);
    if (!is_narrowed || !tenant || text_equal(tenant, route->tenant))
        return 0;
    return error_set(err, ERR_USAGE,
                     "the receipt belongs to the tenant %.100s, not to %.100s; check its operation "
                     "key, --tenant and --topic",
                     tenant, route->tenant);
}

static int find(const struct settings *settings, const struct strings *operands,
                struct receipt_client *receipts, struct json **ret_receipt, struct error *err)
{
    struct digest key;
    AUTO_ROUTE struct route route = { 0 };
    if (route_find(settings, ROUTE_TO_LOOK, &route, err) < 0 ||
        name_operation(settings, &route, operands, &key, err) < 0 ||
        receipt_client_open(settings, receipts, err) < 0 ||
        receipt_read(receipts, key.text, ret_receipt, err) < 0)
        return -1;
    if (*ret_receipt)
        return check_tenant(settings, &route, *ret_receipt, err);
    return error_set(err, ERR_MALFORMED,
                     "there is no receipt %s; `runfleet receipt list` shows those that there are",
                     key.text);
}

static int show(const struct settings *settings, const struct strings *operands, struct error *err)
{
    AUTO_DESK receipts = { 0 };
    AUTO_JSON struct json *receipt = NULL;
    if (find(settings, operands, &receipts, &receipt, err) < 0)
        return -1;
    table_print_alone(settings, receipt);
    return EXIT_OK;
}

static int read_decision(const struct settings *settings, struct json **ret_output,
                         struct error *err)
{
    const char *outcome = settings_text(settings, SETTING_OUTCOME);
    const char *output = settings_text(settings, SETTING_OUTPUT);
    if (!outcome == !settings_switch(settings, SETTING_PERMIT))
        return error_set(err, ERR_USAGE,
                         "give one of --outcome succeeded, --outcome failed and --permit");
    if (operator_check_reason(settings, true, err) < 0)
        return -1;
    if (!text_equal(outcome, "succeeded"))
        return output ? error_set(err, ERR_USAGE, "--output needs --outcome succeeded") : 0;

    struct slice text = slice_of(output ? output : "{}");
    if (json_parse(text, ret_output, err) < 0)
        return error_wrap(err, ERR_USAGE, "--output");
    if (json_type(*ret_output) != JSON_OBJECT || text.size > OUTPUT_BYTES_MAX)
        return error_set(err, ERR_USAGE, "--output must be a JSON object of at most %zu bytes",
                         OUTPUT_BYTES_MAX);
    return 0;
}

/* The time tells the request from one that has its offset on a topic that was made anew. */
static int fetch_request(const struct kafka_options *kafka, const char *fleet,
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
    AUTO_FREE char *origin = string_format("receipt:%s", json_get_string(receipt, "operation_key"));
    *ret_record = deferred_copy(record, topic_name(fleet, TOPIC_DEFERRED).text,
                                json_get_string(receipt, "run_id"), origin);
    return 0;
}

/* The record goes first, so that no change is missing from the trail. */
static int apply(const struct receipt_client *receipts, struct audit_writer *audit,
                 const struct resolution *resolution, const struct json *receipt, struct error *err)
{
    AUTO_JSON struct json *result = resolution_result(resolution, receipt);
    AUTO_JSON struct json *event = audit_writer_event("receipt_resolved");
    resolution_describe(resolution, receipt, event);
    if (audit_writer_record(audit, event, err) < 0)
        return -1;
    if (receipt_resolve(receipts, receipt, result, err) == 0)
        return 0;

    json_put_string(event, "event", "resolution_void");
    struct error later;
    if (err->code != ERR_UNREACHABLE && audit_writer_record(audit, event, &later) < 0)
        log_warning("%s", later.message);
    return -1;
}

static int resolve(const struct settings *settings, const struct strings *operands,
                   struct error *err)
{
    AUTO_DESK receipts = { 0 };
    DONE(kafka_options_done) struct kafka_options kafka = { 0 };
    DONE(audit_writer_done) struct audit_writer audit = { 0 };
    AUTO_JSON struct json *output = NULL;
    AUTO_JSON struct json *receipt = NULL;
    AUTO_FREE struct kafka_record *request = NULL;
    if (read_decision(settings, &output, err) < 0 ||
        kafka_options_for_command(settings, &kafka, err) < 0 ||
        audit_writer_open(settings, SETTING_AUDIT_KEY, &kafka, &audit, err) < 0 ||
        find(settings, operands, &receipts, &receipt, err) < 0 ||
        resolution_check(receipt, err) < 0 ||
        (output && output_check(settings, &receipts, &kafka, receipt, output, err) < 0) ||
        (settings_switch(settings, SETTING_RESEND) &&
         fetch_request(&kafka, receipts.fleet, receipt, &request, err) < 0))
        return -1;

    const struct resolution resolution = {
        settings_text(settings, SETTING_OUTCOME),
        output,
        settings_text(settings, SETTING_REASON),
    };
    AUTO_JSON struct json *resolved = NULL;
    if (audit_writer_end(&audit, apply(&receipts, &audit, &resolution, receipt, err)) < 0 ||
        receipt_read(&receipts, json_get_string(receipt, "operation_key"), &resolved, err) < 0)
        return -1;
    struct table table = table_new(settings, columns);
    table_print(&table, resolved);

    if (!request)
        log_info("its request, when it is sent again, %s",
                 resolution.outcome ? "gets this outcome as its result" : "runs once more");
    else if (kafka_send_one(&kafka, request, err) < 0)
        return error_wrap(err, err->code, "the receipt is resolved, but its request is not resent");
    return EXIT_OK;
}

const struct command receipt_list_command = {
    "receipt list",
    "",
    .summary = "List the receipts of guarded runs; --state ambiguous gives those that need you.",
    .settings = SETTINGS(SETTING_RECEIPT_STATE, SETTING_RECEIPT_UNIT, SETTING_ONLY_TENANT,
                         ROUTE_SETTINGS, SETTING_REDIS_URL, SETTING_FLEET, SETTING_JSON),
    .run = list,
};

const struct command receipt_show_command = {
    "receipt show",
    "[OPERATION_KEY]",
    0,
    1,
    "Show a receipt, and the result that it holds.",
    SETTINGS(NAMING_SETTINGS, SETTING_REDIS_URL, SETTING_FLEET, SETTING_JSON),
    show,
};

const struct command receipt_resolve_command = {
    "receipt resolve",
    "[OPERATION_KEY]",
    0,
    1,
    "Record the outcome of an ambiguous or failed operation, or permit it one more start.",
    SETTINGS(SETTING_OUTCOME, SETTING_OUTPUT, SETTING_PERMIT, SETTING_REASON, SETTING_RESEND,
             SETTING_AUDIT_KEY, NAMING_SETTINGS, OUTPUT_CHECK_SETTINGS, SETTING_REDIS_URL,
             KAFKA_SETTINGS, SETTING_JSON),
    resolve,
};
