#include "producer/client/runs/bound.h"

#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/topics.h"

int bound_refuse(const struct policy *policy, struct error *err)
{
    return error_wrap(err, ERR_USAGE, "%.100s is bound to the unit %.100s", policy->topic,
                      policy->bound_unit);
}

static int refuse_size(struct error *err)
{
    return error_set(err, ERR_USAGE,
                     "the input must fit a record of %zu bytes, and cannot be a blob; send less",
                     RECORD_BYTES_MAX);
}

static int check_members(const struct json *request, struct error *err)
{
    static const char *const carried[] = { "schema",          "unit", "input", "run_id", "dry_run",
                                           "idempotency_key", NULL };
    if (json_is_set(json_get(request, "input_blob")))
        return refuse_size(err);
    JSON_FOR_EACH(member, json_type(request) == JSON_OBJECT ? request : NULL)
        if (json_is_set(member) && text_choice(json_key(member), carried) < 0)
            return error_set(
                err, ERR_USAGE,
                "a request for it cannot have `%.80s`; give the whole record as `input`",
                json_key(member));
    return 0;
}

/* `made` is what a worker will make of the record. */
static int compare(const struct policy *policy, const struct request *asked,
                   const struct request *made, struct error *err)
{
    if (!text_equal(asked->unit_id, made->unit_id) ||
        (asked->unit_version != 0 && asked->unit_version != made->unit_version))
        return error_set(err, ERR_USAGE,
                         "it cannot run %.100s; leave the unit out, or name another --topic",
                         json_string(asked->body));
    if (!asked->idempotency_key || text_equal(asked->idempotency_key, made->idempotency_key))
        return 0;
    const char *pointer = json_get_string(policy->document, "idempotency_key_from");
    if (pointer)
        return error_set(err, ERR_USAGE,
                         "the idempotency key is what the record has at %.100s; give no other",
                         pointer);
    return error_set(err, ERR_USAGE,
                     "its records cannot carry an idempotency key; give a run id, for which a "
                     "side effect also starts at most once");
}

static int encode(const struct policy *policy, const struct json *request, struct buffer *value,
                  struct error *err)
{
    if (check_members(request, err) < 0)
        return -1;
    struct json *whole = json_copy(request);
    if (json_type(whole) == JSON_OBJECT && !json_is_set(json_get(whole, "unit")))
        json_put_string(whole, "unit", policy->bound_unit);
    DONE(request_done) struct request asked = { 0 };
    if (request_adopt(whole, &asked, err) < 0)
        return -1;
    json_write(value, asked.input, JSON_COMPACT);
    if (value->size > RECORD_BYTES_MAX)
        return refuse_size(err);

    const struct kafka_record record = { policy->topic, .value = buffer_slice(value) };
    DONE(request_done) struct request made = { 0 };
    int runs = bound_record_read(policy->binding, &record, &made, err);
    if (runs != 0)
        return runs < 0 ? -1 : compare(policy, &asked, &made, err);
    AUTO_FREE char *conditions = json_print(json_get(policy->document, "when"), JSON_COMPACT);
    return error_set(err, ERR_USAGE,
                     "workers would skip this record, as it does not match `when`: %.200s",
                     conditions);
}

int bound_encode(const struct policy *policy, const struct json *request, struct buffer *value,
                 struct error *err)
{
    return encode(policy, request, value, err) < 0 ? bound_refuse(policy, err) : 0;
}
