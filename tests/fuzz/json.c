/* JSON is UTF-8, and survives being written in each style that keeps values. */
#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"

void fuzz(struct slice input)
{
    AUTO_JSON struct json *value = NULL;
    struct error err = { 0 };
    if (!fuzz_accepted(json_parse(input, &value, &err), &err, ERR_MALFORMED))
        return;
    REQUIRE(utf8_is_valid(input));

    AUTO_JSON struct json *copy = json_copy(value);
    AUTO_JSON struct json *compact = fuzz_reread(value, JSON_COMPACT);
    AUTO_JSON struct json *indented = fuzz_reread(value, JSON_INDENTED);
    REQUIRE(fuzz_same_json(value, copy, JSON_COMPACT));
    REQUIRE(fuzz_same_json(value, compact, JSON_COMPACT));
    REQUIRE(fuzz_same_json(value, indented, JSON_SPACED));
    REQUIRE(fuzz_same_json(value, indented, JSON_CANONICAL));
}
