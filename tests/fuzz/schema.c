/* The input is [SCHEMA, VALUE...]. Reviewing and compiling agree, and the verdict on a value
 * depends neither on the order of its keys nor on how its numbers are spelled. */
#include "shared/format/schema.h"

#include "tests/fuzz/fuzz.h"

static bool fits(const struct schema *schema, const struct json *value)
{
    struct error err = { 0 };
    return fuzz_accepted(schema_check(schema, value, &err), &err, ERR_MALFORMED);
}

void fuzz(struct slice input)
{
    AUTO_JSON struct json *row = NULL;
    struct error err = { 0 };
    if (json_parse(input, &row, &err) < 0 || !json_first(row))
        return;

    AUTO_PROBLEMS struct problems problems = { 0 };
    AUTO(schema_free) struct schema *schema = NULL;
    schema_review(json_first(row), "", "schema_invalid", &problems);
    bool is_compiled =
        fuzz_accepted(schema_compile(json_first(row), &schema, &err), &err, ERR_MALFORMED);
    REQUIRE(is_compiled == (problems_total(&problems) == 0));
    if (!is_compiled)
        return;

    JSON_FOR_EACH(value, row) {
        AUTO_JSON struct json *respelled = fuzz_reread(value, JSON_SPACED);
        REQUIRE(fits(schema, value) == fits(schema, respelled));
    }
}
