/* The input is a line with a schema, a line with a schema that it refers to or an empty one, and
 * the data. What is decoded is strict JSON within the depth limit, and takes exactly its bytes. */
#include "shared/decode/avro.h"

#include "tests/fuzz/fuzz.h"

/* Gives NULL if the bytes are refused. */
static struct json *decode(const struct avro_schema *schema, struct slice bytes)
{
    struct json *value = NULL;
    struct error err = { 0 };
    bool is_decoded = fuzz_accepted(avro_decode(schema, bytes, &value, &err), &err, ERR_MALFORMED);
    REQUIRE(is_decoded == (value != NULL));
    return value;
}

void fuzz(struct slice input)
{
    struct slice text = fuzz_take_line(&input), reference = fuzz_take_line(&input);
    AUTO_STRINGS struct strings references = { 0 };
    if (reference.size > 0)
        strings_add_owned(&references, memory_copy(reference.data, reference.size));

    AUTO(avro_schema_free) struct avro_schema *schema = NULL;
    struct error err = { 0 };
    if (!fuzz_accepted(avro_schema_parse(text, &references, &schema, &err), &err, ERR_MALFORMED))
        return;
    AUTO_JSON struct json *value = decode(schema, input);
    if (!value)
        return;

    AUTO_FREE char *printed = json_print(value, JSON_COMPACT);
    AUTO_JSON struct json *again = NULL;
    REQUIRE(json_parse_data(slice_of(printed), &again, &err) == 0);
    REQUIRE(fuzz_same_json(value, again, JSON_COMPACT));

    /* Only a whole value of the type `bytes`, which gives a string, has no length of its own. */
    if (input.size > 0 && json_type(value) != JSON_STRING) {
        AUTO_JSON struct json *cut = decode(schema, (struct slice){ input.data, input.size - 1 });
        REQUIRE(!cut);
    }
}
