#include "shared/base/clock.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

int64_t clock_monotonic_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t clock_monotonic_ms(void)
{
    return read_us(CLOCK_MONOTONIC) / 1000;
}

int64_t clock_unix_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

void clock_sleep_ms(int64_t duration_ms)
{
    nanosleep(&(struct timespec){ duration_ms / 1000, duration_ms % 1000 * 1000000 }, NULL);
}

struct timestamp clock_format(int64_t unix_ms)
{
    int milliseconds = (int)((unix_ms % 1000 + 1000) % 1000);
    time_t seconds = (unix_ms - milliseconds) / 1000;

    /* A run's times mostly fall within one second, and the calendar is the costly part. */
    static _Thread_local struct timestamp last;
    static _Thread_local time_t last_seconds;
    if (!*last.text || seconds != last_seconds) {
        struct tm fields = { 0 };
        gmtime_r(&seconds, &fields);
        strftime(last.text, sizeof last.text, "%Y-%m-%dT%H:%M:%S.000Z", &fields);
        last_seconds = seconds;
    }

    struct timestamp stamp = last;
    for (size_t end = strlen(stamp.text); end > 2 && milliseconds > 0; end--, milliseconds /= 10)
        stamp.text[end - 2] = (char)('0' + milliseconds % 10);
    return stamp;
}

static bool skip_one_of(const char **at, const char *characters)
{
    if (**at == '\0' || !strchr(characters, **at))
        return false;
    ++*at;
    return true;
}

static bool read_digits(const char **at, int count, int highest, int *ret_value)
{
    int value = 0;
    for (; count > 0; count--, ++*at) {
        if (!isdigit((unsigned char)**at))
            return false;
        value = value * 10 + (**at - '0');
    }
    *ret_value = value;
    return value <= highest;
}

static bool read_date(const char **at, int64_t *ret_ms)
{
    int year, month, day;
    if (!read_digits(at, 4, 9999, &year) || !skip_one_of(at, "-") ||
        !read_digits(at, 2, 12, &month) || !skip_one_of(at, "-") || !read_digits(at, 2, 31, &day))
        return false;

    struct tm fields = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    *ret_ms = timegm(&fields) * MS_PER_SECOND;
    return fields.tm_mon == month - 1; /* timegm() turns 30 February into March. */
}

static bool read_time_of_day(const char **at, int64_t *ret_ms)
{
    int hour, minute, second = 0;
    if (!read_digits(at, 2, 23, &hour) || !skip_one_of(at, ":") || !read_digits(at, 2, 59, &minute))
        return false;
    bool has_seconds = skip_one_of(at, ":");
    if (has_seconds && !read_digits(at, 2, 60, &second))
        return false;

    *ret_ms = ((hour * 60 + minute) * 60 + second) * MS_PER_SECOND;
    if (!has_seconds || !skip_one_of(at, ".,"))
        return true;
    const char *fraction = *at;
    for (int64_t weight = 100; isdigit((unsigned char)**at); weight /= 10, ++*at)
        *ret_ms += (**at - '0') * weight;
    return *at > fraction;
}

static bool read_zone(const char **at, int64_t *ret_offset_ms)
{
    if (skip_one_of(at, "Zz"))
        return true;
    int sign = **at == '-' ? -1 : 1;
    int hours, minutes = 0;
    if (!skip_one_of(at, "+-") || !read_digits(at, 2, 23, &hours))
        return false;
    if ((skip_one_of(at, ":") || **at) && !read_digits(at, 2, 59, &minutes))
        return false;
    *ret_offset_ms = MS_PER_SECOND * 60 * sign * (hours * 60 + minutes);
    return true;
}

bool clock_parse(const char *text, int64_t *ret_unix_ms, bool *ret_has_zone)
{
    int64_t date_ms, time_ms = 0, offset_ms = 0;
    bool has_zone = false;

    if (!read_date(&text, &date_ms))
        return false;
    if (skip_one_of(&text, "Tt ")) {
        if (!read_time_of_day(&text, &time_ms))
            return false;
        has_zone = *text != '\0';
        if (has_zone && !read_zone(&text, &offset_ms))
            return false;
    }
    if (*text != '\0')
        return false;

    *ret_unix_ms = date_ms + time_ms - offset_ms;
    if (ret_has_zone)
        *ret_has_zone = has_zone;
    return true;
}
