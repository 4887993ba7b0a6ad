/* In schemas and values a backquote stands for a double quote. Data is in hex, where spaces count
 * for nothing and 'text' stands for itself. */
#include "shared/decode/avro.h"

#include <stdlib.h>
#include <string.h>

#include "shared/decode/limits.h"
#include "tests/support/test.h"

#define ARRAY(items) "{`type`:`array`,`items`:" items "}"
#define MAP(values) "{`type`:`map`,`values`:" values "}"
#define FIELD(name, type) "{`name`:`" name "`,`type`:" type "}"
#define RECORD(name, fields) "{`type`:`record`,`name`:`" name "`,`fields`:[" fields "]}"
#define ENUM(name, symbols) "{`type`:`enum`,`name`:`" name "`,`symbols`:[" symbols "]}"
#define FIXED(size, more) "{`type`:`fixed`,`name`:`F`,`size`:" #size more "}"
#define LOGICAL(type, name) "{`type`:`" type "`,`logicalType`:`" name "`}"
#define DIGITS(precision, scale)                                                                   \
    ",`logicalType`:`decimal`,`precision`:" #precision ",`scale`:" #scale
#define DECIMAL(precision, scale) "{`type`:`bytes`" DIGITS(precision, scale) "}"
#define CONNECT(type, name) "{`type`:`" type "`,`connect.name`:`" name "`}"
#define CONNECT_DECIMAL(scale, more)                                                               \
    "{`type`:`bytes`,`connect.name`:`org.apache.kafka.connect.data.Decimal`,"                      \
    "`connect.parameters`:{`scale`:`" #scale "`}" more "}"
#define VARIABLE_DECIMAL(fields)                                                                   \
    "{`type`:`record`,`name`:`VariableScaleDecimal`,`namespace`:`io.debezium.data`,"               \
    "`connect.name`:`io.debezium.data.VariableScaleDecimal`,`fields`:[" fields "]}"
#define SCALE_AND_VALUE FIELD("scale", "`int`") "," FIELD("value", "`bytes`")
#define LINKED_LIST RECORD("List", FIELD("next", "[`null`,`List`]"))

#define LONG_LEAST "ffffffffffffffffff01"
#define LONG_GREATEST "feffffffffffffffff01"

struct example {
    const char *schema, *data, *outcome;
};

static char *with_quotes(const char *text)
{
    char *quoted = string_copy(text);
    for (char *quote = quoted; (quote = strchr(quote, '`'));)
        *quote = '"';
    return quoted;
}

static void add_data(struct buffer *out, const char *data)
{
    for (const char *at = data; *at; at++) {
        if (*at == '\'') {
            size_t size = strcspn(at + 1, "'");
            buffer_add(out, at + 1, size);
            at += size + 1;
        } else if (*at != ' ') {
            buffer_add_char(out, (char)strtoul((char[]){ at[0], at[1], 0 }, NULL, 16));
            at++;
        }
    }
}

static void add_long(struct buffer *out, size_t value)
{
    for (value *= 2; value >= 0x80; value >>= 7)
        buffer_add_char(out, (char)(value | 0x80));
    buffer_add_char(out, (char)value);
}

static void add_repeated(struct buffer *out, const char *data, size_t count)
{
    while (count-- > 0)
        add_data(out, data);
}

/* NULL ends the references. */
static int parse(const char *text, const char *const *references, struct avro_schema **ret_schema,
                 struct error *err)
{
    AUTO_STRINGS struct strings texts = { 0 };
    for (; references && *references; references++)
        strings_add_owned(&texts, with_quotes(*references));
    AUTO_FREE char *quoted = with_quotes(text);
    return avro_schema_parse(slice_of(quoted), references ? &texts : NULL, ret_schema, err);
}

static struct avro_schema *schema_of(const char *text, const char *const *references)
{
    struct avro_schema *schema = NULL;
    struct error err;
    ASSERT_OK(parse(text, references, &schema, &err));
    return schema;
}

static struct json *decoded(const char *schema_text, const struct buffer *data)
{
    AUTO(avro_schema_free) struct avro_schema *schema = schema_of(schema_text, NULL);
    struct json *value = NULL;
    struct error err;
    ASSERT_OK(avro_decode(schema, buffer_slice(data), &value, &err));
    return value;
}

