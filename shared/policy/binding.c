#include "shared/policy/binding.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/number.h"
#include "shared/record/delayed.h"
#include "shared/record/submitted.h"
#include "shared/record/tick.h"
#include "shared/record/topics.h"

/* Room for any result of ours, of which the input is only a part. */
#define EVENT_BYTES_MAX (2 * RECORD_BYTES_MAX)

const struct shape binding_members[] = {
    { "unit", SHAPE_STRING, SHAPE_NAME, .size_max = 2 * REQUEST_ID_BYTES_MAX },
    { "start", SHAPE_STRING, .choices = (const char *const[]){ "earliest", "latest", NULL } },
    { "when", .type = SHAPE_MAP },
    { "input_from", .type = SHAPE_STRING },
    { "idempotency_key_from", .type = SHAPE_STRING },
    { "delay_seconds", .type = SHAPE_NUMBER },
    { 0 },
};

static const char *const pointer_keys[] = { "input_from", "idempotency_key_from" };

static int check_pointer(const char *key, const char *pointer, struct error *err)
{
    if (!pointer || *pointer == '\0' || *pointer == '/')
        return 0;
    return error_set(err, ERR_USAGE, "%s: \"%.80s\" is not a JSON Pointer; write /%.80s", key,
                     pointer, pointer);
}

int64_t binding_delay_ms(const struct json *policy)
{
    return (int64_t)ceil(json_double(json_get(policy, "delay_seconds"), 0) * MS_PER_SECOND);
}

static int check_delay(const struct json *policy, struct error *err)
{
    const int64_t longest = DELAY_DAYS_MAX * MS_PER_DAY / MS_PER_SECOND;
    const struct json *given = json_get(policy, "delay_seconds");
    if (given && !json_get(policy, "unit"))
        return error_set(err, ERR_USAGE,
                         "delay_seconds is for a topic that is bound to a unit; add `unit: ID`, or "
                         "give each request a `not_before`");
    double seconds = json_double(given, 0);
    if (seconds >= 0 && seconds <= (double)longest)
        return 0;
    return error_set(err, ERR_USAGE,
                     "delay_seconds must be from 0 to %" PRId64 ", which is %d days, not %.10g",
                     longest, DELAY_DAYS_MAX, seconds);
}

int binding_check(const struct json *policy, struct error *err)
{
    if (check_delay(policy, err) < 0)
        return -1;
    if (!json_get(policy, "unit")) {
        bool binds = json_get(policy, "when") || json_get(policy, pointer_keys[0]) ||
                     json_get(policy, pointer_keys[1]);
        return binds ? error_set(err, ERR_USAGE,
                                 "when, input_from and idempotency_key_from are for a topic that "
                                 "is bound to a unit; add `unit: ID`")
                     : 0;
    }
    if (!json_get(policy, "start"))
        return error_set(err, ERR_USAGE,
                         "a topic that is bound to a unit needs `start: latest`, or `start: "
                         "earliest` to run the unit on all that the topic holds already");
    JSON_FOR_EACH(condition, json_get(policy, "when")) {
        if (check_pointer("when", json_key(condition), err) < 0)
            return -1;
        if (json_type(condition) == JSON_ARRAY || json_type(condition) == JSON_OBJECT)
            return error_set(err, ERR_USAGE,
                             "when: %.80s must be a string, a number, a boolean or null",
                             json_key(condition));
    }
    for (size_t i = 0; i < ARRAY_LENGTH(pointer_keys); i++)
        if (check_pointer(pointer_keys[i], json_get_string(policy, pointer_keys[i]), err) < 0)
            return -1;
    return 0;
}

static bool holds(const struct json *condition, const struct json *event)
{
    const struct json *found = json_at(event, json_key(condition));
    if (!json_is_set(condition) || json_type(condition) != json_type(found))
        return !json_is_set(condition) && !json_is_set(found);
    if (json_number_text(found))
        return number_compare(json_number_text(found), json_number_text(condition)) == 0;
    return text_equal(json_string(found), json_string(condition)) &&
           json_is_true(found) == json_is_true(condition);
}

/* Without its key a side effect could happen twice, so such a record does not run. */
static int add_key(struct json *document, const struct json *event, const char *pointer,
                   struct error *err)
{
    const struct json *found = json_at(event, pointer);
    const char *key = json_text(found);
    if (!key || text_is_blank(key))
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record needs a string or a number at %.200s, which the topic's "
                         "policy takes for its idempotency key",
                         pointer);
    /* 17 and 17.0 are one order, whichever program wrote them. */
    int64_t integer;
    bool is_whole = !json_string(found) && number_to_integer(key, &integer);
    AUTO_FREE char *plain = is_whole ? string_format("%" PRId64, integer) : string_copy(key);
    json_put_string(document, "idempotency_key", plain);
    return 0;
}

int binding_decode(const struct json *policy, struct slice bytes, struct request *request,
                   struct error *err)
{
    *request = (struct request){ 0 };
    AUTO_JSON struct json *event = NULL;
    if (!bytes.data)
        return 0;
    if (bytes.size > EVENT_BYTES_MAX)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record has %zu bytes and the limit is %zu; send less", bytes.size,
                         EVENT_BYTES_MAX);
    if (bytes.size == 0)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the record is empty, but the unit's input must be a JSON object");
    if (json_parse_record(utf8_skip_mark(bytes), &event, err) < 0)
        return error_wrap(err, ERR_INVALID_REQUEST, "the record is not valid JSON");
    JSON_FOR_EACH(condition, json_get(policy, "when"))
        if (!holds(condition, event))
            return 0;

    const char *pointer = json_get_string(policy, "input_from");
    const struct json *input = json_at(event, pointer ? pointer : "");
    if (json_type(input) != JSON_OBJECT)
        return error_set(err, ERR_INVALID_REQUEST,
                         "the unit's input must be an object, but the record has %s at %.200s",
                         json_type_name(json_type(input)),
                         pointer && *pointer ? pointer : "its top");

    AUTO_JSON struct json *document = json_new_object();
    json_add(document, "unit", json_copy(json_get(policy, "unit")));
    json_add(document, "input", json_copy(input));
    pointer = json_get_string(policy, "idempotency_key_from");
    if (pointer && add_key(document, event, pointer, err) < 0)
        return -1;
    int status = request_adopt(TAKE(document), request, err);
    if (context_is_envelope(event))
        context_read_envelope(event, &request->context);
    return status < 0 ? -1 : 1;
}

int binding_read(const struct json *policy, const struct kafka_record *record,
                 struct request *request, struct error *err)
{
    if (record_is_tick(record))
        return request_decode(record->value, request, err) < 0 ? -1 : 1;
    if (!record_is_submitted(record))
        return binding_decode(policy, record->value, request, err);
    request_decode(record->value, request, err);
    return error_set(err, ERR_INVALID_REQUEST,
                     "this is a request, but the topic %.249s is bound to the unit %.200s; give "
                     "`runfleet submit` the workers' --config, or send the bare input",
                     record->topic, json_get_string(policy, "unit"));
}
