#include <pthread.h>
#include <string.h>

#include "shared/format/schema.h"
#include "tests/support/test.h"

#define DRAFT_7 "`$schema`:`http://json-schema.org/draft-07/schema#`,"

static struct schema *compile(const char *text)
{
    AUTO_JSON struct json *document = test_json(text);
    struct schema *schema = NULL;
    struct error err;
    ASSERT_OK(schema_compile(document, &schema, &err));
    return schema;
}

static const struct {
    const char *schema;
    const char *good;
    const char *bad;
    const char *message;
} rules[] = {
    { "{`properties`:{`items`:{`items`:{`properties`:{`price`:{`minimum`:0}}}}}}",
      "{`items`:[{`price`:-0}]}", "{`items`:[{},{},{`price`:-1}]}",
      "at /items/2/price: -1 is below the minimum of 0 (minimum)" },
    { "{`type`:[`integer`,`null`]}", "1.0e2", "1.5",
      "at the root: 1.5 is not of type [\"integer\",\"null\"] (type)" },
    { "{`const`:{`a`:1,`b`:[0]}}", "{`b`:[-0.0],`a`:10e-1}", "{`a`:1,`b`:[false]}", "(const)" },
    { "{`enum`:[`a\\u0000b`,1]}", "`a\\u0000b`", "`a\\u0000c`", "\"a\\u0000c\" is not one of" },
    { "{`maximum`:9007199254740992}", "9007199254740992.0", "9007199254740993", "(maximum)" },
    { "{`exclusiveMinimum`:0}", "1e-999", "-1e-999", "is not above 0 (exclusiveMinimum)" },
    { "{`exclusiveMaximum`:1e999}", "9e998", "10e998", "is not below 1e999" },
    { "{`gt`:1,`le`:2}", "2", "1", "(gt)" },
    { "{`multipleOf`:0.01}", "19.99", "19.991", "is not a multiple of 0.01" },
    { "{`multipleOf`:576460752303423488}", "1e59", "1e58", "(multipleOf)" },
    { "{`multipleOf`:7}", "7e999999999", "1e999999999", "(multipleOf)" },
    { "{`maxLength`:2}", "`😀\\u0000`", "`abc`", "has a length of 3, above the maximum of 2" },
    { "{`minItems`:1,`maxItems`:1e30}", "[0]", "[]", "the array has a length of 0, below" },
    { "{`prefixItems`:[true],`items`:false}", "[1]", "[1,2]", "/1: 2 is not allowed here (items)" },
    { "{`uniqueItems`:true}", "[[`a`,`b`],[`ab`],1,true]", "[1,2,1.0]", "items 0 and 2 are equal" },
    { "{`contains`:{`const`:1}}", "[0,1]", "[0]", "no item matches {\"const\":1} (contains)" },
    { "{`contains`:{`const`:1},`maxContains`:1}", "[1,2]", "[1,1]", "is 2, above the maximum" },
    { "{`contains`:{`const`:1},`minContains`:2}", "[1,1]", "[1,2]", "is 1, below the minimum" },
    { "{`required`:[`a`,`b`]}", "{`b`:0,`a`:0}", "{`a`:0}", "\"b\" is missing (required)" },
    { "{`dependentRequired`:{`a`:[`b`]}}", "{`c`:0}", "{`a`:0}", "(dependentRequired)" },
    { "{`dependentSchemas`:{`a`:{`maxProperties`:1}}}", "{`b`:0,`c`:0}", "{`a`:0,`b`:0}",
      "(maxProperties)" },
    { "{`propertyNames`:{`maxLength`:1}}", "{`\\u0000`:0}", "{`ab`:0}",
      "at /ab: the property name has a length of 2" },
    { "{`patternProperties`:{`^a`:true},`additionalProperties`:false}", "{`ab`:0}", "{`~/\\n`:0}",
      "at /~0~1\\" },
    { "{`oneOf`:[{`minimum`:1},{`maximum`:2}]}", "3", "2", "more than one alternative (oneOf)" },
    { "{`not`:{`type`:`null`}}", "0", "null", "null must not match {\"type\":\"null\"} (not)" },
    { "{`if`:{`minimum`:0},`then`:{`const`:1},`else`:{`const`:-1}}", "-1", "2", "2 is not 1" },
    { "{`anyOf`:[{`type`:`null`},{`required`:[`a`]}]}", "null", "{}",
      "\"a\" is missing (required), and no other alternative fits (anyOf)" },
    { "{`anyOf`:[{`properties`:{`a`:true}},{`properties`:{`b`:true},`required`:[`c`]}],"
      "`unevaluatedProperties`:false}",
      "{`a`:0}", "{`a`:0,`b`:0}", "/b: 0 is not allowed here" },
    { "{`propertyNames`:true,`unevaluatedProperties`:false}", "{}", "{`a`:0}", "at /a" },
    { "{`allOf`:[{`contains`:{`const`:1}}],`unevaluatedItems`:false}", "[1,1]", "[1,2]", "at /1" },
    { "{`$id`:`https://example.com/a/b/c`,`$ref`:`../d#n`,"
      "`$defs`:{`d`:{`$id`:`/a/./d`,`$anchor`:`n`,`type`:`null`}}}",
      "null", "0", "(type)" },
    { "{`$ref`:`#/$defs/a%20~1`,`maximum`:1,`$defs`:{`a /`:true}}", "1", "2", "(maximum)" },
    { "{`format`:`email`,`x-owner`:{`any`:0},`type`:`string`}", "`no address`", "0", "(type)" },
    { "{" DRAFT_7 "`$ref`:`#n`,`maximum`:1,`definitions`:{`n`:{`$id`:`#n`,`maximum`:2}}}", "2", "3",
      "the maximum of 2" },
    { "{" DRAFT_7 "`items`:[true],`additionalItems`:false}", "[1]", "[1,2]", "(additionalItems)" },
    { "{" DRAFT_7 "`items`:{`maximum`:2},`additionalItems`:false}", "[1,2]", "[1,3]", "at /1" },
    { "{" DRAFT_7 "`dependencies`:{`a`:[`b`],`b`:{`required`:[`c`]}}}", "{`a`:0,`b`:0,`c`:0}",
      "{`a`:0,`b`:0}", "\"c\" is missing" },
};