static void assert_refused(const char *schema_text, const struct buffer *data, const char *cause)
{
    AUTO(avro_schema_free) struct avro_schema *schema = schema_of(schema_text, NULL);
    struct json *value = NULL;
    struct error err;
    ASSERT_FAILS(avro_decode(schema, buffer_slice(data), &value, &err), ERR_MALFORMED, cause);
    ck_assert_ptr_null(value);
}

static void assert_decodes(const struct example *example, const char *const *references)
{
    AUTO(avro_schema_free) struct avro_schema *schema = schema_of(example->schema, references);
    AUTO_BUFFER struct buffer data = { 0 };
    add_data(&data, example->data);
    AUTO_JSON struct json *value = NULL;
    struct error err;
    ASSERT_OK(avro_decode(schema, buffer_slice(&data), &value, &err));
    assert_json(value, example->outcome);
}

static const struct example plain_values[] = {
    { "`null`", "", "null" },
    { ARRAY("`boolean`"), "04 00 01 00", "[false,true]" },
    { ARRAY("`int`"), "0a 00 01 8001 feffffff0f ffffffff0f 00",
      "[0,-1,64,2147483647,-2147483648]" },
    { ARRAY("`long`"), "06 8280808080808020" LONG_LEAST LONG_GREATEST "00",
      "[9007199254740993,-9223372036854775808,9223372036854775807]" },
    { ARRAY("`float`"), "0c cdcccc3d 00000080 ffff7f7f 01000000 0000804b 0000800f 00",
      "[0.1,-0.0,3.4028235e+38,1e-45,16777216.0,1.2621775e-29]" },
    { ARRAY("`float`"), "06 0000c07f 0000807f 000080ff 00", "[`NaN`,`Infinity`,`-Infinity`]" },
    { ARRAY("`double`"),
      "08 9a9999999999b93f 0100000000000000 000000000000f8ff 000000000000f0ff 00",
      "[0.1,5e-324,`NaN`,`-Infinity`]" },
    { "{`type`:`string`,`avro.java.string`:`String`}", "10 'é' 00 f09f9880 22", "`é\\u0000😀\\``" },
    { ARRAY("`bytes`"), "04 00 04fbff 00", "[``,`+/8=`]" },
    { FIXED(3, ""), "'foo'", "`Zm9v`" },
    /* JavaScript has cut an emoji. */
    { MAP("`string`"), "02 06edb880 0a'a'00eda0bd 00", "{`\\ude00`:`a\\u0000\\ud83d`}" },
    { FIXED(0, ""), "", "``" },
    { ENUM("E", "`NEW`,`PAID`"), "02", "`PAID`" },
    { ARRAY("[`null`,`string`," RECORD("R", FIELD("a", "`int`")) "]"), "06 00 0202'x' 0406 00",
      "[null,`x`,{`a`:3}]" },
    { RECORD("R", FIELD("b", "`long`") "," FIELD("a", RECORD("Empty", ""))), "36",
      "{`b`:27,`a`:{}}" },
    { "{`type`:`error`,`name`:`E`,`fields`:[" FIELD("a", "{`type`:{`type`:`int`}}") "]}", "02",
      "{`a`:1}" },
    { LINKED_LIST, "02 02 00", "{`next`:{`next`:{`next`:null}}}" },
    /* Blocks: none, several, and those that state their size. */
    { ARRAY("`int`"), "00", "[]" },
    { ARRAY("`int`"), "02 02 0306 04 8001 02 06 00", "[1,2,64,3]" },
    { ARRAY(ARRAY("`null`")), "0106 030000 00", "[[null,null]]" },
    { MAP("`int`"), "00", "{}" },
    { MAP("`int`"), "0106 02'b'02 04 00 04 0200 06 00", "{`b`:1,``:2,`\\u0000`:3}" },
    { MAP("`int`"), "06 02'a'02 02'b'04 02'a'06 00", "{`a`:3,`b`:2}" },
    /* Confluent's serializers put no length before bytes that are the whole value. */
    { "`bytes`", "'foo'", "`Zm9v`" },
    { "{`type`:`bytes`}", "", "``" },
    { "[`bytes`]", "00 06'foo'", "`Zm9v`" },
};

