#include "shared/base/clock.h"

#include "tests/support/test.h"

#define NOON_MS INT64_C(1769860800000)

static const struct {
    int64_t unix_ms;
    const char *text;
} stamps[] = {
    { 0, "1970-01-01T00:00:00.000Z" },
    { -1, "1969-12-31T23:59:59.999Z" },
    { 1709164800007, "2024-02-29T00:00:00.007Z" },
    { 253402300799999, "9999-12-31T23:59:59.999Z" },
};

TEST_ROWS(a_time_is_written_in_utc_and_read_back, stamps)
{
    struct timestamp stamp = clock_format(row->unix_ms);
    ck_assert_str_eq(stamp.text, row->text);
    int64_t unix_ms;
    ck_assert(clock_parse(row->text, &unix_ms, NULL));
    ck_assert_int_eq(unix_ms, row->unix_ms);
}

static const struct {
    const char *text;
    int64_t after_noon_ms;
    bool has_zone;
} spellings[] = {
    { "2026-01-31", -12 * 3600000, false },   { "2026-01-31 12:00", 0, false },
    { "2026-01-31t12:00:01,5z", 1500, true }, { "2026-01-31T12:00:00.123999Z", 123, true },
    { "2026-01-31T11:59:60Z", 0, true },      { "2026-01-31T17:30+05:30", 0, true },
    { "2026-01-31T08:30-0330", 0, true },     { "2026-02-01T01:00+13", 0, true },
};

TEST_ROWS(the_usual_spellings_are_read, spellings)
{
    int64_t unix_ms;
    bool has_zone = !row->has_zone;
    ck_assert(clock_parse(row->text, &unix_ms, &has_zone));
    ck_assert_int_eq(unix_ms - NOON_MS, row->after_noon_ms);
    ck_assert_int_eq(has_zone, row->has_zone);
}

static const char *const non_times[] = {
    "",
    "2026-1-31",
    "2026-02-29",
    "2026-00-10",
    "2026-13-01",
    "2026-01-00",
    "2026-01-31Z",
    "2026-01-31T12",
    "2026-01-31T24:00",
    "2026-01-31T12:60",
    "2026-01-31T12:00:00.",
    "2026-01-31T12:00+1",
    "2026-01-31T12:00+01:",
    "2026-01-31T12:00Z ",
    "2026-01-31T12:00.5Z", /* To ISO 8601 that is half a minute, not half a second. */
};

TEST_ROWS(what_is_not_a_time_is_refused, non_times)
{
    int64_t unix_ms;
    ck_assert_msg(!clock_parse(*row, &unix_ms, NULL), "%s was read", *row);
}
