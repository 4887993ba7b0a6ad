/* Formats, envelopes, routes and labels, as bound_record.h applies them. */
#include "shared/policy/bound_record.h"
#include "shared/record/dead.h"
#include "shared/record/deferred.h"
#include "shared/record/delayed.h"
#include "shared/record/rerun.h"
#include "tests/support/test.h"

#define BYTES(literal)                                                                             \
    {                                                                                              \
        literal, sizeof(literal) - 1                                                               \
    }
#define AUTO_REQUEST DONE(request_done)
#define ENVELOPE "`envelope`:true"

static struct error err;

static int read_record(const char *members, const struct kafka_record *record,
                       struct request *request)
{
    AUTO_FREE char *text = string_format("{`unit`:`u`,`start`:`latest`,%s}", members);
    AUTO_JSON struct json *policy = test_json(text);
    AUTO_FREE struct binding *binding = NULL;
    ASSERT_OK(binding_read(policy, &binding, &err));
    return bound_record_read(binding, record, request, &err);
}

static int read_value(const char *members, const char *value, struct request *request)
{
    AUTO_JSON struct json *tree = test_json(value);
    AUTO_FREE char *bytes = json_print(tree, JSON_COMPACT);
    return read_record(members, &(struct kafka_record){ "t", .value = slice_of(bytes) }, request);
}

static const struct {
    const char *members;
    struct slice key, value;
    const char *pointer, *found, *complaint;
} formats[] = {
    { "`format`:`text`", .value = BYTES("a\0\xc3\xa9"), "", "{`text`:`a\\u0000\xc3\xa9`}" },
    { "`format`:`text`", .value = BYTES(""), "", "{`text`:``}" },
    { "`format`:`text`", .value = BYTES("\xff"), .complaint = "`format: bytes`" },
    { "`format`:`text`", .value = BYTES("\xc0\x80"), .complaint = "is not UTF-8" },
    { "`format`:`bytes`", .value = BYTES("\xff\0"), "", "{`base64`:`/wA=`}" },
    { "`format`:`bytes`", .value = BYTES(""), "", "{`base64`:``}" },
    { ENVELOPE, BYTES("ada"), BYTES("[1]"), .pointer = "/value", "[1]" },
    { ENVELOPE, BYTES("ada"), .pointer = "/value", "null" },
    { ENVELOPE ",`format`:`bytes`", BYTES("ada"), .pointer = "/value", "null" },
    { ENVELOPE, BYTES("ada"), BYTES(""), .complaint = "the record is empty" },
    { ENVELOPE, BYTES("17"), .pointer = "/key", "`17`" },
    { ENVELOPE, BYTES(""), .pointer = "/key", "``" },
    { ENVELOPE, BYTES("\xff"), .pointer = "/key", "{`base64`:`/w==`}" },
    { ENVELOPE, .pointer = "/key", "null" },
    { ENVELOPE, .pointer = "/timestamp", "null" },
    { ENVELOPE ",`key_format`:`json`", BYTES("17"), .pointer = "/key", "17" },
    { ENVELOPE ",`key_format`:`json`", .pointer = "/key", "null" },
    { ENVELOPE ",`key_format`:`json`", BYTES("ada"), BYTES("{}"), .complaint = "key is not valid" },
    { ENVELOPE ",`key_format`:`text`", BYTES("ada"), .pointer = "/key", "{`text`:`ada`}" },
    { ENVELOPE ",`key_format`:`text`", BYTES("\xff"), .complaint = "`key_format: bytes`" },
    { ENVELOPE ",`key_format`:`bytes`", BYTES("ada"), .pointer = "/key", "{`base64`:`YWRh`}" },
};

TEST_ROWS(keys_and_values_are_decoded_by_their_formats, formats)
{
    AUTO_REQUEST struct request request;
    int status =
        read_record(row->members,
                    &(struct kafka_record){ "t", .key = row->key, .value = row->value }, &request);
    if (row->complaint) {
        ASSERT_FAILS(status, ERR_INVALID_REQUEST, row->complaint);
        return;
    }
    ck_assert_int_eq(status, 1);
    assert_json(json_at(request.input, row->pointer), row->found);
}