TEST_ROWS(each_type_arrives_as_plain_json, plain_values)
{
    assert_decodes(row, NULL);
}

static const struct example logical_values[] = {
    { ARRAY(DECIMAL(9, 2)), "10 0601e23a 06fe1dc6 0205 02fb 0264 0200 00 040080 00",
      "[`1234.50`,`-1234.50`,`0.05`,`-0.05`,`1.00`,`0.00`,`0.00`,`1.28`]" },
    { DECIMAL(3, 3), "80", "`-0.128`" },
    { "{`type`:`bytes`,`logicalType`:`decimal`,`precision`:5}", "ff00", "`-256`" },
    { FIXED(16, DIGITS(38, 9)), "80000000000000000000000000000000",
      "`-170141183460469231731687303715.884105728`" },
    { FIXED(4, DIGITS(9, 1)), "ffffffff", "`-0.1`" },
    { ARRAY(LOGICAL("bytes", "big-decimal")), "06 0a 0601e23a 04 06 02fb 05 06 0200 05 00",
      "[`1234.50`,`-5000`,`0`]" },
    { LOGICAL("string", "uuid"), "04'id'", "`id`" },
    { FIXED(16, ",`logicalType`:`uuid`"), "123e4567e89b12d3a456426614174000",
      "`123e4567-e89b-12d3-a456-426614174000`" },
    { FIXED(12, ",`logicalType`:`duration`"), "01000000 02000000 bc0b0000", "`P1M2DT3.004S`" },
    { FIXED(12, ",`logicalType`:`duration`"), "ffffffff 00000000 ffffffff",
      "`P4294967295M0DT4294967.295S`" },
    { ARRAY(LOGICAL("int", "date")),
      "12 00 01 90ac01 c082e602 c282e602 cfea57 d1ea57 feffffff0f ffffffff0f 00",
      "[`1970-01-01`,`1969-12-31`,`2000-02-29`,`9999-12-31`,`+010000-01-01`,`0000-01-01`,"
      "`-000001-12-31`,`+5881580-07-11`,`-5877641-06-23`]" },
    { ARRAY(LOGICAL("int", "time-millis")), "04 00 feefb252 00",
      "[`00:00:00.000`,`23:59:59.999`]" },
    { LOGICAL("long", "time-micros"), "8ef0d0bdd102", "`12:34:56.000007`" },
    { LOGICAL("long", "time-micros"), LONG_LEAST, "`-2562047788:00:54.775808`" },
    { ARRAY(LOGICAL("long", "timestamp-millis")),
      "08 f0f9e4be8267 01" LONG_LEAST LONG_GREATEST "00",
      "[`2026-01-31T12:00:00.120Z`,`1969-12-31T23:59:59.999Z`,`-292275055-05-16T16:47:04.192Z`,"
      "`+292278994-08-17T07:12:55.807Z`]" },
    { LOGICAL("long", "timestamp-micros"), "ffffbadd8305", "`1969-12-31T00:00:00.000000Z`" },
    { ARRAY(LOGICAL("long", "timestamp-nanos")), "04" LONG_LEAST LONG_GREATEST "00",
      "[`1677-09-21T00:12:43.145224192Z`,`2262-04-11T23:47:16.854775807Z`]" },
    { LOGICAL("long", "local-timestamp-millis"), "02", "`1970-01-01T00:00:00.001`" },
    { LOGICAL("long", "local-timestamp-micros"), "02", "`1970-01-01T00:00:00.000001`" },
    { LOGICAL("long", "local-timestamp-nanos"), "01", "`1969-12-31T23:59:59.999999999`" },
    { RECORD("R", FIELD("a", FIXED(1, DIGITS(2, 1))) "," FIELD("b", "`F`")), "01 02",
      "{`a`:`0.1`,`b`:`0.2`}" },
};

TEST_ROWS(logical_types_arrive_as_text, logical_values)
{
    assert_decodes(row, NULL);
}

