/* YAML that people write, read into a JSON tree. This is the only module that knows libyaml. */
#pragma once

#include "shared/format/json.h"

#define YAML_BYTES_MAX MIB

/* Reads one document by the core schema of YAML 1.2: `yes` and `1:30` are strings, and a number
 * keeps its exact value. An empty document gives null. Fails with ERR_MALFORMED, naming line,
 * column and cause, for what is ambiguous or unbounded: a repeated key, several documents, .nan
 * and .inf, nesting past JSON_DEPTH_MAX, aliases that expand without measure. */
int yaml_parse(struct slice text, struct json **ret_value, struct error *err);