TEST(a_tombstone_is_skipped_in_any_format_unless_there_is_an_envelope)
{
    AUTO_REQUEST struct request request;
    const struct kafka_record tombstone = { "t", .key = BYTES("ada") };
    ck_assert_int_eq(read_record("`format`:`bytes`", &tombstone, &request), 0);
}

static const struct kafka_header headers[] = {
    { "type", BYTES("first") },      { "raw", BYTES("\xff") }, { "none", { 0 } },
    { "type", BYTES("\x1b\"last") }, { "\xff", BYTES("") },    { "runfleet-run-id", BYTES("mine") },
};
static const struct kafka_record order = {
    "orders",     3,
    17,           1000,
    BYTES("ada"), BYTES("{\"n\":1}"),
    headers,      .header_count = ARRAY_LENGTH(headers),
};

static void assert_is_order(const struct kafka_record *record)
{
    AUTO_REQUEST struct request request;
    ck_assert_int_eq(read_record(ENVELOPE, record, &request), 1);
    assert_json(
        request.input,
        "{`key`:`ada`,`value`:{`n`:1},`headers`:{`\xef\xbf\xbd`:``,`type`:`\\u001b\\\"last`,"
        "`none`:null,`raw`:{`base64`:`/w==`}},"
        "`topic`:`orders`,`partition`:3,`offset`:17,`timestamp`:1000}");
}

static struct kafka_record *as_stored(struct kafka_record *copy)
{
    copy->partition = 1;
    copy->offset = 2;
    copy->timestamp_ms = 9000;
    return copy;
}

TEST(every_kind_of_copy_has_the_envelope_of_its_origin)
{
    assert_is_order(&order);
    const struct dead_letter dead = { &order, "run", &(struct error){ .code = ERR_INVALID_REQUEST },
                                      .omits_content = false };
    AUTO_FREE struct kafka_record *letter = as_stored(dead_letter_record(&dead, "dead"));
    AUTO_FREE struct kafka_record *lettered = dead_letter_open(letter);
    AUTO_FREE struct kafka_record *redrive =
        as_stored(deferred_copy(lettered, "deferred", "run", "dead:1"));
    AUTO_FREE struct kafka_record *rerun =
        as_stored(rerun_copy(redrive, "deferred", "run", "digest", (struct rerun){ 0 }));
    AUTO_FREE struct kafka_record *delayed =
        as_stored(delayed_copy("delayed", &order, 1, &(struct delayed_terms){ 0 }));
    struct kafka_record *opened[] = { deferred_open(redrive), deferred_open(rerun),
                                      delayed_open(delayed) };
    for (size_t i = 0; i < ARRAY_LENGTH(opened); i++) {
        AUTO_FREE struct kafka_record *record = opened[i];
        assert_is_order(record);
    }
}

static struct digest hash_of(const char *members, const struct kafka_record *record)
{
    AUTO_REQUEST struct request request;
    ck_assert_int_eq(read_record(members, record, &request), 1);
    return request_hash(&request);
}

static const struct {
    const char *key, *value, *header;
    bool is_same;
} resends[] = {
    { "ada", "{ \"n\": 1 }", "traceparent", true },
    { "ada", "{\"n\":1}", "X-B3-TraceId", true },
    { "ada", "{\"n\":1}", "runfleet-tenant", true },
    { "ada", "{\"n\":1}", "__value_schema_id", true },
    { "ada", "{\"n\":1}", "__debezium.context.runId", true },
    { "ada", "{\"n\":1}", "__debezium.newkey", false },
    { "ada", "{\"n\":1}", "currency", false },
    { "eve", "{\"n\":1}", "traceparent", false },
    { "ada", "{\"n\":2}", "traceparent", false },
    { "ada", NULL, "traceparent", false },
};