static const struct example ignored_annotations[] = {
    { LOGICAL("int", "colour"), "02", "1" },
    { "{`type`:`int`,`logicalType`:7}", "02", "1" },
    { LOGICAL("long", "date"), "02", "1" },
    { LOGICAL("int", "timestamp-millis"), "02", "1" },
    { LOGICAL("bytes", "uuid"), "01", "`AQ==`" },
    { LOGICAL("bytes", "decimal"), "01", "`AQ==`" },
    { DECIMAL(0, 0), "01", "`AQ==`" },
    { DECIMAL(2, 3), "01", "`AQ==`" },
    { DECIMAL(2, -1), "01", "`AQ==`" },
    { DECIMAL(2, 1.5), "01", "`AQ==`" },
    { "{`type`:`long`" DIGITS(4, 2) "}", "02", "1" },
    { FIXED(1, DIGITS(3, 0)), "01", "`AQ==`" },
    { FIXED(1, ",`logicalType`:`uuid`"), "01", "`AQ==`" },
    { FIXED(1, ",`logicalType`:`duration`"), "01", "`AQ==`" },
    { RECORD("R", "{`name`:`a`,`type`:`int`,`logicalType`:`date`}"), "02", "{`a`:1}" },
    { CONNECT("string", "io.debezium.time.Date"), "02'x'", "`x`" },
    { CONNECT("long", "io.debezium.time.MicroDuration"), "02", "1" },
    { CONNECT_DECIMAL(two, ""), "01", "`AQ==`" },
    { VARIABLE_DECIMAL(FIELD("scale", "`int`") "," FIELD("value", "`int`")), "02 04",
      "{`scale`:1,`value`:2}" },
};

TEST_ROWS(an_annotation_that_is_unknown_or_does_not_fit_is_ignored, ignored_annotations)
{
    assert_decodes(row, NULL);
}

static const struct example connect_values[] = {
    { CONNECT("int", "org.apache.kafka.connect.data.Date"), "02", "`1970-01-02`" },
    { CONNECT("int", "org.apache.kafka.connect.data.Time"), "02", "`00:00:00.001`" },
    { CONNECT("long", "org.apache.kafka.connect.data.Timestamp"), "02",
      "`1970-01-01T00:00:00.001Z`" },
    { CONNECT_DECIMAL(2, ""), "01e23a", "`1234.50`" },
    { CONNECT_DECIMAL(-2, DIGITS(5, -2)), "07", "`700`" },
    { CONNECT_DECIMAL(2, DIGITS(5, 1)), "07", "`0.7`" },
    { CONNECT("int", "io.debezium.time.Date"), "02", "`1970-01-02`" },
    { CONNECT("int", "io.debezium.time.Time"), "02", "`00:00:00.001`" },
    { CONNECT("long", "io.debezium.time.MicroTime"), "ffe6f9dce7af01", "`-838:59:59.000000`" },
    { CONNECT("long", "io.debezium.time.NanoTime"), "02", "`00:00:00.000000001`" },
    { CONNECT("long", "io.debezium.time.Timestamp"), "b0aac9be8359", "`2018-06-20T06:37:03.000`" },
    { CONNECT("long", "io.debezium.time.MicroTimestamp"), "a09bfacf87c5b705",
      "`2018-06-20T15:13:16.945104`" },
    { CONNECT("long", "io.debezium.time.NanoTimestamp"), "02", "`1970-01-01T00:00:00.000000001`" },
    { RECORD("R", FIELD("a", VARIABLE_DECIMAL(SCALE_AND_VALUE)) "," FIELD(
                      "b", "[`null`,`io.debezium.data.VariableScaleDecimal`]")),
      "04 0601e23a 02 00 02ff", "{`a`:`1234.50`,`b`:`-1`}" },
};

TEST_ROWS(the_types_of_kafka_connect_and_debezium_arrive_as_text, connect_values)
{
    assert_decodes(row, NULL);
}

#define OWN_NAMESPACE(namespace, symbol)                                                           \
    "{`type`:`enum`,`name`:`E`,`namespace`:`" namespace "`,`symbols`:[`" symbol "`]}"

