#include "producer/client/preview/forecast.h"

#include <string.h>

#include "producer/output/preview_text.h"
#include "shared/record/run_id.h"
#include "shared/unit/loader.h"
#include "tests/support/policies.h"
#include "tests/support/test.h"

#define NOW_MS INT64_C(1900000000000)
#define WORDS "`unit`:`words-native`"

enum knowledge {
    NO_UNITS,
    ALL_UNITS,
    SOME_UNITS
};

static struct forecast make(const char *members, const char *quoted, enum knowledge knowledge)
{
    DONE(policies_done) struct policies policies = { 0 };
    DONE(catalog_done) struct catalog catalog = { 0 };
    struct error err;
    ASSERT_OK(units_load("ops/examples/native", NULL, &catalog, &err));
    const struct forecaster forecaster = { test_bound_policy(members, &policies),
                                           knowledge == NO_UNITS ? NULL : &catalog,
                                           knowledge == SOME_UNITS, NOW_MS };
    AUTO_FREE char *value = string_copy(quoted);
    for (char *quote = value; (quote = strchr(quote, '`'));)
        *quote = '"';
    const struct kafka_record record = {
        forecaster.policy->topic, .timestamp_ms = NOW_MS - 1000,
        .value = slice_of(value), .headers = &(struct kafka_header){ HEADER_RUN_ID, slice_of("r") },
        .header_count = 1,
    };
    struct forecast forecast;
    ASSERT_OK(forecast_make(&forecaster, &record, &forecast, &err));
    return forecast;
}

static const struct {
    const char *members, *value;
    enum knowledge knowledge;
    const char *outcome, *pointer, *part;
} records[] = {
    { WORDS ",`input_from`:`/o`,`idempotency_key_from`:`/id`,`labels_from`:{`c`:`/id`},"
            "`delay_seconds`:61",
      "{`id`:7,`o`:{`n`:1}}", NO_UNITS, "run", "/runs",
      "[{`outcome`:`run`,`run_id`:`r`,`reason`:null,`message`:null,`labels`:{`c`:`7`},"
      "`kind`:`unit`,`unit`:`words-native`,`idempotency_key`:`7`,"
      "`due_at`:`2030-03-17T17:47:40.000Z`,`input`:{`n`:1}}]" },
    { WORDS, "{}", NO_UNITS, "run", "/runs/0/idempotency_key", "`r`" },
    { WORDS, "{`text`:`a`}", ALL_UNITS, "run", "/runs/0/reason", "null" },
    { WORDS, "{`text`:3}", ALL_UNITS, "rejected", "/runs/0/reason", "`input_invalid`" },
    { WORDS, "{", NO_UNITS, "rejected", "/runs/0/reason", "`invalid_request`" },
    { WORDS ",`idempotency_key_from`:`/id`", "{}", NO_UNITS, "rejected", "/runs/0/run_id", "`r`" },
    { "`unit`:`absent`", "{}", ALL_UNITS, "held", "/runs/0/reason", "`unit_not_found`" },
    { "`unit`:`absent`", "{}", SOME_UNITS, "run", "/runs/0/unit", "`absent`" },
    { WORDS ",`runtimes`:[`command`]", "{}", ALL_UNITS, "held", "/runs/0/reason",
      "`runtime_not_allowed`" },
    { WORDS ",`when`:{`/a`:1}", "{}", ALL_UNITS, "skipped", "/runs", "[]" },
    { "`routes`:[{`unit`:`a`,`when`:{`/a`:1}},{`unit`:`b`}]", "{}", NO_UNITS, "run", "/route",
      "1" },
    { WORDS ",`for_each`:`/l`,`idempotency_key_from`:`/id`", "{`id`:7,`l`:[3,{}]}", NO_UNITS, "run",
      "/runs/1/idempotency_key", "`7:1`" },
    { WORDS ",`for_each`:`/l`", "{`l`:[3]}", NO_UNITS, "rejected", "/runs/0/run_id", "`r:0`" },
    { NULL, "{`unit`:`u`,`run_id`:`mine`}", NO_UNITS, "run", "/runs/0/idempotency_key", "`mine`" },
    { NULL, "{`unit`:`u`}", ALL_UNITS, "rejected", "/runs/0/reason", "`unit_not_found`" },
    { NULL, "{`exec`:{`argv`:[`true`]}}", NO_UNITS, "rejected", "/runs/0/reason",
      "`kind_not_allowed`" },
    { NULL, "{`unit`:`u`,`deadline`:`2020-01-01T00:00:00Z`}", NO_UNITS, "rejected",
      "/runs/0/reason", "`deadline_passed`" },
};

TEST_ROWS(a_forecast_says_what_a_worker_would_do, records)
{
    DONE(forecast_done) struct forecast forecast = make(row->members, row->value, row->knowledge);
    ck_assert_str_eq(json_get_string(forecast.row, "outcome"), row->outcome);
    assert_json(json_at(forecast.row, row->pointer), row->part);
}

TEST(a_long_list_is_counted_whole_and_shown_in_part)
{
    AUTO_BUFFER struct buffer value = { 0 };
    buffer_printf(&value, "{`note`:`%020000d`,`l`:[{}", 0);
    for (int i = 1; i < 500; i++)
        buffer_add_text(&value, ",{}");
    buffer_add_text(&value, "]}");
    DONE(forecast_done)
    struct forecast forecast = make(WORDS ",`for_each`:`/l`,`input_from`:``", value.data, NO_UNITS);
    ck_assert_uint_eq(forecast.runs[FORECAST_RUN], 500);
    AUTO_FREE char *runs = json_print(json_get(forecast.row, "runs"), JSON_COMPACT);
    ck_assert_uint_lt(strlen(runs), FORECAST_BYTES_MAX + KIB);

    AUTO_BUFFER struct buffer text = { 0 };
    preview_add_row(&text, forecast.row);
    assert_contains(text.data, "  and 490 more of its 500 elements");
    assert_contains(text.data, "more bytes)");
    ck_assert_uint_lt(text.size, 8 * KIB);
}

static const char *const policies_that_quote[] = {
    WORDS ",`idempotency_key_from`:`/s`,`labels_from`:{`l`:`/s`}",
    WORDS ",`when`:{`/s`:1}",
};

TEST_ROWS(text_of_a_record_cannot_steer_a_terminal, policies_that_quote)
{
    DONE(forecast_done)
    struct forecast forecast = make(*row, "{`s`:`\\u001b[2J\\u009b\\r\\u202e\\u007f`}", NO_UNITS);
    AUTO_BUFFER struct buffer text = { 0 };
    preview_add_row(&text, forecast.row);
    assert_contains(text.data, "[2J\\u009b");
    for (const char *at = text.data; *at; at++)
        ck_assert(*at == '\n' || (*at >= ' ' && *at <= '~'));
}
