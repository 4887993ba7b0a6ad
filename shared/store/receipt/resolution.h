/* What an operator may decide about a receipt, and the records of it. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

struct resolution {
    const char *outcome; /* "succeeded" or "failed"; NULL permits one more start. */
    const struct json *output;
    const char *reason;
};

/* `receipt` is as receipt_read() gives it. Fails with ERR_MALFORMED. */
int resolution_check(const struct json *receipt, struct error *err);
/* The result that the receipt is to hold, or NULL for a permit. */
struct json *resolution_result(const struct resolution *resolution, const struct json *receipt);
/* Adds to an audit event. */
void resolution_describe(const struct resolution *resolution, const struct json *receipt,
                         struct json *event);