TEST_ROWS(a_broken_rule_is_named_with_its_place, rules)
{
    AUTO(schema_free) struct schema *schema = compile(row->schema);
    AUTO_JSON struct json *good = test_json(row->good);
    AUTO_JSON struct json *bad = test_json(row->bad);
    struct error err;
    ASSERT_OK(schema_check(schema, good, &err));
    ASSERT_FAILS(schema_check(schema, bad, &err), ERR_MALFORMED, row->message);
}

/* The texts are JSON. */
static const struct {
    const char *pattern;
    const char *matches;
    const char *misses;
} patterns[] = {
    { "^a$", "`a`", "`a\\n`" },
    { "^\\d\\w$", "`7a`", "`٧é`" },
    { "^.$", "`😀`", "`\\u2028`" },
    { "(?s)^.$", "`\\n`", "`ab`" },
    { "^\\s[\\s]$", "`\\ufeff\\u00a0`", "` \\u0085`" },
    { "^[\\S]\\S$", "`\\u0085😀`", "`\\u3000a`" },
    { "^\\v$", "`\\u000b`", "`\\n`" },
    { "^\\u00e9\\ud83d\\ude00\\u{1F600}$", "`é😀😀`", "`é😀`" },
    { "^\\p{Letter}\\P{gc=Number}\\p{Script=Greek}$", "`é-π`", "`é1π`" },
    { "^a\\0[^]$", "`a\\u0000\\n`", "`a`" },
    { "^[\\w-.]+$", "`a-.`", "`a/`" },
    { "^[.a.][[]$", "`.[`", "`b[`" },
    { "^[[:alpha:].]$", "`.`", "`:`" },
    { "^[^\\D\\p{L}][\\W]$", "`1😀`", "`😀😀`" },
    { "^\\x{41}[\\x42-\\x{43}]\\U0001F600$", "`AC😀`", "`x{41}`" },
    { "\\Aa{,2}\\Z", "`aa`", "`aa\\n`" },
    { "^a.$", "`a\\ud83d`", "`a\\ude00\\ud83d`" },
    { "^\\P{Cs}*$", "`😀\\ufffd\\ud7ff`", "`a\\ud83d`" },
    { "^[^\\ufffd][\\S][\\W]\\0$", "`\\ud83d\\ud83d\\ud83d\\u0000`", "`\\ufffd!!\\u0000`" },
    { "^(.)\\1$", "`\\ud83d\\ud83d`", "`\\ud83d\\ud83e`" },
    { "^a[]*$", "`a`", "`ab`" },
    { "^(?:(a)|b)\\1$", "`b`", "`a`" },
};

