#include <string.h>

#include "shared/format/schema.h"
#include "tests/support/test.h"

/* The text `start`, `count` times `middle`, and `end`. In the middle, @ stands for the number of
 * the repeat and & for the next one. */
struct long_text {
    const char *start;
    const char *middle;
    size_t count;
    const char *end;
};

static struct json *expand(const struct long_text *recipe)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, recipe->start);
    for (size_t i = 0; i < recipe->count; i++)
        for (const char *at = recipe->middle; *at; at++)
            if (*at == '@' || *at == '&')
                buffer_printf(&text, "%zu", i + (*at == '&'));
            else
                buffer_add_char(&text, *at);
    buffer_add_slice(&text, slice_of(recipe->end ? recipe->end : ""));
    return test_json(buffer_text(&text));
}

static const struct {
    struct long_text schema;
    const char *message;
} oversized[] = {
    { { "{`title`:`", "a", MIB, "`}" }, "larger than 1048576 bytes" },
    { { "{`allOf`:[", "true,", 9999, "true]}" }, "/allOf/9999: is past the limit of 10000" },
    { { "{", "`x-@`:0,", 128, "`x-`:0}" }, "more than 128 keywords" },
    { { "{`allOf`:[", "{`pattern`:`a`},", 1001, "true]}" }, "limit of 1000 patterns" },
    { { "{`pattern`:`", "a", 4097, "`}" }, "longer than 4096 bytes" },
    { { "{`$id`:`", "a", 2049, "`}" }, "over 2048 bytes" },
    { { "{`$defs`:{", "`@`:{`$ref`:`#/$defs/&`},", 1000, "`1000`:true}}" }, "1000 nested" },
};

TEST_ROWS(a_schema_past_a_limit_is_refused, oversized)
{
    AUTO_JSON struct json *document = expand(&row->schema);
    struct schema *schema = NULL;
    struct error err;
    ASSERT_FAILS(schema_compile(document, &schema, &err), ERR_MALFORMED, row->message);
}

#define DOUBLING(keyword) "`@`:{`" keyword "`:[{`$ref`:`#/$defs/&`},{`$ref`:`#/$defs/&`}]},"
#define FIRST "{`$ref`:`#/$defs/0`}"

static const struct {
    struct long_text schema;
    struct long_text value;
    const char *message; /* NULL if the value passes. */
} heavy[] = {
    /* No keyword turns a limit into a pass. */
    { { "{`not`:" FIRST ",`$defs`:{", DOUBLING("anyOf"), 60, "`60`:false}}" },
      { .start = "0" },
      "steps" },
    { { "{`anyOf`:[" FIRST ",true],`$defs`:{", DOUBLING("allOf"), 60, "`60`:true}}" },
      { .start = "0" },
      "steps" },
    { { .start = "{`if`:{`pattern`:`^(a+)+$`},`then`:false}" }, { "`", "a", 60, "!`" }, "steps" },
    { { .start = "{`patternProperties`:{`^(a+)+$`:false}}" }, { "{`", "a", 60, "!`:0}" }, "steps" },
    { { .start = "{`propertyNames`:{`not`:{`pattern`:`^(a+)+$`}}}" },
      { "{`", "a", 60, "!`:0}" },
      "a!: the check reached its limit" },
    { { .start = "{`not`:{`pattern`:`^(?:a|b)*$`}}" }, { "`", "a", 2 * MIB, "`" }, "128 MiB" },
    { { "{`not`:" FIRST ",`$defs`:{", "`@`:{`$ref`:`#/$defs/&`},", 600,
        "`600`:{`items`:" FIRST "}}}" },
      { .start = "[[0]]" },
      "1000 nested subschemas" },

    /* PCRE2's match limit sees none of these. */
    { { .start = "{`pattern`:`[a-z]+[0-9]`}" }, { "`", "a", MIB, "`" }, "steps" },
    { { .start = "{`pattern`:`(?=[a-z]{60000})`}" }, { "`", "a", 59999, "!a`" }, "steps" },
    { { .start = "{`items`:{`not`:{`pattern`:`^(a+)+$`}}}" },
      { "[", "`aaaaaaaaaaaaaaaa!`,", 10000, "``]" },
      "steps" },

    /* Quadratic time would not end before the test does. */
    { { .start = "{`uniqueItems`:true}" },
      { "[", "{`a`:@},", 200000, "{`a`:7.0}]" },
      "items 7 and 200000 are equal" },
    { { "{`items`:{`enum`:[", "@,", 100000, "-1]}}" }, { "[", "@,", 100000, "-1]" }, NULL },
    { { "{`required`:[", "`@`,", 100000, "`last`]}" },
      { "{", "`@`:0,", 200000, "``:0}" },
      "\"last\" is missing" },
    { { "{`unevaluatedProperties`:false,`properties`:{", "`@`:true,", 9000,
        "``:true},`allOf`:[{`patternProperties`:{`^\\\\d+$`:true}}]}" },
      { "{", "`@`:0,", 200000, "``:0}" },
      NULL },
    { { .start = "{`pattern`:`^(?:[0-9a-zA-Z+/]{4})*(?:[0-9a-zA-Z+/]{2}==)?$`}" },
      { "`", "YWJj", MIB / 4, "YQ==`" },
      NULL },

    /* Nothing long pushes the rule out of the message. */
    { { "{`additionalProperties`:{`enum`:[", "@,", 1000, "0]}}" },
      { "{`", "é\\n", 1000, "`:``}" },
      "... (enum)" },
    { { .start = "{`maxLength`:1}" }, { "`", "secret", 20, "`" }, ": the string has a length" },
};

TEST_ROWS(heavy_work_ends_with_a_verdict_or_names_its_limit, heavy)
{
    AUTO_JSON struct json *document = expand(&row->schema);
    AUTO_JSON struct json *value = expand(&row->value);
    AUTO(schema_free) struct schema *schema = NULL;
    struct error err;
    ASSERT_OK(schema_compile(document, &schema, &err));
    if (row->message)
        ASSERT_FAILS(schema_check(schema, value, &err), ERR_MALFORMED, row->message);
    else
        ASSERT_OK(schema_check(schema, value, &err));
}
