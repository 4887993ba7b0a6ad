/* JSON Schema 2020-12, and draft 7 for a schema that declares it. docs/contracts.md lists the
 * keywords and the limits. Nothing here does I/O: a reference never leaves its document. */
#pragma once

#include "shared/base/error.h"
#include "shared/format/json.h"
#include "shared/format/problems.h"

struct schema;

/* Copies what it needs of `document`. Fails with ERR_MALFORMED, and a message that starts with the
 * JSON Pointer of the bad keyword ("the root" for the whole document) and gives a remedy. */
int schema_compile(const struct json *document, struct schema **ret_schema, struct error *err);

/* Adds a problem with `file` and `code` for each thing that schema_compile() would refuse. */
void schema_review(const struct json *document, const char *file, const char *code,
                   struct problems *problems);

/* Any number of threads may use one schema at once. Fails with ERR_MALFORMED, and a message such as
 * "at /items/2/price: -1 is below the minimum of 0 (minimum)". A value that cannot be checked
 * within the limits fails too, and the message says so. */
int schema_check(const struct schema *schema, const struct json *value, struct error *err);

void schema_free(struct schema *schema);
DEFINE_AUTO(struct schema *, schema_free)
