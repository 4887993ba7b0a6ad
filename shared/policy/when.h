/* The `when` of a bound topic or of a route: an object of conditions. The key of a condition is a
 * JSON Pointer, and its value is what a record must have there, or a list of such values. A `when`
 * of NULL has no condition. */
#pragma once

#include "shared/format/json.h"

/* Checks the value of one condition. Fails with ERR_USAGE. */
int when_check_condition(const struct json *condition, struct error *err);
/* Whether the condition allows a value of this type. */
bool when_allows_type(const struct json *condition, enum json_type type);

/* The first condition that `record` does not meet, or NULL. */
const struct json *when_find_unmet(const struct json *when, const struct json *record);
/* Whether each condition of `wide` is also in `narrow`, with no further value. Then a record that
 * meets `narrow` meets `wide` too. */
bool when_covers(const struct json *wide, const struct json *narrow);
