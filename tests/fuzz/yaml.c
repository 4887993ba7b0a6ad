/* Both readers give trees that JSON can hold, and a text that is also JSON means the same. */
#include "shared/format/yaml.h"

#include "tests/fuzz/fuzz.h"

static void require_round_trip(const struct json *value)
{
    AUTO_JSON struct json *again = fuzz_reread(value, JSON_COMPACT);
    REQUIRE(fuzz_same_json(value, again, JSON_COMPACT));
}

/* libyaml takes U+0085, U+2028 and U+2029 for line breaks, as YAML 1.1 does. */
static bool is_ascii(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] & 0x80)
            return false;
    return true;
}

static void read_leniently(struct slice input)
{
    AUTO_JSON struct json *value = NULL;
    AUTO_JSON struct json *as_json = NULL;
    struct error err = { 0 };
    if (!fuzz_accepted(yaml_parse(input, &value, &err), &err, ERR_MALFORMED))
        return;
    require_round_trip(value);
    if (is_ascii(input) && json_parse(input, &as_json, &err) == 0)
        REQUIRE(fuzz_same_json(value, as_json, JSON_SPACED));
}

static void read_strictly(struct slice input)
{
    static const struct yaml_limits limits = { .bytes = 64 * KIB, .events = 1000, .depth = 16 };
    AUTO_JSON struct json *value = NULL;
    enum yaml_fault fault;
    struct error err = { 0 };
    if (!fuzz_accepted(yaml_parse_strict(input, &limits, &value, &fault, &err), &err,
                       ERR_MALFORMED))
        return;
    REQUIRE(json_type(value) == JSON_OBJECT);
    require_round_trip(value);
}

void fuzz(struct slice input)
{
    read_leniently(input);
    read_strictly(input);
}
