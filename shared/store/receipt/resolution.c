#include "shared/store/receipt/resolution.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "shared/record/parent.h"
#include "shared/record/result.h"

int resolution_check(const struct json *receipt, struct error *err)
{
    const char *state = json_get_string(receipt, "state");
    if (text_equal(state, "unreadable"))
        return error_set(err, ERR_MALFORMED, "the receipt comes from a later Runfleet; use that");
    if (json_get_string(receipt, "lease_until") || text_equal(state, "retrying"))
        return error_set(err, ERR_MALFORMED,
                         "the operation is still %s; wait for it, or `runfleet cancel` its run",
                         state);
    if (text_equal(state, "claimed"))
        return error_set(err, ERR_MALFORMED,
                         "the operation was claimed and not started; its request will run it");
    if (text_equal(json_get_string(receipt, "status"), "succeeded"))
        return error_set(err, ERR_MALFORMED,
                         "the operation has succeeded, and that is final; to do it again, send it "
                         "with a new idempotency key");
    return 0;
}

static const char *text_or_empty(const struct json *receipt, const char *key)
{
    const char *text = json_get_string(receipt, key);
    return text ? text : "";
}

struct json *resolution_result(const struct resolution *resolution, const struct json *receipt)
{
    if (!resolution->outcome)
        return NULL;
    struct json *result = result_new();
    struct error verdict;
    error_record(&verdict, ERR_RESOLVED_AS_FAILED, 0, "an operator has recorded this outcome: %s",
                 resolution->reason);
    if (resolution->output)
        json_put(result, "output", json_copy(resolution->output));
    else
        result_set_verdict(result, &verdict);
    json_put_string(result, "message", verdict.message);

    static const char *const names[] = { "run_id", "tenant", "worker" };
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        json_put_string(result, names[i], text_or_empty(receipt, names[i]));
    json_put(result, "attempt", json_copy(json_get(receipt, "starts")));
    json_put_string(json_put(result, "receipt", json_new_object()), "origin", "operator");
    json_put_string(result, "received_at", json_get_string(receipt, "updated_at"));
    json_put_string(result, "finished_at", clock_format(clock_unix_ms()).text);
    return result;
}

void resolution_describe(const struct resolution *resolution, const struct json *receipt,
                         struct json *event)
{
    json_put_copies(event, receipt, "operation_key", "request_hash", "run_id", "tenant", "unit_id",
                    "starts", NULL);
    const struct parent parent = parent_from_json(receipt);
    parent_describe(&parent, event);
    json_put_string(event, "previous_state", json_get_string(receipt, "state"));
    json_put_string(event, "resolution", resolution->outcome ? resolution->outcome : "permit");
    json_put_string(event, "output_digest",
                    resolution->output ? digest_of_json(resolution->output).text : NULL);
    json_put_string(event, "justification", resolution->reason);
}