TEST_ROWS(a_pattern_means_what_ecma_262_says, patterns)
{
    AUTO_JSON struct json *document = json_new_object();
    json_put_string(document, "pattern", row->pattern);
    AUTO(schema_free) struct schema *schema = NULL;
    AUTO_JSON struct json *matches = test_json(row->matches);
    AUTO_JSON struct json *misses = test_json(row->misses);
    struct error err;
    ASSERT_OK(schema_compile(document, &schema, &err));
    ASSERT_OK(schema_check(schema, matches, &err));
    ASSERT_FAILS(schema_check(schema, misses, &err), ERR_MALFORMED, "does not match");
}

/* The first value fits, and the second gets the message. */
static const struct {
    const char *schema, *fits, *misfits, *message;
} cut_strings[] = {
    { "{`maxLength`:2}", "`a\\ud83d`", "`ab\\ud83d`", "(maxLength)" },
    { "{`enum`:[`\\ufffd`]}", "`\\ufffd`", "`\\ud83d`", "\"\\ud83d\"" },
    { "{`uniqueItems`:true}", "[`\\ud83d`,`\\ud83e`]", "[`\\ud83d`,`\\uD83D`]", "(uniqueItems)" },
    { "{`propertyNames`:{`maxLength`:1}}", "{`\\ud83d`:1}", "{`a\\ud83d`:1}", "at /a\\ud83d:" },
};

TEST_ROWS(a_lone_surrogate_is_one_character_and_equals_only_itself, cut_strings)
{
    AUTO_JSON struct json *document = test_json(row->schema);
    AUTO_JSON struct json *fits = test_json(row->fits);
    AUTO_JSON struct json *misfits = test_json(row->misfits);
    AUTO(schema_free) struct schema *schema = NULL;
    struct error err;
    ASSERT_OK(schema_compile(document, &schema, &err));
    ASSERT_OK(schema_check(schema, fits, &err));
    ASSERT_FAILS(schema_check(schema, misfits, &err), ERR_MALFORMED, row->message);
}

