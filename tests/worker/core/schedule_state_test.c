#include "worker/core/schedule_state.h"

#include "shared/base/clock.h"
#include "shared/base/text.h"
#include "tests/support/test.h"

#define LINE "0 * * * *"
#define HOUR SECONDS_PER_HOUR

static struct schedule hourly(enum overlap overlap, enum missed missed, const struct json *request)
{
    struct schedule schedule = {
        .name = "s", LINE, "UTC", "t", request, .overlap = overlap, missed
    };
    struct error err;
    ASSERT_OK(cron_parse(LINE, &schedule.timetable.cron, &err));
    return schedule;
}

static struct json *state_through_first_hour(void)
{
    return test_json("{`name`:`s`,`revision`:4,`cron`:`" LINE "`,`zone`:`UTC`,`through`:3600}");
}

static int hour_of(const struct json *event, const char *key)
{
    int64_t unix_ms;
    ck_assert(clock_parse(json_get_string(event, key), &unix_ms, NULL));
    return (int)(unix_ms / MS_PER_HOUR);
}

/* Such as "missed 2-3, fired 4-4", in hours. The caller frees it. */
static char *summarise(const struct json *next)
{
    struct buffer text = { 0 };
    int64_t first = 0, last = 0;
    size_t fired = 0;
    JSON_FOR_EACH(event, json_at(next, "/pending/events")) {
        if (json_get(event, "cause"))
            buffer_printf(&text, "%s%s %d-%d", text.size ? ", " : "",
                          json_get_string(event, "cause"), hour_of(event, "first_tick"),
                          hour_of(event, "last_tick"));
        fired += text_equal(json_get_string(event, "event"), "tick_fired");
    }
    ck_assert_uint_eq(json_count(json_at(next, "/pending/ticks")), fired);
    JSON_FOR_EACH(tick, json_at(next, "/pending/ticks")) {
        last = json_integer(tick, 0) / HOUR;
        first = first ? first : last;
    }
    if (fired > 0)
        buffer_printf(&text, "%sfired %d-%d", text.size ? ", " : "", (int)first, (int)last);
    return buffer_take_text(&text);
}

static const struct {
    enum overlap overlap;
    enum missed missed;
    struct situation situation;
    const char *decision;
} cases[] = {
    { OVERLAP_SKIP, MISSED_LATEST, { 2 * HOUR - 1, 0, false }, "" },
    { OVERLAP_SKIP, MISSED_LATEST, { 0, 0, false }, "" }, /* The clock has gone back. */
    { OVERLAP_SKIP, MISSED_LATEST, { 2 * HOUR, 0, false }, "fired 2-2" },
    { OVERLAP_SKIP, MISSED_LATEST, { 2 * HOUR, 0, true }, "overlap 2-2" },
    { OVERLAP_QUEUE, MISSED_LATEST, { 2 * HOUR, 0, true }, "fired 2-2" },
    { OVERLAP_ALLOW, MISSED_LATEST, { 2 * HOUR, 0, true }, "fired 2-2" },
    { OVERLAP_SKIP,
      MISSED_LATEST,
      { 5 * HOUR + 900, 5 * HOUR + 900, false },
      "missed 2-4, fired 5-5" },
    { OVERLAP_SKIP, MISSED_LATEST, { 5 * HOUR + 9, 5 * HOUR + 9, true }, "" },
    { OVERLAP_SKIP, MISSED_LATEST, { 6 * HOUR, 5 * HOUR + 9, true }, "missed 2-5, overlap 6-6" },
    { OVERLAP_SKIP, MISSED_SKIP, { 5 * HOUR + 60, 0, false }, "missed 2-4, fired 5-5" },
    { OVERLAP_SKIP, MISSED_SKIP, { 5 * HOUR + 61, 0, true }, "missed 2-5" },
    { OVERLAP_SKIP, MISSED_ALL, { 2 * HOUR, 0, true }, "overlap 2-2" },
    { OVERLAP_SKIP, MISSED_ALL, { 5 * HOUR, 0, true }, "fired 2-5" },
    { OVERLAP_SKIP, MISSED_ALL, { 9000 * HOUR, 0, false }, "missed 2-8900, fired 8901-9000" },
};

