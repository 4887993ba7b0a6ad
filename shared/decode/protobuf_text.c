#include "shared/decode/protobuf_text.h"

#include <inttypes.h>
#include <time.h>

#include "shared/base/clock.h"

#define SECONDS_PER_DAY 86400
#define START_OF_YEAR_1 INT64_C(-62135596800)
#define END_OF_YEAR_9999 INT64_C(253402300799)
#define SECONDS_IN_10000_YEARS INT64_C(315576000000)

static void add_fraction(struct buffer *out, int32_t nanos)
{
    int digits = 9;
    for (; digits > 0 && nanos % 1000 == 0; digits -= 3)
        nanos /= 1000;
    if (digits > 0)
        buffer_printf(out, ".%0*" PRId32, digits, nanos);
}

bool protobuf_text_timestamp(struct buffer *out, int64_t seconds, int32_t nanos)
{
    if (seconds < START_OF_YEAR_1 || seconds > END_OF_YEAR_9999 || nanos < 0 ||
        nanos >= NS_PER_SECOND)
        return false;

    /* The C library gives only the day, as the host's zone may count leap seconds. */
    int in_day = (int)((seconds - START_OF_YEAR_1) % SECONDS_PER_DAY);
    time_t noon = seconds - in_day + SECONDS_PER_DAY / 2;
    struct tm day = { 0 };
    gmtime_r(&noon, &day);
    buffer_printf(out, "%04d-%02d-%02dT%02d:%02d:%02d", day.tm_year + 1900, day.tm_mon + 1,
                  day.tm_mday, in_day / 3600, in_day / 60 % 60, in_day % 60);
    add_fraction(out, nanos);
    buffer_add_char(out, 'Z');
    return true;
}

bool protobuf_text_duration(struct buffer *out, int64_t seconds, int32_t nanos)
{
    if (seconds < -SECONDS_IN_10000_YEARS || seconds > SECONDS_IN_10000_YEARS ||
        nanos <= -NS_PER_SECOND || nanos >= NS_PER_SECOND || (seconds < 0 && nanos > 0) ||
        (seconds > 0 && nanos < 0))
        return false;

    buffer_printf(out, "%s%" PRId64, seconds < 0 || nanos < 0 ? "-" : "",
                  seconds < 0 ? -seconds : seconds);
    add_fraction(out, nanos < 0 ? -nanos : nanos);
    buffer_add_char(out, 's');
    return true;
}

bool protobuf_text_path(struct buffer *out, struct slice path)
{
    for (size_t i = 0; i < path.size; i++) {
        char letter = path.data[i];
        if ((letter >= 'A' && letter <= 'Z') || letter == ',')
            return false;
        if (letter == '_') {
            if (++i == path.size || path.data[i] < 'a' || path.data[i] > 'z')
                return false;
            letter = (char)(path.data[i] - 'a' + 'A');
        }
        buffer_add_char(out, letter);
    }
    return true;
}
