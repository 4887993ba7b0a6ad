#include "shared/decode/limits.h"
#include "tests/shared/decode/protobuf_notation.h"
#include "tests/support/test.h"

/* clang-format off */
/* A message that shows in JSON which definition was chosen. */
#define MARKED(mark) FIELD(mark, 1, INT32)
#define USES(type) MESSAGE("M", FIELD("v", 1, NAMED(type)))
#define OPTION EXTEND(".google.protobuf.FieldOptions", "rule", 5000, NAMED("Rule"))
#define CLASH MESSAGE("M", FIELD("a_b", 1, INT32) FIELD("aB", 2, INT32))

static const struct {
    const char *file, *data, *expected;
} files[] = {
    { MESSAGE("M", MARKED("order_id")), "1:1", "{`orderId`:1}" },
    { MESSAGE("M", MARKED("_a__b_1c_D")), "1:1", "{`AB1cD`:1}" },
    { MESSAGE("M", FIELD("a_b", 1, INT32 "10:'é b'")), "1:1", "{`é b`:1}" },
    { CLASH, "2:1", "{`aB`:1}" },
    { CLASH, "1:1 2:1", "!two fields have one name in JSON; give one of them a json_name, at /aB" },
    { USES("google.protobuf.Any") MESSAGE("T", FIELD("t", 1, INT32 "10:'@type'")),
      "1{1:'/T' 2{1:1}}", "!two fields have one name in JSON" },
    { PACKAGE("a.b") MESSAGE("M", "") EXTEND("M", "gift_note", 100, STRING), "100:''",
      "{`[a.b.gift_note]`:``}" },
    { MESSAGE("M", "") MESSAGE("N", "6{1:'n' 2:'.M' 3:9" NAMED("N") "}"), "9{}", "{`[N.n]`:{}}" },
    { MESSAGE("M", FIELD("v", 1, INT32 "8{5000{1:1}}")) OPTION, "1:1", "{`v`:1}" },
    { USES("other.Gone"), "", "{}" },
    { USES("other.Gone"), "1{}", "!the type other.Gone is not defined; register the schema with" },
    { MESSAGE("M", MAP("m", 1, INT32, NAMED("Gone"))), "1{}", "!the type Gone is not defined" },
    /* A key's schema is often just wrappers.proto. */
    { PACKAGE("google.protobuf") MESSAGE("StringValue", FIELD("value", 1, STRING)), "1:'k'", "`k`" },
};

#define OUTER PACKAGE("a") MESSAGE("T", MARKED("outer"))
#define INNER PACKAGE("a.b") MESSAGE("T", MARKED("inner"))

static const struct {
    const char *file, *references[3], *expected;
} scopes[] = {
    { PACKAGE("a.b") USES("T"), { OUTER }, "{`v`:{`outer`:1}}" },
    { PACKAGE("a.b") USES("T"), { OUTER, INNER }, "{`v`:{`inner`:1}}" },
    { PACKAGE("a.b") USES("a.T"), { OUTER, INNER }, "{`v`:{`outer`:1}}" },
    { PACKAGE("a.b") USES(".a.T"), { OUTER, INNER }, "{`v`:{`outer`:1}}" },
    { PACKAGE("a.c") USES("b.T"), { OUTER, INNER }, "{`v`:{`inner`:1}}" },
    { PACKAGE("a.b") MESSAGE("M", FIELD("v", 1, NAMED("T")) NESTED("T", MARKED("nested"))),
      { OUTER, INNER }, "{`v`:{`nested`:1}}" },
    { USES("a.T"), { OUTER, PACKAGE("a") MESSAGE("T", MARKED("newer")) }, "{`v`:{`newer`:1}}" },
    { USES("T") MESSAGE("T", ""), { EXTEND("T", "e", 1, INT32), EXTEND("T", "e", 1, INT32) },
      "{`v`:{`[e]`:1}}" },
    { USES("google.type.Date"), { PACKAGE("google.type") MESSAGE("Date", MARKED("own")) },
      "{`v`:{`own`:1}}" },
    { USES("google.protobuf.Duration"),
      { PACKAGE("google.protobuf") MESSAGE("Duration", FIELD("odd", 1, STRING)) }, "{`v`:`1s`}" },
};

static const struct {
    const char *file, *error;
} broken_files[] = {
    { "x22ff", "invalid Protobuf schema: the data ends inside a number" },
    { "12:'proto4'", "the syntax is none of" },
    { "4{}", "a definition has no name" },
    { MESSAGE("a\nb", ""), "a name has the byte 0x0a" },
    { MESSAGE("M", FIELD("v", 0, INT32)), "the field v has the number 0" },
    { MESSAGE("M", FIELD("v", 536870912, INT32)), "which is out of range" },
    { MESSAGE("M", FIELD("v", 1, "")), "the field v has no type" },
    { MESSAGE("M", FIELD("v", 1, " 5:11")), "the field v has no type" },
    { MESSAGE("M", FIELD("v", 1, " 5:19")), "the field v has no type" },
    { MESSAGE("M", FIELD("v", 1, INT32 "10{xff}")), "a json_name is not text" },
    { MESSAGE("M", FIELD("v", 1, INT32 IN_ONEOF)), "the field v cannot be in the oneof" },
    { MESSAGE("M", ONEOF FIELD("v", 1, INT32 REPEATED IN_ONEOF)), "cannot be in the oneof" },
    { PACKAGE("a") MESSAGE("M", MARKED("x") MARKED("y")), "in a.M: two fields have the number 1" },
    { MESSAGE("M", MAP("m", 1, DOUBLE, INT32)), "in M.mEntry: a map's entry needs" },
    { MESSAGE("M", MAP("m", 1, NAMED("M"), INT32)), "a map's entry needs" },
    { MESSAGE("M", "7{7:1}"), "a map's entry needs" },
    { PACKAGE("google.protobuf.Struct"), "the package has the name of a type" },
    { PACKAGE("google.protobuf") MESSAGE("NullValue", ""), "and of something else" },
    { "7{1:'e' 3:1 5:5}", "the extension e names no message" },
};