static const struct {
    const char *references[4];
    struct example example;
} names[] = {
    /* A bare name is in the namespace around it, or else in none. */
    { { ENUM("E", "`none`"), ENUM("a.E", "`a`") },
      { RECORD("a.R", FIELD("x", "`E`") "," FIELD("y", "`.E`")), "0000", "{`x`:`a`,`y`:`none`}" } },
    { { ENUM("E", "`none`") },
      { RECORD("a.R", FIELD("x", "{`type`:`E`}")), "00", "{`x`:`none`}" } },
    /* A definition inherits that namespace unless it has its own, and a full name overrides both.
     */
    { { RECORD("a.b.R",
               FIELD("x", ARRAY(ENUM("E", "`inherited`"))) "," FIELD(
                   "y", OWN_NAMESPACE("c", "own")) "," FIELD("z", OWN_NAMESPACE("", "none"))),
        "{`type`:`enum`,`name`:`d.E`,`namespace`:`c`,`symbols`:[`full`]}" },
      { ARRAY("[`a.b.E`,`c.E`,`E`,`d.E`]"), "08 0000 0200 0400 0600 00",
        "[`inherited`,`own`,`none`,`full`]" } },
    /* A topic of several event types, whose schemas refer to a third. */
    { { ENUM("shop.State", "`NEW`"), RECORD("shop.Order", FIELD("state", "`State`")),
        RECORD("shop.Refund", FIELD("of", "`Order`")) },
      { "[`shop.Order`,`shop.Refund`]", "02 00", "{`of`:{`state`:`NEW`}}" } },
    { { ENUM("a.E", "`A`") }, { "`a.E`", "00", "`A`" } },
    /* Two versions of one type: each schema keeps the one that it was parsed with. */
    { { ENUM("E", "`old`"), RECORD("Old", FIELD("e", "`E`")), ENUM("E", "`new`") },
      { RECORD("R", FIELD("a", "`Old`") "," FIELD("b", "`E`")), "0000",
        "{`a`:{`e`:`old`},`b`:`new`}" } },
};

TEST_ROWS(names_are_found_in_their_namespace_and_in_references, names)
{
    assert_decodes(&row->example, row->references);
}

static const char *const bad_schemas[][2] = {
    { "", "expected a value" },
    { "7", "expected a type but found a number" },
    { "{}", "expected a type but found nothing" },
    { "`record`", "the type \"record\" is not defined" },
    { RECORD("a.R", FIELD("x", "`Gone`")),
      "\"a.Gone\" is not defined before its use, nor by a referenced schema, in the field \"x\"" },
    { "`\\u001b[2J`", "the type \"\\u001b[2J\"" },
    { "[" ENUM("E", "") "," ENUM("E", "") "]", "the type \"E\" is defined twice" },
    { RECORD("R", FIELD("a", "`int`") "," FIELD("a", "`int`")), "two fields named \"a\"" },
    { RECORD("R", "{`type`:`int`}"), "a field without a \"name\"" },
    { RECORD("R", "{`name`:`a`}"), "found nothing, in the field \"a\"" },
    { RECORD("", ""), "needs a \"name\"" },
    { "{`type`:`record`,`name`:`R`}", "needs an array of \"fields\"" },
    { ENUM("E", "`A`,1"), "an array of strings as its \"symbols\"" },
    { FIXED(-1, ""), "as its \"size\"" },
    { "{`type`:`array`}", "needs \"items\"" },
    { "{`type`:`map`,`items`:`int`}", "needs \"values\"" },
    { "[`null`,{`type`:[`int`]}]", "a union cannot have a union" },
};

TEST_ROWS(a_bad_schema_is_refused_with_the_cause, bad_schemas)
{
    struct avro_schema *schema = NULL;
    struct error err;
    ASSERT_FAILS(parse((*row)[0], NULL, &schema, &err), ERR_MALFORMED, (*row)[1]);
    ASSERT_FAILS(parse("`int`", (const char *[]){ (*row)[0], NULL }, &schema, &err), ERR_MALFORMED,
                 "in a referenced schema: ");
    ck_assert_ptr_null(schema);
}

