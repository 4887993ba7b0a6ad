/* Equality as JSON Schema means it: 1 is 1.0, and the order of an object's members is nothing. */
#pragma once

#include "shared/format/json.h"

/* Adds bytes that are the same for two values exactly when the values are equal. */
void fingerprint_add(struct buffer *out, const struct json *value);

/* The `count` members of an object, in the order that strcmp() gives their keys. The caller frees
 * the array. */
const struct json **members_sorted(const struct json *object, size_t count);
