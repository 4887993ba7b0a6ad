/* Writes the values of Avro's logical types as text. `scale` is the number of digits after the
 * point: 3 for a count of milliseconds, 6 for microseconds and 9 for nanoseconds. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"

/* 2026-01-31. A year before 0 or after 9999 has a sign and at least six digits. */
void avro_text_date(struct buffer *out, int32_t days_since_1970);
/* 12:00:00.000. MySQL's TIME may be negative or longer than a day, which gives -838:59:59.000. */
void avro_text_time(struct buffer *out, int64_t since_midnight, int scale);
/* 2026-01-31T12:00:00.000, without a zone. */
void avro_text_timestamp(struct buffer *out, int64_t since_1970, int scale);
/* P1M2DT3.004S, from the 12 bytes of a duration. */
void avro_text_duration(struct buffer *out, const char *bytes);
/* From the 16 bytes of a UUID. */
void avro_text_uuid(struct buffer *out, const char *bytes);
/* 1234.50, from a big-endian integer in two's complement. A negative scale adds zeros. The time
 * grows with the square of the size, so the caller limits that. */
void avro_text_decimal(struct buffer *out, struct slice unscaled, int scale);
