#include "shared/decode/avro_text.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/bn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "shared/base/text.h"

#define SECONDS_PER_DAY INT64_C(86400)

DEFINE_AUTO(BIGNUM *, BN_free)

static int64_t units_per_second(int scale)
{
    int64_t units = 1;
    while (scale-- > 0)
        units *= 10;
    return units;
}

static void add_day(struct buffer *out, int64_t days_since_1970)
{
    /* Noon, which is on the same day even if the host's zone counts leap seconds. */
    time_t noon = days_since_1970 * SECONDS_PER_DAY + SECONDS_PER_DAY / 2;
    struct tm fields = { 0 };
    gmtime_r(&noon, &fields);
    int year = fields.tm_year + 1900;
    buffer_printf(out, year >= 0 && year <= 9999 ? "%04d-%02d-%02d" : "%+07d-%02d-%02d", year,
                  fields.tm_mon + 1, fields.tm_mday);
}

void avro_text_date(struct buffer *out, int32_t days_since_1970)
{
    add_day(out, days_since_1970);
}

void avro_text_time(struct buffer *out, int64_t since_midnight, int scale)
{
    int64_t seconds = llabs(since_midnight / units_per_second(scale));
    int64_t fraction = llabs(since_midnight % units_per_second(scale));
    buffer_printf(out, "%s%02" PRId64 ":%02" PRId64 ":%02" PRId64 ".%0*" PRId64,
                  since_midnight < 0 ? "-" : "", seconds / 3600, seconds / 60 % 60, seconds % 60,
                  scale, fraction);
}

void avro_text_timestamp(struct buffer *out, int64_t since_1970, int scale)
{
    int64_t units_per_day = SECONDS_PER_DAY * units_per_second(scale);
    int64_t days = since_1970 / units_per_day, since_midnight = since_1970 % units_per_day;
    if (since_midnight < 0) {
        days--;
        since_midnight += units_per_day;
    }
    add_day(out, days);
    buffer_add_char(out, 'T');
    avro_text_time(out, since_midnight, scale);
}

void avro_text_duration(struct buffer *out, const char *bytes)
{
    uint32_t parts[3];
    memcpy(parts, bytes, sizeof parts);
    uint32_t months = le32toh(parts[0]), days = le32toh(parts[1]), ms = le32toh(parts[2]);
    buffer_printf(out, "P%" PRIu32 "M%" PRIu32 "DT%" PRIu32 ".%03" PRIu32 "S", months, days,
                  ms / 1000, ms % 1000);
}

void avro_text_uuid(struct buffer *out, const char *bytes)
{
    static const size_t group_sizes[] = { 4, 2, 2, 2, 6 };
    for (size_t i = 0; i < ARRAY_LENGTH(group_sizes); i++) {
        if (i > 0)
            buffer_add_char(out, '-');
        text_add_hex(out, bytes, group_sizes[i]);
        bytes += group_sizes[i];
    }
}

/* Adds the digits of the absolute value. */
static void add_magnitude(struct buffer *out, struct slice integer, bool is_negative)
{
    AUTO_FREE unsigned char *bytes = memory_zeroed(integer.size + 1, 1);
    unsigned carry = 1;
    for (size_t i = integer.size; i-- > 0;) {
        bytes[i] = (unsigned char)integer.data[i];
        if (is_negative) { /* To negate, invert all bits and add one. */
            carry += bytes[i] ^ 0xFFU;
            bytes[i] = (unsigned char)carry;
            carry >>= 8;
        }
    }
    AUTO(BN_free) BIGNUM *magnitude = memory_checked(BN_bin2bn(bytes, (int)integer.size, NULL));
    char *digits = memory_checked(BN_bn2dec(magnitude));
    buffer_add_text(out, digits);
    OPENSSL_free(digits);
}

static void add_zeros(struct buffer *out, int count)
{
    while (count-- > 0)
        buffer_add_char(out, '0');
}

void avro_text_decimal(struct buffer *out, struct slice unscaled, int scale)
{
    bool is_negative = unscaled.size > 0 && (unsigned char)unscaled.data[0] >= 0x80;
    AUTO_BUFFER struct buffer magnitude = { 0 };
    add_magnitude(&magnitude, unscaled, is_negative);
    const char *digits = buffer_text(&magnitude);
    int whole_digits = (int)magnitude.size - scale;

    if (is_negative)
        buffer_add_char(out, '-');
    if (scale <= 0) {
        buffer_add_text(out, digits);
        add_zeros(out, digits[0] == '0' ? 0 : -scale);
    } else if (whole_digits > 0) {
        buffer_printf(out, "%.*s.%s", whole_digits, digits, digits + whole_digits);
    } else {
        buffer_add_text(out, "0.");
        add_zeros(out, -whole_digits);
        buffer_add_text(out, digits);
    }
}