TEST_ROWS(a_record_that_is_sent_again_has_the_same_hash_unless_it_says_something_else, resends)
{
    const struct kafka_record first = {
        "t", 0, 1, 1000, BYTES("ada"), .value = BYTES("{\"n\":1}")
    };
    const struct kafka_header header = { row->header, BYTES("x") };
    const struct kafka_record again = {
        "t", 1, 2, 2000, slice_of(row->key), slice_of(row->value), &header, .header_count = 1,
    };
    const struct digest hashes[] = { hash_of(ENVELOPE, &first), hash_of(ENVELOPE, &again) };
    ck_assert_int_eq(strcmp(hashes[0].text, hashes[1].text) == 0, row->is_same);
}

/* Receipts outlast releases. */
static const struct {
    const char *members, *hashed;
} hashed[] = {
    { "`envelope`:false", "{\"headers\": {\"b3\": 1}, \"offset\": 2}" },
    { ENVELOPE ",`input_from`:`/value`", "{\"headers\": {\"b3\": 1}, \"offset\": 2}" },
    { ENVELOPE ",`input_from`:`/headers`", "{\"a\": \"x\"}" },
    { ENVELOPE, "\"t\" null {\"headers\": {\"b3\": 1}, \"offset\": 2} {\"a\": \"x\"}" },
};

TEST_ROWS(only_a_real_envelope_loses_members_to_the_hash, hashed)
{
    const struct kafka_header both[] = { { "a", BYTES("x") }, { "b3", BYTES("y") } };
    const struct kafka_record record = { "t",
                                         .value = BYTES("{\"offset\":2,\"headers\":{\"b3\":1}}"),
                                         .headers = both, .header_count = 2 };
    AUTO_FREE char *text = string_format("runfleet-request-v1\nunit\n\"u\"\n%s\n", row->hashed);
    const struct digest got = hash_of(row->members, &record), wanted = digest_of(slice_of(text));
    ck_assert_str_eq(got.text, wanted.text);
}

TEST(the_envelope_costs_a_value_none_of_its_depth)
{
    AUTO_BUFFER struct buffer value = { 0 };
    for (int i = 0; i < 2 * JSON_RECORD_DEPTH_MAX; i++)
        buffer_add_char(&value, i < JSON_RECORD_DEPTH_MAX ? '[' : ']');
    AUTO_FREE char *deeper = string_format("[%s]", buffer_text(&value));
    AUTO_REQUEST struct request taken;
    AUTO_REQUEST struct request refused;
    struct kafka_record record = { "t", .value = buffer_slice(&value) };
    ck_assert_int_eq(read_record(ENVELOPE, &record, &taken), 1);
    record.value = slice_of(deeper);
    ASSERT_FAILS(read_record(ENVELOPE, &record, &refused), ERR_INVALID_REQUEST, "not valid JSON");
}

TEST(the_key_and_the_headers_of_an_envelope_have_a_limit)
{
    AUTO_FREE char *zeros = memory_zeroed(ENCODED_BYTES_MAX, 1);
    const struct kafka_header header = { "h", { zeros, ENCODED_BYTES_MAX - 1 } };
    const struct kafka_record record = { "t", .key = BYTES("k"), .value = BYTES("{}"),
                                         .headers = &header, .header_count = 1 };
    AUTO_REQUEST struct request refused;
    AUTO_REQUEST struct request taken;
    ASSERT_FAILS(read_record(ENVELOPE, &record, &refused), ERR_INVALID_REQUEST, "key and headers");
    ck_assert_int_eq(read_record("`envelope`:false", &record, &taken), 1);
}

#define ROUTES                                                                                     \
    "`when`:{`/test`:[null,false]},`idempotency_key_from`:`/id`,`delay_seconds`:2,`routes`:["      \
    "{`when`:{`/op`:[`c`,`r`],`/vip`:true},`unit`:`greet`,`delay_seconds`:0},"                     \
    "{`when`:{`/op`:[`c`,`r`]}},"                                                                  \
    "{`when`:{`/op`:`u`},`unit`:`mend`,`idempotency_key_from`:[`/id`,`/op`]}]"

