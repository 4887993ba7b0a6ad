#include "producer/client/receipt/receipt_client.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/text.h"
#include "shared/record/parent.h"
#include "shared/record/request.h"
#include "shared/redis/scan.h"
#include "shared/store/keys.h"

EMBED_TEXT(operator_script, "producer/client/receipt/receipt_client.lua");

/* The reply to the script's "read". */
enum field {
    FIELD_NOW,
    FIELD_LIFE,
    FIELD_VERSION,
    FIELD_STATE,
    FIELD_RUN_ID,
    FIELD_REQUEST_HASH,
    FIELD_STARTS,
    FIELD_UPDATED_AT,
    FIELD_LEASE_UNTIL,
    FIELD_ABOUT,
    FIELD_RESULT,
};

int receipt_client_open(const struct fleet *fleet, struct receipt_client *receipts,
                        struct error *err)
{
    receipts->fleet = fleet->name;
    return fleet_connect_redis(fleet, REDIS_FOR_RECEIPTS, &receipts->redis, err);
}

void receipt_client_done(struct receipt_client *receipts)
{
    redis_free(TAKE(receipts->redis));
}

static struct json *parse_field(const struct redis_reply *reply, enum field field)
{
    struct json *value = NULL;
    json_parse_record(slice_of(redis_reply_text(reply, field)), &value, &(struct error){ 0 });
    return value;
}

static void put_time(struct json *receipt, const char *key, int64_t unix_ms)
{
    json_put_string(receipt, key, unix_ms > 0 ? clock_format(unix_ms).text : NULL);
}

static struct json *describe(const char *operation_key, const struct redis_reply *reply)
{
    const char *state = redis_reply_text(reply, FIELD_STATE);
    if (!*state)
        return NULL;
    int64_t now_ms = redis_reply_integer(reply, FIELD_NOW);
    int64_t lease_ms = redis_reply_integer(reply, FIELD_LEASE_UNTIL);
    int64_t life_ms = redis_reply_integer(reply, FIELD_LIFE);
    static const char *const leased[] = { "claimed", "started", "retrying", NULL };
    bool is_leased = lease_ms > now_ms && text_choice(state, leased) >= 0;
    if (!text_equal(redis_reply_text(reply, FIELD_VERSION), "1"))
        state = "unreadable";
    else if (!is_leased && text_equal(state, "started"))
        state = "ambiguous";

    struct json *receipt = json_new_object();
    json_put_string(receipt, "operation_key", operation_key);
    json_put_string(receipt, "state", state);
    json_put_string(receipt, "run_id", redis_reply_text(reply, FIELD_RUN_ID));
    AUTO_JSON struct json *about = parse_field(reply, FIELD_ABOUT);
    json_put_copies(receipt, about, "tenant", "kind", "unit_id", "unit", "idempotency_key",
                    "worker", "source", NULL);
    const struct parent parent = parent_from_json(about);
    parent_describe(&parent, receipt);
    put_time(receipt, "sent_at", json_integer(json_get(about, "timestamp_ms"), 0));
    json_put_integer(receipt, "starts", redis_reply_integer(reply, FIELD_STARTS));
    json_put_string(receipt, "request_hash", redis_reply_text(reply, FIELD_REQUEST_HASH));
    put_time(receipt, "updated_at", redis_reply_integer(reply, FIELD_UPDATED_AT));
    put_time(receipt, "lease_until", is_leased ? lease_ms : 0);
    put_time(receipt, "expires_at", life_ms > 0 ? now_ms + life_ms : 0);

    struct json *result = parse_field(reply, FIELD_RESULT);
    json_put_string(receipt, "status", json_get_string(result, "status"));
    json_put_string(receipt, "reason", json_get_string(result, "reason"));
    json_add(receipt, "result", result);
    return receipt;
}

void receipt_ask(const struct receipt_client *receipts, const char *operation_key)
{
    AUTO_FREE char *key = receipt_key(receipts->fleet, operation_key);
    redis_queue(receipts->redis, REDIS_WORDS("EVAL", operator_script, "1", key, "read"));
}

int receipt_await(const struct receipt_client *receipts, const char *operation_key,
                  struct json **ret_receipt, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_await(receipts->redis, &reply, err) < 0)
        return -1;
    *ret_receipt = describe(operation_key, &reply);
    return 0;
}

int receipt_read(const struct receipt_client *receipts, const char *operation_key,
                 struct json **ret_receipt, struct error *err)
{
    receipt_ask(receipts, operation_key);
    return receipt_await(receipts, operation_key, ret_receipt, err);
}

