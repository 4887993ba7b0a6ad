#include "shared/schedule/zone.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "shared/schedule/cron.h"

#define HEADER_BYTES 44
#define COUNTS_AT 20
#define TYPE_BYTES 6
#define DAYS_PER_WEEK 7
#define LAST_WEEK 5
/* RFC 8536 allows no more hours in an offset, and in the time of a yearly change. */
#define LARGEST_OFFSET_HOURS 26
#define LATEST_CHANGE_HOURS 167

/* From `time` on, the clocks have `offset`. */
struct change {
    int64_t time, offset;
};

/* A change in each year: at `seconds` on the clock, on the `week`th `weekday` of `month`. */
struct yearly_change {
    int64_t month, week, weekday, seconds;
};

struct zone {
    struct change *changes; /* In order. The first is at ZONE_EARLIEST. */
    size_t count;

    /* What follows the last change. */
    bool has_summer;
    int64_t winter_offset, summer_offset;
    struct yearly_change to_summer, to_winter;
};

/* The last line of the file, such as CET-1CEST,M3.5.0,M10.5.0/3. Each function here moves `*at`
 * past what it has read, and gives false if the text is something else. */

static bool skip(const char **at, char wanted)
{
    bool is_there = **at == wanted;
    *at += is_there;
    return is_there;
}

static bool skip_name(const char **at)
{
    const char *start = *at;
    if (skip(at, '<')) {
        *at = strchrnul(*at, '>');
        return skip(at, '>');
    }
    while (isalpha((unsigned char)**at))
        ++*at;
    return *at > start;
}

static bool read_number(const char **at, int64_t least, int64_t most, int64_t *ret_number)
{
    const char *start = *at;
    for (*ret_number = 0; isdigit((unsigned char)**at) && *ret_number <= most; ++*at)
        *ret_number = *ret_number * 10 + (**at - '0');
    return *at > start && *ret_number >= least && *ret_number <= most;
}

/* [+-]HOURS[:MINUTES[:SECONDS]] */
static bool read_duration(const char **at, int64_t hours_most, int64_t *ret_seconds)
{
    int64_t sign = !skip(at, '+') && skip(at, '-') ? -1 : 1;
    int64_t hours, minutes = 0, seconds = 0;
    if (!read_number(at, 0, hours_most, &hours) ||
        (skip(at, ':') && !read_number(at, 0, 59, &minutes)) ||
        (skip(at, ':') && !read_number(at, 0, 59, &seconds)))
        return false;
    *ret_seconds = sign * (hours * SECONDS_PER_HOUR + minutes * SECONDS_PER_MINUTE + seconds);
    return true;
}

/* The line counts westwards. */
static bool read_offset(const char **at, int64_t *ret_offset)
{
    int64_t behind;
    if (!read_duration(at, LARGEST_OFFSET_HOURS, &behind))
        return false;
    *ret_offset = -behind;
    return true;
}

/* No zone of tzdata uses the other form, which names a day of the year. */
static bool read_yearly_change(const char **at, struct yearly_change *change)
{
    change->seconds = 2 * SECONDS_PER_HOUR;
    return skip(at, ',') && skip(at, 'M') && read_number(at, 1, 12, &change->month) &&
           skip(at, '.') && read_number(at, 1, LAST_WEEK, &change->week) && skip(at, '.') &&
           read_number(at, 0, DAYS_PER_WEEK - 1, &change->weekday) &&
           (!skip(at, '/') || read_duration(at, LATEST_CHANGE_HOURS, &change->seconds));
}

static bool read_last_line(const char *at, struct zone *zone)
{
    if (!skip(&at, '\n'))
        return false;
    if (*at != '\n' && !(skip_name(&at) && read_offset(&at, &zone->winter_offset)))
        return false;
    zone->has_summer = *at != '\n';
    zone->summer_offset = zone->winter_offset + SECONDS_PER_HOUR;
    return !zone->has_summer ||
           (skip_name(&at) && (*at == ',' || read_offset(&at, &zone->summer_offset)) &&
            read_yearly_change(&at, &zone->to_summer) &&
            read_yearly_change(&at, &zone->to_winter) && *at == '\n');
}

/* The tables. A file has them twice: with times of 4 bytes, and then of 8. */

struct tables {
    size_t change_count, type_count, leap_count;
    const unsigned char *times, *type_numbers, *types;
};

