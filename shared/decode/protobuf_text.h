/* The well-known types that JSON has as strings. Each function adds the text to `out`, or returns
 * false for a value that the type does not allow. */
#pragma once

#include <stdint.h>

#include "shared/base/buffer.h"

/* 2026-01-31T12:00:00.500Z, with 0, 3, 6 or 9 digits after the point. */
bool protobuf_text_timestamp(struct buffer *out, int64_t seconds, int32_t nanos);
/* -1.500s, likewise. */
bool protobuf_text_duration(struct buffer *out, int64_t seconds, int32_t nanos);
/* One path of a FieldMask, in lowerCamelCase. It must be possible to convert that back. */
bool protobuf_text_path(struct buffer *out, struct slice path);
