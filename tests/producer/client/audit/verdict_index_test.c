#include "producer/client/audit/verdict_index.h"

#include "shared/record/deferred.h"
#include "shared/record/delayed.h"
#include "shared/record/parent.h"
#include "shared/record/run_id.h"
#include "tests/support/test.h"

static const struct kafka_header named = { HEADER_RUN_ID, { "o", 1 } };
static const struct kafka_record order = {
    "orders", 0, 7, .value = { "{\"items\":[{},{},{}]}", 20 }, .headers = &named, .header_count = 1,
};

/* `which` is the digit of an element, or "w" for the whole record. */
static struct json *describe(const struct kafka_record *record, char which)
{
    AUTO_FREE char *text =
        string_format("{`run_id`:`o`,`source`:{`topic`:`%s`,`partition`:%d,`offset`:%d}}",
                      record->topic, (int)record->partition, (int)record->offset);
    struct json *run = test_json(text);
    const struct parent parent = parent_of("o", which - '0', 3);
    AUTO_FREE char *run_id = string_format("o:%c", which);
    if (parent_is_set(&parent))
        json_put_string(run, "run_id", run_id);
    parent_describe(&parent, run);
    return run;
}

static char *print_result(char which)
{
    AUTO_JSON struct json *result = describe(&order, which);
    json_put_string(result, "schema", "runfleet.result/1");
    return json_print(result, JSON_COMPACT);
}

static void audit(struct verdict_index *index, const char *name, const struct kafka_record *record,
                  char which)
{
    AUTO_JSON struct json *event = describe(record, which);
    AUTO_FREE char *result = print_result(which);
    json_put_string(event, "request_digest", digest_of(record->value).text);
    json_put_string(event, "result_digest", digest_of(slice_of(result)).text);
    json_put_string(event, "record", "result");
    if (record != &order)
        json_put_string(json_put(event, "origin", json_new_object()), "topic", order.topic);
    AUTO_FREE char *text = json_print(event, JSON_COMPACT);
    struct audit_entry entry = { .bytes = slice_of(text) };
    memcpy(entry.event, name, strlen(name));
    verdict_index_take(&entry, true, index);
}

static void check_results(struct verdict_index *index, const char *results, struct json *findings)
{
    for (; *results; results++) {
        AUTO_FREE char *result = print_result(*results);
        verdict_index_check_result(
            index, &(struct kafka_record){ "results", .value = slice_of(result) }, findings);
    }
}

static void check_request(const struct verdict_index *index, const struct kafka_record *record,
                          struct json *findings)
{
    AUTO_JSON struct json *document =
        test_json("{`unit`:`mail`,`for_each`:`/items`,`start`:`earliest`}");
    AUTO_FREE struct binding *binding = NULL;
    struct error err;
    ASSERT_OK(binding_read(document, &binding, &err));
    const struct policy policy = { .binding = binding };
    const struct consumed_request request = { record, record == &order ? NULL : &order, &policy,
                                              true };
    ASSERT_OK(verdict_index_check_request(index, &request, findings, &err));
}

static void assert_findings(const struct json *findings, const char *expected)
{
    AUTO_BUFFER struct buffer found = { 0 };
    JSON_FOR_EACH(finding, findings) {
        AUTO_FREE char *text = string_format("%s %s;", json_get_string(finding, "finding"),
                                             json_get_string(finding, "run_id"));
        buffer_add_slice(&found, slice_of(text));
    }
    ck_assert_str_eq(buffer_text(&found), expected);
}

static const struct {
    const char *verdicts, *results, *refused, *findings;
} records[] = {
    { "012", "012", "", "" },
    { "2101", "1021", "", "" },
    { "02", "02", "", "no_verdict o:1;" },
    { "111", "111", "", "no_verdict o:0;no_verdict o:2;" },
    { "012", "011", "", "no_result o:2;" },
    { "01", "012", "", "result_unaudited o:2;no_verdict o:2;" },
    { "012", "02", "1", "result_refused o:1;" },
    { "012", "0", "1", "result_refused o:1;no_result o:2;" },
    { "", "", "", "no_verdict o;" },
    { "w", "w", "", "" },
    { "0w", "0w", "", "" },
    { "w0", "0", "", "no_result o;" },
};

