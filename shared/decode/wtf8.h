/* The strings of Avro and Protobuf. They should be UTF-8, but when a string was cut inside an
 * emoji, the JavaScript libraries avsc and protobuf.js write the lone surrogate as if it were a
 * character. UTF-8 with that addition is known as WTF-8. */
#pragma once

#include "shared/format/json.h"

/* NULL if `bytes` is not WTF-8. */
struct json *wtf8_to_json(struct slice bytes);