static const struct {
    const char *record, *unit, *key;
    int64_t delay_ms;
} routed[] = {
    { "{`id`:1,`op`:`c`,`vip`:true}", "greet", "1", 0 },
    { "{`id`:1,`op`:`r`,`test`:false}", "u", "1", 2000 },
    { "{`id`:1.0,`op`:`u`}", "mend", "[\"1\",\"u\"]", 2000 },
    { "{`id`:`1\\\",\\\"2`,`op`:`u`}", "mend", "[\"1\\\",\\\"2\",\"u\"]", 2000 },
    { "{`id`:1,`op`:`c`,`test`:true}", .unit = NULL },
    { "{`op`:`d`}", .unit = NULL },
};

TEST_ROWS(the_first_route_that_matches_counts_and_takes_the_rest_from_the_policy, routed)
{
    AUTO_REQUEST struct request request;
    ck_assert_int_eq(read_value(ROUTES, row->record, &request), row->unit != NULL);
    ck_assert_pstr_eq(request.unit_id, row->unit);
    ck_assert_pstr_eq(request.idempotency_key, row->key);
    ck_assert_int_eq(request.delay_ms, row->delay_ms);
}

TEST(a_key_of_several_parts_needs_them_all_and_becomes_a_digest_if_it_is_long)
{
    const char *members = "`idempotency_key_from`:[`/a`,`/b`]";
    AUTO_FREE char *value = string_format("{`a`:`%0300d`,`b`:2}", 1);
    AUTO_FREE char *list = string_format("[\"%0300d\",\"2\"]", 1);
    const struct digest digest = digest_of(slice_of(list));
    AUTO_REQUEST struct request taken;
    AUTO_REQUEST struct request refused;
    ck_assert_int_eq(read_value(members, value, &taken), 1);
    ck_assert_str_eq(taken.idempotency_key, digest.text);
    ASSERT_FAILS(read_value(members, "{`a`:1}", &refused), ERR_INVALID_REQUEST, "a number at /b");
}

#define LABELS                                                                                     \
    "`labels_from`:{`a`:`/a`,`b`:`/b`},`input_from`:`/in`,`idempotency_key_from`:`/id`,"           \
    "`routes`:[{`when`:{`/list`:true},`for_each`:`/in`},{`labels_from`:{`b`:`/own`,`c`:`/c`}}]"

static const struct {
    const char *record, *labels;
    int status;
} labelled[] = {
    { "{`id`:1,`in`:{},`a`:`x\\u0000`,`b`:0,`own`:1.50,`c`:[true]}",
      "{`a`:`x\\u0000`,`b`:`1.50`,`c`:`[true]`}", 1 },
    { "{`id`:1,`in`:{},`a`:null,`b`:0}", "{}", 1 },
    { "{`in`:{},`a`:`no key`}", "{`a`:`no key`}", -1 },
    { "{`id`:`\\u0000`,`in`:{},`a`:`bad key`}", "{`a`:`bad key`}", -1 },
    { "{`id`:1,`a`:`no input`}", "{`a`:`no input`}", -1 },
    { "{`id`:1,`list`:true,`a`:`no list`}", "{`a`:`no list`}", -1 },
    { "{`list`:true,`in`:[{}],`a`:`no key`}", "{`a`:`no key`}", -1 },
};

TEST_ROWS(a_route_adds_its_labels_and_a_rejected_record_has_them_too, labelled)
{
    AUTO_REQUEST struct request request;
    ck_assert_int_eq(read_value(LABELS, row->record, &request), row->status);
    assert_json(request.labels, row->labels);
}

TEST(a_long_label_is_cut_between_characters)
{
    AUTO_FREE char *value = string_format("{`a`:`%0*d\xc3\xa9`}", LABEL_BYTES_MAX - 1, 0);
    AUTO_REQUEST struct request request;
    ck_assert_int_eq(read_value("`labels_from`:{`a`:`/a`}", value, &request), 1);
    ck_assert_uint_eq(strlen(json_get_string(request.labels, "a")), LABEL_BYTES_MAX - 1);
}
