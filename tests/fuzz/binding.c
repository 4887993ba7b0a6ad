/* The input is a policy, a Kafka key and a header's value, each on a line, and then a record's
 * value. An empty line stands for null. A redrive of the record makes the same requests. */
#include <string.h>

#include "shared/base/text.h"
#include "shared/policy/bound_record.h"
#include "shared/record/deferred.h"
#include "tests/fuzz/fuzz.h"

static struct slice or_null(struct slice bytes)
{
    return bytes.size > 0 ? bytes : slice_of(NULL);
}

static void compare_requests(const struct bound_record *first, const struct bound_record *again,
                             size_t index)
{
    DONE(request_done) struct request request = { 0 };
    DONE(request_done) struct request other = { 0 };
    struct error err = { 0 };
    int status = bound_record_request(first, index, &request, &err);
    REQUIRE(bound_record_request(again, index, &other, &(struct error){ 0 }) == status);
    REQUIRE(json_count(request.labels) <= LABELS_MAX);
    JSON_FOR_EACH(label, request.labels)
        REQUIRE(strlen(json_string(label)) <= LABEL_BYTES_MAX);
    if (!fuzz_accepted(status, &err, ERR_INVALID_REQUEST)) {
        REQUIRE(!text_after(err.message, "/labels"));
        return;
    }
    REQUIRE(request.kind == KIND_UNIT && json_type(request.input) == JSON_OBJECT);
    REQUIRE(!request.idempotency_key == !first->route->key_from);
    REQUIRE(fuzz_same_json(request.document, other.document, JSON_COMPACT));
    REQUIRE(text_equal(request_hash(&request).text, request_hash(&other).text));
}

static void read_record(const struct binding *binding, const struct kafka_record *record)
{
    DONE(bound_record_done) struct bound_record first;
    struct error err = { 0 };
    if (!fuzz_accepted(bound_record_open(binding, record, &first, &err), &err,
                       ERR_INVALID_REQUEST)) {
        DONE(request_done) struct request rejected;
        bound_record_label(&first, &rejected);
        return;
    }
    REQUIRE((first.count == 0) == (first.skip != SKIP_NONE));

    AUTO_FREE struct kafka_record *copy = deferred_copy(record, "deferred", "run", "dead:1");
    copy->timestamp_ms++;
    AUTO_FREE struct kafka_record *opened = deferred_open(copy);
    DONE(bound_record_done) struct bound_record again;
    REQUIRE(bound_record_open(binding, opened, &again, &err) == 0);
    REQUIRE(again.route == first.route && again.count == first.count);
    for (size_t i = 0; i < first.count; i++)
        compare_requests(&first, &again, i);
}

void fuzz(struct slice input)
{
    static const struct shape shape = { .type = SHAPE_OBJECT, .members = binding_members };
    AUTO_JSON struct json *policy = NULL;
    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO_FREE struct binding *binding = NULL;
    struct error err = { 0 };
    if (json_parse(fuzz_take_line(&input), &policy, &err) < 0 ||
        !shape_apply(&shape, policy, "", "", &problems) ||
        !fuzz_accepted(binding_read(policy, &binding, &err), &err, ERR_USAGE) || !binding)
        return;
    /* The decoders of a registry's schemas have targets of their own. */
    if (binding->format > FORMAT_BYTES || binding->key_format > FORMAT_BYTES)
        return;
    const struct slice key = or_null(fuzz_take_line(&input));
    const struct kafka_header header = { "type", or_null(fuzz_take_line(&input)) };
    read_record(binding, &(struct kafka_record){ "orders", 1, 2, 3, key, or_null(input), &header,
                                                 .header_count = 1 });
}