static const struct example bad_data[] = {
    { "`int`", "", "the data is truncated" },
    { "`int`", "02 00", "bytes are left over: the value takes 1 of 2" },
    { "`int`", "8080808010", "2147483648 is too large for an int" },
    { "`long`", "ffffffffffffffffff02", "more than 64 bits" },
    { "`long`", "8080808080808080808000", "more than 64 bits" },
    { "`boolean`", "02", "a boolean is 2, not 0 or 1" },
    { "`string`", "01", "a length is negative (-1)" },
    { "`string`", LONG_GREATEST "'a'", "a value needs 9223372036854775807 bytes and has 1" },
    { "`string`", "02 ff", "a string is not UTF-8" },
    { "`string`", "0c eda0bd edb880", "a string is not UTF-8" },
    { "`string`", "04 c080", "a string is not UTF-8" },
    { MAP("`int`"), "02 02ff 00 00", "the key of a map is not UTF-8" },
    { FIXED(9223372036854775807, ""), "00", "truncated" },
    { "[`null`,`int`]", "04", "the union index is 2 and must be from 0 to 1" },
    { "[`null`,`int`]", "01", "the union index is -1" },
    { ENUM("E", "`A`"), "02", "the enum index is 1 and must be from 0 to 0" },
    { ARRAY("`null`"), LONG_GREATEST "00", "9223372036854775807 items and the limit is 500000" },
    { ARRAY("`null`"), LONG_LEAST "00 00", "9223372036854775808 items" },
    { ARRAY("`int`"), "01 04 02 00", "does not have the size that it states" },
    { ARRAY("`int`"), "01 7e 02 00", "a block needs 63 bytes and has 2" },
    { RECORD("R", FIELD("r", "`R`")), "", "the depth limit is 64 levels, at /r/r/r" },
    { LOGICAL("bytes", "big-decimal"), "0201 00 00", "left over after its scale" },
    { ARRAY(LOGICAL("bytes", "big-decimal")), "02 04 0401 01 00 00", "truncated" },
    { LOGICAL("bytes", "big-decimal"), "0201 ffffffff0f",
      "the scale -2147483648 and the limit is 16383" },
    { DECIMAL(99999, 16384), "01", "the scale 16384 and the limit is 16383" },
    { RECORD("R", FIELD("items", ARRAY(MAP("`boolean`")))), "04 00 02 06'a/' 1b 07",
      "not 0 or 1, at /items/1/a~1\\u001b" },
};

TEST_ROWS(bad_data_is_refused_with_the_cause_and_the_field, bad_data)
{
    AUTO_BUFFER struct buffer data = { 0 };
    add_data(&data, row->data);
    assert_refused(row->schema, &data, row->outcome);
}

TEST(a_record_that_is_cut_anywhere_is_truncated)
{
    const char *schema = RECORD(
        "R", FIELD("a", MAP(ARRAY("[`boolean`,`float`,`double`,`long`," DECIMAL(4, 2) "]"))));
    AUTO_BUFFER struct buffer data = { 0 };
    add_data(&data, "02 04'ab' 0a 0001 020000803f 04000000000000f03f 068001 08040100 00 00");
    AUTO_JSON struct json *whole = decoded(schema, &data);
    assert_json(whole, "{`a`:{`ab`:[true,1.0,1.0,64,`2.56`]}}");
    while (data.size > 0) {
        buffer_truncate(&data, data.size - 1);
        assert_refused(schema, &data, "the data is truncated");
    }
}

TEST(a_value_may_nest_as_deep_as_json_and_no_deeper)
{
    AUTO_BUFFER struct buffer within = { 0 }, past = { 0 };
    add_repeated(&within, "02", DECODED_DEPTH_MAX - 1);
    add_data(&within, "00");
    AUTO_JSON struct json *value = decoded(LINKED_LIST, &within), *again = NULL;
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    struct error err;
    ASSERT_OK(json_parse(slice_of(text), &again, &err));

    add_repeated(&past, "02", DECODED_DEPTH_MAX);
    add_data(&past, "00");
    assert_refused(LINKED_LIST, &past, "the depth limit is 64 levels");
}