TEST_ROWS(each_tick_that_is_due_is_fired_or_skipped_with_a_cause, cases)
{
    AUTO_JSON struct json *request = test_json("{`unit`:`u`}");
    AUTO_JSON struct json *state = state_through_first_hour();
    const struct schedule schedule = hourly(row->overlap, row->missed, request);
    int64_t due;
    AUTO_JSON struct json *next = schedule_state_decide(state, &schedule, &row->situation, &due);
    AUTO_FREE char *decision = summarise(next);
    ck_assert_str_eq(decision, row->decision);
    if (!next) {
        ck_assert_int_eq(due, row->situation.now < 2 * HOUR ? 2 * HOUR : row->situation.now + 1);
        return;
    }

    AUTO_FREE char *stored = json_print(next, JSON_COMPACT);
    AUTO_JSON struct json *read = schedule_state_read(slice_of(stored));
    AUTO_JSON struct json *settled = schedule_state_settle(read);
    ck_assert_int_eq(schedule_state_revision(settled), 6);
    ck_assert_ptr_null(schedule_state_decide(settled, &schedule, &row->situation, &due));
    ck_assert_int_eq(due, (row->situation.now / HOUR + 1) * HOUR);
}

static const char *const other_states[] = {
    "null",
    "{`name`:`s`,`revision`:4,`cron`:`5 * * * *`,`zone`:`UTC`,`through`:3600}",
    "{`name`:`s`,`revision`:4,`cron`:`" LINE "`,`zone`:`Asia/Tokyo`,`through`:3600}",
    "{`name`:`s`,`revision`:4,`cron`:null,`zone`:null,`through`:3600}",
};

TEST_ROWS(a_schedule_that_is_new_or_changed_makes_up_nothing, other_states)
{
    AUTO_JSON struct json *state = test_json(*row);
    const struct schedule schedule = hourly(OVERLAP_SKIP, MISSED_ALL, NULL);
    const struct situation situation = { .now = 9 * HOUR + 5 };
    int64_t due;
    AUTO_JSON struct json *next = schedule_state_decide(state, &schedule, &situation, &due);
    assert_json(json_get(next, "pending"),
                "{`events`:[{`event`:`schedule_changed`,`schedule`:`s`,`cron`:`" LINE
                "`,`zone`:`UTC`,`since`:`1970-01-01T09:00:05Z`}]}");
    AUTO_JSON struct json *settled = schedule_state_settle(next);
    ck_assert_ptr_null(schedule_state_decide(settled, &schedule, &situation, &due));
    ck_assert_int_eq(due, 10 * HOUR);
}

TEST(a_removal_is_noted_once_and_a_slow_clock_takes_no_tick_back)
{
    AUTO_JSON struct json *state = state_through_first_hour();
    const struct situation situation = { .now = HOUR - 5 };
    int64_t due;
    AUTO_JSON struct json *next = schedule_state_decide(state, NULL, &situation, &due);
    AUTO_JSON struct json *settled = schedule_state_settle(next);
    assert_json(settled, "{`schema`:`runfleet.schedule/1`,`revision`:6,`name`:`s`,`cron`:null,"
                         "`zone`:null,`through`:3600}");
    ck_assert_ptr_null(schedule_state_decide(settled, NULL, &situation, &due));
}

#define SOUND "`schema`:`runfleet.schedule/1`,`name`:`s`,`revision`:1"
static const char *const damaged_states[] = {
    "[]",
    "{`schema`:`runfleet.schedule/2`,`name`:`s`,`revision`:1,`through`:1}",
    "{" SOUND "}",
    "{" SOUND ",`through`:9223372036854775807}",
    "{" SOUND ",`through`:1,`pending`:{`events`:[]}}",
    "{" SOUND ",`through`:1,`pending`:{`events`:[{}]}}",
    "{" SOUND ",`through`:1,`pending`:{`events`:[{`event`:`tick_fired`}],`ticks`:[1]}}",
};

TEST_ROWS(a_damaged_state_is_passed_over, damaged_states)
{
    AUTO_JSON struct json *state = test_json(*row);
    AUTO_FREE char *text = json_print(state, JSON_COMPACT);
    ck_assert_ptr_null(schedule_state_read(slice_of(text)));
}
