#include "shared/schedule/timetable.h"

#include "shared/base/file.h"
#include "shared/record/tick.h"
#include "tests/support/test.h"

static struct buffer zone_file(const char *name)
{
    AUTO_FREE char *path = string_format("/usr/share/zoneinfo/%s", name);
    struct buffer bytes = { 0 };
    struct error err;
    ASSERT_OK(file_read(AT_FDCWD, path, MIB, &bytes, &err));
    return bytes;
}

static int64_t seconds_of(const char *text)
{
    int64_t unix_ms;
    ck_assert(clock_parse(text, &unix_ms, NULL));
    return unix_ms / MS_PER_SECOND;
}

/* `ticks` are the next ones after `after`. */
static const struct {
    const char *line, *zone, *after, *ticks;
} cases[] = {
    { "0 2 * * *", NULL, "2030-01-01T02:00", "2030-01-02T02:00 2030-01-03T02:00" },
    { " 0\t2  ? * * ", NULL, "2030-01-01T01:59:59", "2030-01-01T02:00" },
    { "0 0 2 * * ?", NULL, "2030-01-01T02:00", "2030-01-02T02:00" },
    { "0 0 2 ? * Thursday", NULL, "2030-01-01", "2030-01-03T02:00" },
    { "*/20 * * * * *", NULL, "2030-01-01T00:00:30", "2030-01-01T00:00:40 2030-01-01T00:01" },
    { "5/25,7 0-9/9 * * *", NULL, "2030-01-01T00:06",
      "2030-01-01T00:07 2030-01-01T00:30 2030-01-01T00:55 2030-01-01T09:05" },
    { "0 0 * * 7", NULL, "2030-01-01", "2030-01-06 2030-01-13" },
    { "0 0 * * Sat-SUN", NULL, "2030-01-01", "2030-01-05 2030-01-06 2030-01-12" },
    { "0 0 1 feb,December *", NULL, "2030-01-01", "2030-02-01 2030-12-01 2031-02-01" },
    { "0 0 13 * fri", NULL, "2030-01-05", "2030-01-11 2030-01-13 2030-01-18" },
    { "0 0 */2 * fri", NULL, "2030-01-01", "2030-01-11 2030-01-25" },
    { "0 0 30 2 mon", NULL, "2030-01-01", "2030-02-04" },
    { "0 0 31 * *", NULL, "2030-01-31", "2030-03-31 2030-05-31" },
    { "0 0 29 2 *", NULL, "2096-03-01", "2104-02-29" },
    { "@weekly", NULL, "2030-01-01", "2030-01-06" },
    { "@YEARLY", NULL, "2030-01-01", "2031-01-01" },
    { "30 2 * * *", "Europe/Berlin", "2030-03-30",
      "2030-03-30T02:30+01:00 2030-03-31T03:30+02:00 2030-04-01T02:30+02:00" },
    { "30 2 * * *", "Europe/Berlin", "2030-10-26T12:00",
      "2030-10-27T02:30+02:00 2030-10-28T02:30+01:00" },
    { "30 2 * * *", "Europe/Berlin", "2050-10-29T12:00",
      "2050-10-30T02:30+02:00 2050-10-31T02:30+01:00" },
    { "30 * * * *", "Europe/Berlin", "2030-03-31",
      "2030-03-31T00:30 2030-03-31T01:30 2030-03-31T02:30" },
    { "@hourly", "Europe/Berlin", "2030-10-26T23:00",
      "2030-10-27T00:00 2030-10-27T01:00 2030-10-27T02:00" },
    { "*/15 * * * *", "Europe/Berlin", "2030-10-27T00:30",
      "2030-10-27T00:45 2030-10-27T01:00 2030-10-27T01:15" },
    { "15 2 * * *", "Australia/Lord_Howe", "2030-10-05",
      "2030-10-06T02:45+11:00 2030-10-07T02:15+11:00" },
    { "45 * * * *", "Australia/Lord_Howe", "2030-04-07T01:00+11:00",
      "2030-04-07T01:45+11:00 2030-04-07T02:45+10:30" },
    { "*/15 * * * *", "Australia/Lord_Howe", "2030-04-07T01:30+11:00",
      "2030-04-07T01:45+11:00 2030-04-07T01:30+10:30 2030-04-07T01:45+10:30" },
};

