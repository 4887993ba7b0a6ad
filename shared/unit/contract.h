/* The JSON Schemas that a unit's input and output must meet. */
#pragma once

#include "shared/format/problems.h"
#include "shared/format/schema.h"

#define CONTRACT_BYTES_MAX (256 * KIB)

enum side {
    SIDE_INPUT,
    SIDE_OUTPUT,
    SIDE_COUNT
};
extern const char *const side_names[SIDE_COUNT];

/* Zeroed, it admits any object. It never changes once it is read, so any thread may use it. */
struct contracts {
    struct json *documents[SIDE_COUNT];
    struct schema *schemas[SIDE_COUNT];
};

/* Sets one side. Null stands for any object. Fails with ERR_MALFORMED. */
int contracts_set(struct contracts *contracts, enum side side, const struct json *document,
                  struct error *err);
/* Reads those that a manifest, as it is written, names in `folder`. Blocks. */
void contracts_read(struct contracts *contracts, const struct json *manifest,
                    const char *manifest_path, const char *folder, struct problems *problems);
void contracts_done(struct contracts *contracts);

/* {"input", "output"}, each a schema or null. */
struct json *contracts_to_json(const struct contracts *contracts);

/* Fails with ERR_INPUT_INVALID or ERR_OUTPUT_INVALID. It may take long. */
int contracts_check(const struct contracts *contracts, enum side side, const struct json *value,
                    struct error *err);