/* All versions of a unit share their receipts. The caller frees the id. */
static int find_bound_unit(const struct route *route, char **ret_id, struct error *err)
{
    const struct binding *binding = route_binding(route);
    AUTO_FREE char *id = request_split_unit(binding->routes[0].unit, &(int64_t){ 0 });
    for (size_t i = 1; i < binding->route_count; i++) {
        AUTO_FREE char *other = request_split_unit(binding->routes[i].unit, &(int64_t){ 0 });
        if (!text_equal(id, other))
            return error_set(err, ERR_USAGE,
                             "%.100s is bound to %s, and each has receipts of its own; name one "
                             "with --unit",
                             route->topic, binding_name_units(binding).text);
    }
    *ret_id = TAKE(id);
    return 0;
}

static int find_operation_key(const struct receipt_name *name, struct digest *ret_key,
                              struct error *err)
{
    if (name->operation_key && !name->idempotency_key && digest_parse(name->operation_key, ret_key))
        return 0;
    if (name->operation_key || !name->idempotency_key)
        return error_set(err, ERR_USAGE,
                         "name a receipt by its operation key of 64 hex digits, which `runfleet "
                         "status RUN_ID` shows, or else by --unit and --idempotency-key");
    AUTO_FREE char *id = name->unit ? request_split_unit(name->unit, &(int64_t){ 0 }) : NULL;
    if (!id && route_binding(name->route) && find_bound_unit(name->route, &id, err) < 0)
        return -1;
    *ret_key = request_operation_key(name->route->tenant, id, name->idempotency_key);
    return 0;
}

int receipt_find(const struct fleet *fleet, const struct receipt_name *name,
                 struct receipt_client *receipts, struct json **ret_receipt, struct error *err)
{
    struct digest key;
    AUTO_JSON struct json *receipt = NULL;
    if (find_operation_key(name, &key, err) < 0 || receipt_client_open(fleet, receipts, err) < 0 ||
        receipt_read(receipts, key.text, &receipt, err) < 0)
        return -1;
    if (!receipt)
        return error_set(
            err, ERR_MALFORMED,
            "there is no receipt %s; `runfleet receipt list` shows those that there are", key.text);
    const char *tenant = json_get_string(receipt, "tenant");
    if (name->checks_tenant && tenant && !text_equal(tenant, name->route->tenant))
        return error_set(
            err, ERR_USAGE,
            "the receipt belongs to the tenant %.100s, not to %.100s; check its operation "
            "key, --tenant and --topic",
            tenant, name->route->tenant);
    *ret_receipt = TAKE(receipt);
    return 0;
}

static bool matches(const struct json *receipt, const char *key, const char *wanted)
{
    return !wanted || text_equal(wanted, json_get_string(receipt, key));
}

int receipt_list(const struct fleet *fleet, const struct receipt_selection *selection,
                 row_handler *take, void *context, struct error *err)
{
    DONE(receipt_client_done) struct receipt_client receipts = { 0 };
    if (receipt_client_open(fleet, &receipts, err) < 0)
        return -1;
    AUTO_FREE char *unit_id =
        selection->unit ? request_split_unit(selection->unit, &(int64_t){ 0 }) : NULL;
    AUTO_FREE char *pattern = receipt_key(receipts.fleet, "*");
    DONE(redis_scan_done) struct redis_scan scan = { receipts.redis, .pattern = pattern };
    int status;
    while ((status = redis_scan_next(&scan, err)) > 0) {
        for (size_t i = 0; i < scan.names.count; i++)
            redis_queue(receipts.redis,
                        REDIS_WORDS("EVAL", operator_script, "1", scan.names.items[i], "read"));
        for (size_t i = 0; i < scan.names.count; i++) {
            DONE(redis_reply_done) struct redis_reply reply = { 0 };
            if (redis_await(receipts.redis, &reply, err) < 0)
                return -1;
            AUTO_JSON struct json *receipt =
                describe(scan.names.items[i] + strlen(pattern) - 1, &reply);
            if (!receipt || !matches(receipt, "state", selection->state) ||
                !matches(receipt, "unit_id", unit_id) ||
                !matches(receipt, "tenant", selection->tenant))
                continue;
            json_free(json_remove(receipt, "result"));
            take(receipt, context);
        }
    }
    return status;
}

int receipt_store_resolution(const struct receipt_client *receipts, const struct json *receipt,
                             const struct json *result, struct error *err)
{
    int64_t updated_ms = 0;
    clock_parse(json_get_string(receipt, "updated_at"), &updated_ms, NULL);
    AUTO_FREE char *key = receipt_key(receipts->fleet, json_get_string(receipt, "operation_key"));
    AUTO_FREE char *updated = string_format("%" PRId64, updated_ms);
    AUTO_FREE char *text = result ? json_print(result, JSON_COMPACT) : string_copy("");
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    if (redis_call(receipts->redis,
                   REDIS_WORDS("EVAL", operator_script, "1", key, "resolve", updated, text), &reply,
                   err) < 0)
        return -1;
    if (redis_reply_integer(&reply, 0) == 1)
        return 0;
    return error_set(err, ERR_MALFORMED,
                     "the receipt has just changed, so it is left as it is; look at it again");
}