static const struct {
    const char *schema;
    const char *start;
} refusals[] = {
    { "3", "the root: is a number; write a schema" },
    { "{`properties`:{`a`:{`minimun`:1}}}",
      "/properties/a/minimun: is not a known keyword; did you mean minimum?" },
    { "{`$defs`:{`unused`:{`zzzzz`:1}}}", "/$defs/unused/zzzzz: is not a known keyword; remove" },
    { "{`pattern`:`\\\\x4`}", "/pattern: is no usable pattern (\\x needs 2 hexadecimal digits" },
    { "{`pattern`:`\\\\u{g}`}", "/pattern: is no usable pattern (\\u needs 4" },
    { "{`pattern`:`\\\\h`}", "/pattern: is no usable pattern (\\h is not supported" },
    { "{`nullable`:true}", "/nullable: is not supported; add" },
    { "{`$dynamicRef`:`#a`}", "/$dynamicRef: is not supported" },
    { "{`$schema`:`http://json-schema.org/draft-04/schema#`}", "/$schema: is neither" },
    { "{`dependencies`:{}}", "/dependencies: is a keyword of draft 7 only" },
    { "{" DRAFT_7 "`prefixItems`:[true]}", "/prefixItems: is a keyword of draft 2020-12 only" },
    { "{`items`:[true]}", "/items: is an array; use prefixItems" },
    { "{`type`:[`null`,`int`]}", "/type/1: is no type" },
    { "{`type`:[]}", "/type: is no type" },
    { "{`exclusiveMinimum`:true}", "/exclusiveMinimum: is a boolean; write a number" },
    { "{`minLength`:-1}", "/minLength: is no count" },
    { "{`multipleOf`:0}", "/multipleOf: is no usable divisor" },
    { "{`multipleOf`:1.000000000000000001}", "/multipleOf: is no usable divisor" },
    { "{`required`:true}", "/required: is a boolean; write an array" },
    { "{`required`:[1]}", "/required/0: is a number" },
    { "{`anyOf`:[]}", "/anyOf: is empty" },
    { "{`pattern`:`(`}", "/pattern: is no usable pattern" },
    { "{`pattern`:`a\\\\`}", "/pattern: is no usable pattern" },
    { "{`pattern`:`(*UCP)a`}", "/pattern: is no usable pattern" },
    { "{`pattern`:`a(?s).`}", "/pattern: is no usable pattern" },
    { "{`patternProperties`:{`[`:true}}", "/patternProperties/[: is no usable pattern" },
    { "{`$ref`:`other.json`}", "/$ref: refers to another document" },
    { "{`$ref`:`#/$defs/a`}", "/$ref: refers to no subschema" },
    { "{`$ref`:`#/const`,`const`:{}}", "/$ref: refers to no subschema" },
    { "{`$ref`:`#`}", "/$ref: loops without end" },
    { "{`anyOf`:[true,{`not`:{`$ref`:`#`}}]}", "/anyOf/1/not/$ref: loops without end" },
    { "{`$anchor`:`a`,`not`:{`$anchor`:`a`}}", "/not/$anchor: names another subschema" },
    { "{`$id`:`a#b`}", "/$id: has a fragment" },
};

TEST_ROWS(a_refusal_starts_with_the_pointer_of_the_bad_keyword, refusals)
{
    AUTO_JSON struct json *document = test_json(row->schema);
    struct schema *schema = NULL;
    struct error err;
    ASSERT_FAILS(schema_compile(document, &schema, &err), ERR_MALFORMED, row->start);
    ck_assert_ptr_eq(strstr(err.message, row->start), err.message);
    ck_assert_ptr_null(schema);

    AUTO_PROBLEMS struct problems problems = { 0 };
    schema_review(document, "", "code", &problems);
    ck_assert_uint_ge(problems.count, 1);
    assert_contains(err.message, problems.items[0].message);
}

TEST(a_review_finds_every_fault_and_its_place)
{
    AUTO_JSON struct json *document =
        test_json("{`tpye`:1,`properties`:{`a`:3,`b`:{`type`:`text`,`pattern`:`(`},`c`:{`$ref`:7},"
                  "`d`:{`$ref`:`#/none`},`e`:{`$ref`:`#/properties/b`}}}");
    AUTO_PROBLEMS struct problems problems = { 0 };
    schema_review(document, "", "code", &problems);
    AUTO_BUFFER struct buffer places = { 0 };
    for (size_t i = 0; i < problems.count; i++)
        buffer_printf(&places, "%s ", problems.items[i].pointer);
    ck_assert_str_eq(buffer_text(&places),
                     "/tpye /properties/a /properties/b/type /properties/b/pattern "
                     "/properties/c/$ref /properties/d/$ref ");
}

static void *check_many(void *schema)
{
    AUTO_JSON struct json *good = json_new_string("abab");
    AUTO_JSON struct json *bad = json_new_string("aba");
    struct error err;
    for (int i = 0; i < 5000; i++)
        if (schema_check(schema, good, &err) < 0 || schema_check(schema, bad, &err) == 0)
            return NULL;
    return schema;
}

TEST(threads_share_a_schema)
{
    AUTO(schema_free)
    struct schema *schema = compile("{`pattern`:`^(ab)+$`,`enum`:[`aba`,`abab`]}");
    pthread_t threads[4];
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, check_many, schema), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(threads); i++) {
        void *agreed;
        pthread_join(threads[i], &agreed);
        ck_assert_ptr_nonnull(agreed);
    }
}