static int64_t read_signed(const unsigned char *bytes, size_t size)
{
    uint64_t value = bytes[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return (int64_t)value;
}

/* Moves `rest` past a header and its tables. */
static bool find_tables(struct slice *rest, size_t time_bytes, struct tables *ret_tables)
{
    enum {
        UNIVERSAL,
        STANDARD,
        LEAPS,
        CHANGES,
        TYPES,
        LETTERS,
        COUNT
    };
    if (rest->size < HEADER_BYTES || !slice_starts_with(*rest, "TZif"))
        return false;
    const unsigned char *start = (const unsigned char *)rest->data;
    size_t counts[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        if ((counts[i] = (uint32_t)read_signed(start + COUNTS_AT + 4 * i, 4)) > rest->size)
            return false;

    size_t types_at = HEADER_BYTES + counts[CHANGES] * (time_bytes + 1);
    size_t size = types_at + counts[TYPES] * TYPE_BYTES + counts[LETTERS] +
                  counts[LEAPS] * (time_bytes + 4) + counts[STANDARD] + counts[UNIVERSAL];
    if (size > rest->size || counts[TYPES] == 0)
        return false;
    *ret_tables = (struct tables){
        counts[CHANGES],
        counts[TYPES],
        counts[LEAPS],
        .times = start + HEADER_BYTES,
        .type_numbers = start + types_at - counts[CHANGES],
        .types = start + types_at,
    };
    *rest = slice_from(*rest, size);
    return true;
}

static bool add_change(struct zone *zone, const struct tables *tables, int64_t time, size_t type)
{
    if (type >= tables->type_count || time >= ZONE_LATEST ||
        (zone->count > 0 && time <= zone->changes[zone->count - 1].time))
        return false;
    int64_t offset = read_signed(tables->types + type * TYPE_BYTES, 4);
    zone->changes[zone->count++] = (struct change){ time, offset };
    return llabs(offset) <= LARGEST_OFFSET_HOURS * SECONDS_PER_HOUR;
}

static bool read_changes(const struct tables *tables, struct zone *zone)
{
    zone->changes = memory_zeroed(tables->change_count + 1, sizeof *zone->changes);
    bool is_sound = add_change(zone, tables, ZONE_EARLIEST, 0);
    for (size_t i = 0; is_sound && i < tables->change_count; i++)
        is_sound = add_change(zone, tables, read_signed(tables->times + 8 * i, 8),
                              tables->type_numbers[i]);
    return is_sound;
}

int zone_parse(struct slice bytes, struct zone **ret_zone, struct error *err)
{
    AUTO(zone_free) struct zone *zone = NEW(struct zone);
    struct tables tables;
    if (!find_tables(&bytes, 4, &tables) || !find_tables(&bytes, 8, &tables) ||
        !read_changes(&tables, zone))
        return error_set(err, ERR_MALFORMED, "it is not a whole TZif file of version 2 or later");
    if (tables.leap_count > 0)
        return error_set(err, ERR_MALFORMED, "it counts leap seconds, which Unix time does not");
    AUTO_FREE char *line = memory_copy(bytes.data, bytes.size);
    if (!read_last_line(line, zone))
        return error_set(err, ERR_MALFORMED, "its rule for future years cannot be read");
    *ret_zone = TAKE(zone);
    return 0;
}

void zone_free(struct zone *zone)
{
    if (zone)
        free(zone->changes);
    free(zone);
}

/* Looking up. `year` counts from 1900, as in a struct tm. */

static int64_t wall_time_in(int year, const struct yearly_change *change)
{
    /* The last week of a month is the one before the first week of the next. */
    bool is_last = change->week == LAST_WEEK;
    struct tm first = { .tm_year = year, .tm_mon = (int)change->month - !is_last, .tm_mday = 1 };
    int64_t wall = timegm(&first);
    int64_t days = (change->weekday - first.tm_wday + DAYS_PER_WEEK) % DAYS_PER_WEEK +
                   (is_last ? -1 : change->week - 1) * DAYS_PER_WEEK;
    return wall + days * SECONDS_PER_DAY + change->seconds;
}

/* Cuts the period around `time` short at `change`. */
static void narrow(struct zone_period *period, int64_t time, struct change change)
{
    if (change.time > time && change.time < period->ends)
        period->ends = change.time;
    if (change.time <= time && change.time > period->begins)
        *period = (struct zone_period){ change.time, period->ends, change.offset };
}

struct zone_period zone_period(const struct zone *zone, int64_t time)
{
    struct zone_period period = { ZONE_EARLIEST, ZONE_LATEST, zone ? zone->changes[0].offset : 0 };
    for (size_t i = 1; zone && i < zone->count; i++)
        narrow(&period, time, zone->changes[i]);
    if (!zone || !zone->has_summer || period.ends < ZONE_LATEST)
        return period;

    struct tm date;
    gmtime_r(&(time_t){ time }, &date);
    for (int year = date.tm_year - 1; year <= date.tm_year + 1; year++) {
        int64_t summer = wall_time_in(year, &zone->to_summer) - zone->winter_offset;
        int64_t winter = wall_time_in(year, &zone->to_winter) - zone->summer_offset;
        narrow(&period, time, (struct change){ summer, zone->summer_offset });
        narrow(&period, time, (struct change){ winter, zone->winter_offset });
    }
    return period;
}