TEST_ROWS(a_record_is_answered_only_when_each_element_is, records)
{
    DONE(verdict_index_done) struct verdict_index index = { 0 };
    for (const char *at = row->verdicts; *at; at++)
        audit(&index, "finished", &order, *at);
    for (const char *at = row->refused; *at; at++)
        audit(&index, "delivery_refused", &order, *at);
    AUTO_JSON struct json *findings = json_new_array();
    check_results(&index, row->results, findings);
    check_request(&index, &order, findings);
    assert_findings(findings, row->findings);
}

static const struct {
    const char *verdicts, *results, *findings;
} copies[] = {
    { "1", "1", "" },
    { "1", "", "no_result o:1;" },
    { "", "", "no_verdict o:1;" },
};

TEST_ROWS(a_copy_of_one_element_needs_only_its_own_verdict, copies)
{
    AUTO_FREE struct kafka_record *whole = deferred_copy(&order, "deferred", "o:1", "dead:0");
    AUTO_FREE struct kafka_record *copy = parent_mark(whole, &(struct parent){ "o", 1, 3 });
    DONE(verdict_index_done) struct verdict_index index = { 0 };
    for (const char *at = row->verdicts; *at; at++)
        audit(&index, "finished", copy, *at);
    AUTO_JSON struct json *findings = json_new_array();
    check_results(&index, row->results, findings);
    check_request(&index, copy, findings);
    assert_findings(findings, row->findings);
}

static const struct {
    const char *verdicts;
    bool has_copy;
    const char *findings;
} delays[] = {
    { "0", true, "" },
    { "012", false, "" },
    { "02", false, "delay_lost o:1;" },
    { "", false, "delay_lost o;" },
};

TEST_ROWS(a_delayed_record_is_lost_if_its_copy_goes_before_its_last_element, delays)
{
    DONE(verdict_index_done) struct verdict_index index = { 0 };
    AUTO_FREE struct kafka_record *copy =
        delayed_copy("delayed", &order, 1, &(struct delayed_terms){ 5, .run_id = slice_of("o") });
    if (row->has_copy)
        delay_index_take_copy(&index.delays, copy);
    audit(&index, "delayed", &order, 'w');
    for (const char *at = row->verdicts; *at; at++)
        audit(&index, "finished", &order, *at);
    AUTO_JSON struct json *findings = json_new_array();
    MAP_FOR_EACH(delay, &index.delays.audited, struct audited_delay)
        verdict_index_check_delay(&index, delay, findings);
    check_results(&index, row->verdicts, findings);
    check_request(&index, &order, findings);
    assert_findings(findings, row->findings);
}

TEST(a_record_whose_schema_cannot_be_had_is_not_taken_for_skipped)
{
    AUTO_JSON struct json *document =
        test_json("{`unit`:`mail`,`format`:`registry`,`start`:`earliest`}");
    AUTO_FREE struct binding *binding = NULL;
    struct error err;
    ASSERT_OK(binding_read(document, &binding, &err));
    const struct kafka_record framed = { "orders", 0, 7, .value = { "\0\0\0\0\1\2", 6 } };
    const struct consumed_request request = { &framed,
                                              .policy = &(struct policy){ .binding = binding } };
    const struct verdict_index index = { 0 };
    AUTO_JSON struct json *findings = json_new_array();
    ASSERT_FAILS(verdict_index_check_request(&index, &request, findings, &err), ERR_UNREACHABLE,
                 "offset 7 of partition 0 of orders");
    assert_findings(findings, "");
}
