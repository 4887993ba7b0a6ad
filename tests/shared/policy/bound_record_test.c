#include "shared/policy/bound_record.h"

#include "tests/support/test.h"

static int read_bytes(const struct json *policy, const char *bytes, struct request *request,
                      struct error *err)
{
    AUTO_FREE struct binding *binding = NULL;
    ck_assert_int_eq(binding_read(policy, &binding, err), 0);
    const struct kafka_record record = { "orders", .value = slice_of(bytes) };
    return bound_record_read(binding, &record, request, err);
}

static int decode(const char *members, const char *record, struct request *request,
                  struct error *err)
{
    AUTO_FREE char *text =
        string_format("{`unit`:`charge@3`,`start`:`latest`%s%s}", *members ? "," : "", members);
    AUTO_JSON struct json *policy = test_json(text);
    AUTO_JSON struct json *event = test_json(record);
    AUTO_FREE char *bytes = json_print(event, JSON_COMPACT);
    return read_bytes(policy, bytes, request, err);
}

TEST(a_record_is_only_input_whatever_its_keys)
{
    static const char record[] = "{`unit`:`other`,`run_id`:`r`,`n`:9007199254740993,`f`:1.0}";
    DONE(request_done) struct request request;
    struct error err;
    ck_assert_int_eq(decode("", record, &request, &err), 1);
    ck_assert_str_eq(request.unit_id, "charge");
    ck_assert_int_eq(request.unit_version, 3);
    ck_assert_ptr_null(request.run_id);
    assert_json(request.input, record);
}

static const struct {
    const char *when, *record;
    int runs;
} conditions[] = {
    { "{`/s`:`ok`}", "{`s`:`ok`}", 1 },
    { "{`/s`:`ok`}", "{`s`:`OK`}", 0 },
    { "{`/s`:`ok`}", "{}", 0 },
    { "{`/s`:`ok`}", "[]", 0 },
    { "{`/n`:1}", "{`n`:1.0}", 1 },
    { "{`/n`:1}", "{`n`:`1`}", 0 },
    { "{`/n`:9007199254740993}", "{`n`:9007199254740992}", 0 },
    { "{`/b`:false}", "{`b`:false}", 1 },
    { "{`/b`:false}", "{`b`:true}", 0 },
    { "{`/b`:false}", "{`b`:null}", 0 },
    { "{`/x`:null}", "{}", 1 },
    { "{`/x`:null}", "{`x`:null}", 1 },
    { "{`/x`:null}", "{`x`:0}", 0 },
    { "{`/a~1b/0`:1,`/c`:2}", "{`a/b`:[1],`c`:2}", 1 },
    { "{`/a~1b/0`:1,`/c`:2}", "{`a/b`:[1],`c`:3}", 0 },
};

TEST_ROWS(a_record_runs_only_if_every_condition_holds, conditions)
{
    AUTO_FREE char *members = string_format("`when`:%s", row->when);
    DONE(request_done) struct request request;
    struct error err;
    ck_assert_int_eq(decode(members, row->record, &request, &err), row->runs);
}

static const struct {
    const char *id, *key;
} keys[] = {
    { "`a-1`", "a-1" },
    { "17", "17" },
    { "17.0", "17" },
    { "`17`", "17" },
    { "`017`", "017" },
    { "1.5", "1.5" },
    { "123456789012345678901234", "123456789012345678901234" },
    { "null", NULL },
    { "` `", NULL },
    { "true", NULL },
    { "{}", NULL },
};

TEST_ROWS(the_key_comes_from_the_whole_record_and_the_input_from_a_part, keys)
{
    AUTO_FREE char *record = string_format("{`id`:%s,`order`:{`id`:0}}", row->id);
    DONE(request_done) struct request request;
    struct error err;
    int status =
        decode("`input_from`:`/order`,`idempotency_key_from`:`/id`", record, &request, &err);
    if (!row->key) {
        ASSERT_FAILS(status, ERR_INVALID_REQUEST, "a string or a number at /id");
        return;
    }
    ck_assert_int_eq(status, 1);
    ck_assert_str_eq(request.idempotency_key, row->key);
    assert_json(request.input, "{`id`:0}");
}

static const struct {
    const char *bytes, *complaint;
} unusable[] = {
    { "", "is empty" },
    { "{\"output\":", "not valid JSON" },
    { "{\"output\":null}", "null at /output" },
    { "{\"output\":[]}", "an array at /output" },
    { "{}", "at /output" },
};

TEST_ROWS(a_record_without_an_object_for_input_is_refused, unusable)
{
    AUTO_JSON struct json *policy =
        test_json("{`unit`:`u`,`start`:`latest`,`input_from`:`/output`}");
    DONE(request_done) struct request request;
    struct error err;
    ASSERT_FAILS(read_bytes(policy, row->bytes, &request, &err), ERR_INVALID_REQUEST,
                 row->complaint);
}