TEST(a_schema_may_spell_out_every_level_that_a_value_can_have)
{
    AUTO_BUFFER struct buffer text = { 0 }, data = { 0 }, too_deep = { 0 };
    for (int i = 0; i < DECODED_DEPTH_MAX; i++)
        buffer_printf(&text,
                      "[`null`,{`type`:`record`,`name`:`R%d`,`fields`:[{`name`:`a`,`type`:", i);
    buffer_add_text(&text, "`null`");
    add_repeated(&text, "'}]}]'", DECODED_DEPTH_MAX);
    add_repeated(&data, "02", DECODED_DEPTH_MAX);
    AUTO_JSON struct json *value = decoded(buffer_text(&text), &data);
    AUTO_BUFFER struct buffer pointer = { 0 };
    add_repeated(&pointer, "'/a'", DECODED_DEPTH_MAX);
    assert_json(json_at(value, buffer_text(&pointer)), "null");

    add_repeated(&too_deep, "'['", 100000);
    struct avro_schema *schema = NULL;
    struct error err;
    ASSERT_FAILS(parse(buffer_text(&too_deep), NULL, &schema, &err), ERR_MALFORMED,
                 "the depth limit is 320 levels");
}

TEST(items_that_take_no_bytes_count_towards_the_limit_across_blocks)
{
    AUTO_BUFFER struct buffer data = { 0 };
    add_long(&data, DECODED_VALUES_MAX - 1);
    add_data(&data, "00");
    AUTO_JSON struct json *value = decoded(ARRAY("`null`"), &data);
    ck_assert_uint_eq(json_count(value), DECODED_VALUES_MAX - 1);

    buffer_truncate(&data, data.size - 1);
    add_data(&data, "02 00");
    assert_refused(ARRAY("`null`"), &data, "the values pass the limit of 500000, at /499999");
}

/* Each takes 1 KiB of text for the item, which is at most a few bytes. */
static const struct {
    const char *before, *after, *item;
} swelling_items[] = {
    { "{`type`:`record`,`name`:`R`,`fields`:[{`type`:`null`,`name`:`", "`}]}", "" },
    { "{`type`:`enum`,`name`:`E`,`symbols`:[`", "`]}", "00" },
    { "{`type`:`bytes`" DIGITS(1022, 1022) ",`doc`:`", "`}", "00" },
};

TEST_ROWS(text_from_the_schema_counts_each_time_that_it_appears, swelling_items)
{
    AUTO_FREE char *schema = string_format(ARRAY("%s%01024d%s"), row->before, 0, row->after);
    for (size_t extra = 0; extra <= 1; extra++) {
        size_t count = DECODED_BYTES_MAX / KIB + extra;
        AUTO_BUFFER struct buffer data = { 0 };
        add_long(&data, count);
        add_repeated(&data, row->item, count);
        add_data(&data, "00");
        if (extra > 0) {
            assert_refused(schema, &data, "the keys and strings pass the limit of 16 MiB");
        } else {
            AUTO_JSON struct json *value = decoded(schema, &data);
            ck_assert_uint_eq(json_count(value), count);
        }
    }
}

TEST(a_decimal_may_have_1024_bytes)
{
    AUTO_BUFFER struct buffer data = { 0 };
    add_data(&data, "80");
    add_repeated(&data, "00", 1023);
    AUTO_JSON struct json *value = decoded(DECIMAL(2466, 2), &data);
    const char *text = json_string(value); /* -2^8191 / 100 */
    ck_assert_uint_eq(strlen(text), 2468);
    ck_assert_mem_eq(text, "-54537406780", 12);
    ck_assert_str_eq(text + 2458, "8578964.48");

    add_data(&data, "00");
    assert_refused(DECIMAL(2466, 2), &data, "a decimal has 1025 bytes and the limit is 1024");
}

TEST(a_schema_has_limits_on_its_size_with_references_and_on_its_names)
{
    AUTO(avro_schema_free) struct avro_schema *schema = NULL;
    struct error err;
    AUTO_FREE char *half = string_format("%*s", (int)DECODER_SCHEMA_BYTES_MAX / 2, "`int`");
    ASSERT_FAILS(parse(half, (const char *[]){ half, "[]", NULL }, &schema, &err), ERR_MALFORMED,
                 "have 4194306 bytes and the limit is 4194304");
    AUTO_FREE char *long_name = string_format(RECORD("%0510d.R", FIELD("a", ENUM("EE", ""))), 0);
    ASSERT_FAILS(parse(long_name, NULL, &schema, &err), ERR_MALFORMED,
                 "has 513 bytes and the limit is 512");
    ASSERT_OK(parse(half, (const char *[]){ half, NULL }, &schema, &err));
}
