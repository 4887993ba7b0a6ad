/* An input or an output that is too large for a record, and travels as a blob. */
#pragma once

#include "shared/format/json.h"

/* This header says that the sender can fetch a large output. A request's own `large_output`
 * overrules it. */
#define HEADER_LARGE_OUTPUT "runfleet-large-output"
#define LARGE_VALUE_BYTES_MAX (128 * MIB)
/* A tree takes about 100 bytes for each value, however short its text. */
#define LARGE_VALUE_ITEMS_MAX 2000000

/* As json_parse_data(), but fails past LARGE_VALUE_ITEMS_MAX. */
int large_value_parse(struct slice text, struct json **ret_value, struct error *err);
