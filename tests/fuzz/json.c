/* JSON is UTF-8, and survives being written in each style that keeps values. A lone surrogate is
 * all that data may have and a document may not, and it leaves a tree only as an escape. */
#include "shared/base/text.h"
#include "tests/fuzz/fuzz.h"

void fuzz(struct slice input)
{
    AUTO_JSON struct json *value = NULL;
    struct error err = { 0 };
    if (!fuzz_accepted(json_parse_data(input, &value, &err), &err, ERR_MALFORMED))
        return;
    REQUIRE(utf8_is_valid(input));

    AUTO_JSON struct json *document = NULL;
    REQUIRE((json_parse(input, &document, &err) < 0) == json_has_surrogate(value));
    AUTO_BUFFER struct buffer written = { 0 };
    json_write(&written, value, JSON_COMPACT);
    json_add_bytes_to(&written, json_string(value) ? json_string(value) : "");
    REQUIRE(utf8_is_valid(buffer_slice(&written)));

    AUTO_JSON struct json *copy = json_copy(value);
    AUTO_JSON struct json *compact = fuzz_reread(value, JSON_COMPACT);
    AUTO_JSON struct json *indented = fuzz_reread(value, JSON_INDENTED);
    REQUIRE(fuzz_same_json(value, copy, JSON_COMPACT));
    REQUIRE(fuzz_same_json(value, compact, JSON_COMPACT));
    REQUIRE(fuzz_same_json(value, indented, JSON_SPACED));
    REQUIRE(fuzz_same_json(value, indented, JSON_CANONICAL));
}
