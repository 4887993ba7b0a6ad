#include "producer/client/runs/bound.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "shared/format/base64.h"
#include "shared/policy/bound_record.h"
#include "shared/record/topics.h"

int bound_refuse(const struct policy *policy, struct error *err)
{
    return error_wrap(err, ERR_USAGE, "%.100s is bound to %s", policy->topic,
                      binding_name_units(policy->binding).text);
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

/* The string of an input that has only this member, or NULL. */
static const char *unwrap(const struct json *input, const char *member)
{
    return json_count(input) == 1 ? json_get_string(input, member) : NULL;
}

static int write_value(enum format format, const struct json *input, struct buffer *value,
                       struct error *err)
{
    const char *text = unwrap(input, "text"), *base64 = unwrap(input, "base64");
    if (format == FORMAT_JSON)
        json_write(value, input, JSON_COMPACT);
    else if (format == FORMAT_TEXT && text)
        json_add_bytes_to(value, text);
    else if (format == FORMAT_TEXT)
        return error_set(err, ERR_USAGE, "its records are text; give the input {\"text\": STRING}");
    else if (format != FORMAT_BYTES)
        return error_set(err, ERR_USAGE,
                         "`submit` cannot write its `format: %s`; send the record with a Kafka "
                         "client that has the serializer",
                         format_names[format]);
    else if (!base64 || !base64_decode(value, base64))
        return error_set(err, ERR_USAGE,
                         "its records are bytes; give the input {\"base64\": BASE64}");
    return value->size > RECORD_BYTES_MAX ? refuse_size(err) : 0;
}

static int compare_unit(const struct request *asked, const struct request *made, struct error *err)
{
    if (text_equal(asked->unit_id, made->unit_id) &&
        (asked->unit_version == 0 || asked->unit_version == made->unit_version))
        return 0;
    return error_set(err, ERR_USAGE,
                     "it cannot run %.80s, as this record goes to %.80s; leave the unit out, or "
                     "name another --topic",
                     json_string(asked->body), json_string(made->body));
}

static int compare_key(const char *asked, const struct bound_record *record, struct error *err)
{
    if (!asked || text_equal(asked, record->idempotency_key))
        return 0;
    const struct json *key_from = record->route->key_from;
    if (!key_from)
        return error_set(err, ERR_USAGE,
                         "its records cannot carry an idempotency key; give a run id, for which a "
                         "side effect also starts at most once");
    AUTO_FREE char *list = json_print(key_from, JSON_COMPACT);
    return error_set(err, ERR_USAGE,
                     "the idempotency key is what the record has at %.100s; give no other",
                     json_string(key_from) ? json_string(key_from) : list);
}

static int refuse_skipped(const struct binding *binding, const struct bound_record *record,
                          struct error *err)
{
    if (record->skip == SKIP_EMPTY_LIST)
        return error_set(err, ERR_USAGE,
                         "workers would skip this record, as its list at %.100s is empty",
                         record->route->for_each);
    if (record->skip == SKIP_NO_ROUTE)
        return error_set(err, ERR_USAGE, "workers would skip this record, as it matches no route");
    AUTO_FREE char *conditions = json_print(binding->when, JSON_COMPACT);
    return error_set(err, ERR_USAGE,
                     "workers would skip this record, as it does not match `when`: %.200s",
                     conditions);
}

/* Makes of the record what a worker will make of it. */
static int rehearse(const struct binding *binding, const struct kafka_record *record,
                    const struct request *asked, bool names_unit, int64_t *ret_delay_ms,
                    struct error *err)
{
    DONE(bound_record_done) struct bound_record opened;
    if (bound_record_open(binding, record, &opened, err) < 0)
        return -1;
    if (opened.count == 0)
        return refuse_skipped(binding, &opened, err);
    for (size_t i = 0; i < opened.count; i++) {
        DONE(request_done) struct request made = { 0 };
        if (bound_record_request(&opened, i, &made, err) < 0 ||
            (names_unit && compare_unit(asked, &made, err) < 0))
            return -1;
    }
    *ret_delay_ms = opened.route->delay_ms;
    return compare_key(asked->idempotency_key, &opened, err);
}

static int encode(const struct policy *policy, const struct json *request, const char *key,
                  struct bound_input *ret_input, struct error *err)
{
    const struct binding *binding = policy->binding;
    if (check_members(request, err) < 0)
        return -1;
    struct json *whole = json_copy(request);
    bool names_unit = json_is_set(json_get(whole, "unit"));
    if (json_type(whole) == JSON_OBJECT && !names_unit) /* Without one it would be no request. */
        json_put_string(whole, "unit", binding->routes[0].unit);
    DONE(request_done) struct request asked = { 0 };
    AUTO_BUFFER struct buffer value = { 0 };
    if (request_adopt(whole, &asked, err) < 0 ||
        write_value(binding->format, asked.input, &value, err) < 0)
        return -1;

    const struct kafka_record record = { policy->topic, .timestamp_ms = clock_unix_ms(),
                                         .key = slice_of(key), .value = buffer_slice(&value) };
    int64_t delay_ms = 0;
    if (rehearse(binding, &record, &asked, names_unit, &delay_ms, err) == 0) {
        *ret_input = (struct bound_input){ buffer_take(&value), delay_ms };
        return 0;
    }
    if (binding->has_envelope)
        error_append(err, ". The input is the envelope's `value`, and --key is its `key`; to give "
                          "it headers, use a Kafka client");
    return -1;
}

int bound_encode(const struct policy *policy, const struct json *request, const char *key,
                 struct bound_input *ret_input, struct error *err)
{
    return encode(policy, request, key, ret_input, err) < 0 ? bound_refuse(policy, err) : 0;
}