TEST_ROWS(a_line_fires_at_these_moments, cases)
{
    struct timetable timetable = { 0 };
    struct error err;
    ASSERT_OK(cron_parse(row->line, &timetable.cron, &err));
    if (row->zone) {
        AUTO_BUFFER struct buffer bytes = zone_file(row->zone);
        ASSERT_OK(zone_parse(buffer_slice(&bytes), &timetable.zone, &err));
    }
    AUTO_STRINGS struct strings ticks = { 0 };
    strings_add_split(&ticks, row->ticks, ' ');
    int64_t start = seconds_of(row->after), time = start;
    for (size_t i = 0; i < ticks.count; i++) {
        int64_t previous = time;
        time = timetable_next(&timetable, time);
        struct timestamp found = tick_format(time),
                         wanted = tick_format(seconds_of(ticks.items[i]));
        ck_assert_str_eq(found.text, wanted.text);
        ck_assert_int_eq(timetable_last(&timetable, start, time), time);
        ck_assert_int_eq(timetable_last(&timetable, start, time - 1), previous);
    }
    zone_free(timetable.zone);
}

static const struct {
    const char *line, *complaint;
} wrong_lines[] = {
    { "", "this one has 0" },
    { "0 2 * *", "this one has 4" },
    { "0 0 2 * * * 2030", "this one has 7" },
    { "0 2 * * ? *", "here it is the month; six fields start with the second" },
    { "0 2 ? * MON-FRI *", "here it is the hour; six fields start with the second" },
    { "1,? 2 * * *", "? is only for the two day fields, and here it is the minute; write *" },
    { "0 2 * * * /bin/job", "\"/bin/job\" looks like a command, and a schedule takes none" },
    { "0 2 * * * cd /srv && make", "\"cd\" looks like a command" },
    { "@daily backup", "\"backup\" looks like a command" },
    { "0 0 2 * * mom", "such as mon" },
    { "@reboot", "@hourly" },
    { "@daily 5", "@hourly" },
    { "60 * * * *", "the minute must be from 0 to 59, not \"60\"" },
    { "0 24 * * *", "the hour must be" },
    { "0 0 0 * *", "the day of the month must be from 1" },
    { "0 0 L * *", "not \"L\"" },
    { "0 0 * 13 *", "such as feb" },
    { "0 0 * * 8", "the day of the week" },
    { "0 0 * * mo", "such as mon" },
    { "1,,2 * * * *", "not \"\"" },
    { "*-5 * * * *", "not \"*\"" },
    { "-5 * * * *", "not \"\"" },
    { "99999999999999999999 * * * *", "from 0 to 59" },
    { "0 22-2 * * *", "write 22-23,0-2" },
    { "*/0 * * * *", "a step of the minute must be from 1 to 60" },
    { "*/90 * * * *", "a step of the minute" },
    { "0 0 30 2 *", "never fire" },
    { "0 0 31 4,6,9,11 */2", "never fire" },
};

TEST_ROWS(a_wrong_line_is_refused_with_its_cause, wrong_lines)
{
    struct error err;
    ASSERT_FAILS(cron_parse(row->line, &(struct cron){ 0 }, &err), ERR_USAGE, row->complaint);
}

TEST(no_part_of_a_zone_file_passes_for_a_zone)
{
    AUTO_BUFFER struct buffer bytes = zone_file("Europe/Berlin");
    for (size_t size = 0; size < bytes.size; size++) {
        AUTO_FREE char *part = memory_copy(bytes.data, size);
        struct zone *zone = NULL;
        struct error err;
        ASSERT_FAILS(zone_parse((struct slice){ part, size }, &zone, &err), ERR_MALFORMED, "it");
    }
}