/* The entries of maps count as messages, as they do in Confluent's deserializers. */
static const char family[] =
    MESSAGE("A", MARKED("a"))
    ENUM("E", CONSTANT("Z", 0))
    MESSAGE("B", MARKED("b") MAP("m", 2, INT32, INT32) NESTED("C", MARKED("c") NESTED("D", MARKED("d"))));
/* clang-format on */

static const struct {
    int32_t indexes[3];
    size_t depth;
    const char *expected, *error;
} choices[] = {
    { { 0 }, 0, "{`a`:1}", NULL },
    { { 0 }, 1, "{`a`:1}", NULL },
    { { 1 }, 1, "{`b`:1}", NULL },
    { { 1, 1 }, 2, "{`c`:1}", NULL },
    { { 1, 1, 0 }, 3, "{`d`:1}", NULL },
    { { 2 }, 1, NULL, "the message at index 2, but the schema has 2" },
    { { -1 }, 1, NULL, "the message at index -1" },
    { { 0, 0 }, 2, NULL, "the message at index 0, but A has 0" },
};

TEST_ROWS(keys_and_types_come_from_the_descriptor, files)
{
    assert_decodes(row->file, row->data, row->expected);
}

TEST_ROWS(a_name_means_the_nearest_definition, scopes)
{
    struct error err;
    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NULL;
    AUTO_BUFFER struct buffer data = notation_bytes("1{1:1}");
    AUTO_JSON struct json *value = NULL;
    ASSERT_OK(notation_parse(row->file, row->references, &schema, &err));
    ASSERT_OK(protobuf_decode(schema, NULL, 0, buffer_slice(&data), &value, &err));
    assert_json(value, row->expected);
}

TEST_ROWS(message_indexes_choose_the_message, choices)
{
    struct error err;
    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NULL;
    AUTO_JSON struct json *value = NULL;
    ASSERT_OK(notation_parse(family, (const char *[]){ OUTER, NULL }, &schema, &err));
    int status =
        protobuf_decode(schema, row->indexes, row->depth, slice_of("\x08\x01"), &value, &err);
    if (row->error)
        ASSERT_FAILS(status, ERR_MALFORMED, row->error);
    else
        assert_json(value, row->expected);
}

static const struct {
    const char *pointer;
    bool is_list;
} pointers[] = {
    { "/lineItems", true },
    { "/parent/parent/lineItems", true },
    { "/line_items", false },
    { "/line", false },
    { "/lineItems/0", false },
    { "/parent", false },
    { "/m", false },
    { "/mask/paths", false },
    { "/", false },
    { "", false },
};

TEST_ROWS(the_schema_tells_an_empty_list_from_a_wrong_pointer, pointers)
{
    static const char file[] =
        MESSAGE("M", FIELD("line_items", 1, REPEATED STRING) FIELD("parent", 2, NAMED("M"))
                         MAP("m", 3, INT32, INT32) FIELD("mask", 4, KNOWN("FieldMask")));
    struct error err;
    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NULL;
    ASSERT_OK(notation_parse(file, NULL, &schema, &err));
    ck_assert_int_eq(protobuf_has_list(schema, NULL, 0, row->pointer), row->is_list);
}

TEST_ROWS(a_broken_descriptor_is_refused_with_the_cause, broken_files)
{
    struct error err;
    struct protobuf_schema *schema = NULL;
    ASSERT_FAILS(notation_parse(row->file, NULL, &schema, &err), ERR_MALFORMED, row->error);
}

TEST(a_broken_reference_is_named)
{
    struct error err;
    struct protobuf_schema *schema = NULL;
    ASSERT_FAILS(notation_parse(USES("T"), (const char *[]){ OUTER, "4{}", NULL }, &schema, &err),
                 ERR_MALFORMED, "in reference 2: a definition has no name");
}

static const struct {
    const char *start, *open, *close, *end;
    size_t count;
    const char *error;
} large_files[] = {
    { "4{1:'M'", "3{1:'M'", "}", "}", DECODED_DEPTH_MAX, "nested more than 64 deep" },
    { "2:'a", ".a", "", "'", 1000, "a name has more than 64 parts" },
    { "5{1:'E'", "2{1:'A'}", "", "}", 100000, "more than 100000 messages, fields" },
    { "1:'", "0123456789abcdef", "", "'", DECODER_SCHEMA_BYTES_MAX / 16, "larger than 4 MiB" },
};

TEST_ROWS(a_schema_has_limits, large_files)
{
    AUTO_BUFFER struct buffer file = { 0 };
    buffer_add_text(&file, row->start);
    for (size_t i = 0; i < 2 * row->count; i++)
        buffer_add_text(&file, i < row->count ? row->open : row->close);
    buffer_add_text(&file, row->end);

    struct error err;
    struct protobuf_schema *schema = NULL;
    ASSERT_FAILS(notation_parse(buffer_text(&file), NULL, &schema, &err), ERR_MALFORMED,
                 row->error);
}
