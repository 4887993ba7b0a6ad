#include "shared/decode/limits.h"
#include "shared/decode/protobuf_message.h"
#include "tests/shared/decode/protobuf_notation.h"
#include "tests/support/test.h"

/* clang-format off */
#define COLOR ENUM("Color", CONSTANT("NONE", 0) CONSTANT("RED", 1) CONSTANT("ROUGE", 1)            \
                            CONSTANT("COLD", -1))
#define POINT MESSAGE("Point", FIELD("x", 1, INT32) FIELD("y", 2, INT32)                           \
                               FIELD("tags", 3, REPEATED STRING))
/* A file whose first message has the given parts, or else just the field `v`. */
#define WITH(syntax, parts) syntax MESSAGE("M", parts) POINT COLOR
#define ONLY(type) WITH(PROTO3, FIELD("v", 1, type))
#define CHOICE WITH(PROTO3, ONEOF FIELD("a", 1, INT32 IN_ONEOF) FIELD("other", 2, INT32)           \
                            FIELD("p", 3, NAMED("Point") IN_ONEOF))
#define TREE WITH(PROTO3, FIELD("m", 1, NAMED("M")))

struct example {
    const char *file, *data, *expected;
};

static const struct example scalars[] = {
    { ONLY(INT32), "1:-2147483648", "{`v`:-2147483648}" },
    { ONLY(INT32), "1:4294967295", "{`v`:-1}" },
    { ONLY(UINT32), "1:4294967295", "{`v`:4294967295}" },
    { ONLY(SINT32), "1:4294967295", "{`v`:-2147483648}" },
    { ONLY(FIXED32), "x0dffffffff", "{`v`:4294967295}" },
    { ONLY(SFIXED32), "x0dfeffffff", "{`v`:-2}" },
    { ONLY(INT64), "1:17", "{`v`:`17`}" },
    { ONLY(INT64), "1:-9223372036854775808", "{`v`:`-9223372036854775808`}" },
    { ONLY(UINT64), "1:18446744073709551615", "{`v`:`18446744073709551615`}" },
    { ONLY(SINT64), "1:18446744073709551614", "{`v`:`9223372036854775807`}" },
    { ONLY(FIXED64), "x090100000000000080", "{`v`:`9223372036854775809`}" },
    { ONLY(SFIXED64), "x09ffffffffffffffff", "{`v`:`-1`}" },
    { ONLY(BOOL), "1:4294967296", "{`v`:true}" },
    { ONLY(FLOAT), "x0dcdcccc3d", "{`v`:0.1}" },
    { ONLY(FLOAT), "x0dffff7f7f", "{`v`:3.4028235e+38}" },
    { ONLY(FLOAT), "x0d0000c07f", "{`v`:`NaN`}" },
    { ONLY(FLOAT), "x0d000080ff", "{`v`:`-Infinity`}" },
    { ONLY(DOUBLE), "x099a9999999999b93f", "{`v`:0.1}" },
    { ONLY(DOUBLE), "x09000000000000f07f", "{`v`:`Infinity`}" },
    { ONLY(STRING), "1:'é😀'", "{`v`:`é😀`}" },
    { ONLY(STRING), "1{x610062}", "{`v`:`a\\u0000b`}" },
    /* protobuf.js writes a string that was cut inside an emoji like this. */
    { ONLY(STRING), "1{x6100eda0bd}", "{`v`:`a\\u0000\\ud83d`}" },
    { ONLY(BYTES), "1{xfbff}", "{`v`:`+/8=`}" },
    { ONLY(NAMED("Color")), "1:1", "{`v`:`RED`}" },
    { ONLY(NAMED("Color")), "1:-1", "{`v`:`COLD`}" },
    { ONLY(NAMED("Color")), "1:7", "{`v`:7}" },
};

static const struct example presence[] = {
    { ONLY(INT32), "1:0", "{}" },
    { ONLY(INT32), "1:5 1:0", "{}" },
    { ONLY(INT32), "1:4294967296", "{}" },
    { ONLY(STRING), "1:''", "{}" },
    { ONLY(NAMED("Color")), "1:0", "{}" },
    { ONLY(DOUBLE), "x090000000000000080", "{`v`:-0.0}" },
    { ONLY(NAMED("Point")), "1{}", "{`v`:{}}" },
    { ONLY(REPEATED INT32), "1{}", "{}" },
    { ONLY(BOOL "17:1"), "1:0", "{`v`:false}" },
    { CHOICE, "1:0", "{`a`:0}" },
    { WITH(PROTO2, FIELD("v", 1, INT32)), "1:0", "{`v`:0}" },
    { WITH(PROTO2, FIELD("v", 1, INT32 "7:'5'")), "", "{}" },
    { WITH(EDITION_2023, FIELD("v", 1, INT32)), "1:0", "{`v`:0}" },
    { WITH(EDITION_2023, FIELD("v", 1, INT32 "8{21{1:2}}")), "1:0", "{}" },
    { WITH(EDITION_2023 "8{50{1:2}}", FIELD("v", 1, INT32)), "1:0", "{}" },
    { WITH(EDITION_2023 "8{50{1:2}}", FIELD("v", 1, INT32 "8{21{1:1}}")), "1:0", "{`v`:0}" },
};

static const struct example structure[] = {
    { ONLY(REPEATED SINT32), "1:1 1{x000405} 1:6", "{`v`:[-1,0,2,-3,3]}" },
    { ONLY(REPEATED FLOAT), "1{x0000803f00000040}", "{`v`:[1.0,2.0]}" },
    { ONLY(REPEATED STRING), "1:'' 1:'a'", "{`v`:[``,`a`]}" },
    { ONLY(REPEATED NAMED("Point")), "1{1:1} 1{} 1{2:2}", "{`v`:[{`x`:1},{},{`y`:2}]}" },
    { ONLY(NAMED("Point")), "1{3:'a' 1:1 2:2} 1{1:3 3:'b'}", "{`v`:{`x`:3,`y`:2,`tags`:[`a`,`b`]}}" },
    { ONLY(INT32), "9:1 1:2 8:'x' 7(1:5 6()) x3501020304 x310102030405060708", "{`v`:2}" },
    { CHOICE, "3{1:1} 2:9 1:4", "{`a`:4,`other`:9}" },
    { CHOICE, "3{1:1} 3{2:2}", "{`p`:{`x`:1,`y`:2}}" },
    { CHOICE, "3{1:1} 1:4 3{2:2}", "{`p`:{`y`:2}}" },
    { WITH(PROTO2, FIELD("g", 1, " 5:10" REPEATED NAMED("Point"))), "1(1:0) 1(9() 2:2)",
      "{`g`:[{`x`:0},{`y`:2}]}" },
    { WITH(PROTO3, MAP("m", 1, STRING, INT32)), "1{1:'b' 2:1} 1{2:2 1:'a'} 1{1:'b' 2:3} 1{}",
      "{`m`:{``:0,`a`:2,`b`:3}}" },
    { WITH(PROTO3, MAP("m", 1, BOOL, NAMED("Point"))), "1{1:1} 1{2{1:1}}",
      "{`m`:{`false`:{`x`:1},`true`:{}}}" },
    { WITH(PROTO3, MAP("m", 1, SINT64, NAMED("Color"))), "1{1:1 2:7} 1{}", "{`m`:{`-1`:7,`0`:`NONE`}}" },
    { WITH(PROTO3, MAP("m", 1, UINT32, STRING)), "1{1:5 2:'a' 3:1}", "{`m`:{`5`:`a`}}" },
    { WITH(PROTO3, MAP("m", 1, STRING, BOOL)), "1{1{x6100}} 1{1:'a'}",
      "{`m`:{`a`:false,`a\\u0000`:false}}" },
    /* To a closed enum, a number without a name is an unknown field. */
    { WITH(PROTO2, FIELD("v", 1, NAMED("Color"))), "1:1 1:7", "{`v`:`RED`}" },
    { WITH(PROTO2, FIELD("v", 1, REPEATED NAMED("Color"))), "1{x070100} 1:7", "{`v`:[`RED`,`NONE`]}" },
    { WITH(PROTO2, MAP("m", 1, INT32, NAMED("Color"))), "1{1:1 2:1} 1{1:1 2:7} 1{1:2 2:7}",
      "{`m`:{`1`:`RED`}}" },
    { WITH(EDITION_2023, FIELD("v", 1, NAMED("Color"))), "1:7", "{`v`:7}" },
    { EDITION_2023 MESSAGE("M", FIELD("v", 1, NAMED("E"))) ENUM("E", CONSTANT("A", 1) "3{7{2:2}}"),
      "1:7", "{}" },
};

#define ANY ONLY(KNOWN("Any"))
#define TIMESTAMP ONLY(KNOWN("Timestamp"))
#define DURATION ONLY(KNOWN("Duration"))

static const struct example well_known[] = {
    { TIMESTAMP, "1{}", "{`v`:`1970-01-01T00:00:00Z`}" },
    { TIMESTAMP, "1{1:1709210096 2:500000000}", "{`v`:`2024-02-29T12:34:56.500Z`}" },
    { TIMESTAMP, "1{1:-1} 1{2:1000}", "{`v`:`1969-12-31T23:59:59.000001Z`}" },
    { TIMESTAMP, "1{1:-62135596800}", "{`v`:`0001-01-01T00:00:00Z`}" },
    { TIMESTAMP, "1{1:253402300799 2:999999999}", "{`v`:`9999-12-31T23:59:59.999999999Z`}" },
    { TIMESTAMP, "1{1:253402300800}", "!a Timestamp of 253402300800 seconds and 0 nanoseconds" },
    { TIMESTAMP, "1{2:-1}", "!is out of range, at /v" },
    { DURATION, "1{1:3}", "{`v`:`3s`}" },
    { DURATION, "1{2:-500000000}", "{`v`:`-0.500s`}" },
    { DURATION, "1{1:-315576000000 2:-1}", "{`v`:`-315576000000.000000001s`}" },
    { DURATION, "1{1:1 2:-1}", "!a Duration of 1 seconds and -1 nanoseconds" },
    { DURATION, "1{1:-9223372036854775808}", "!is out of range" },
    { ONLY(KNOWN("Int64Value")), "1{}", "{`v`:`0`}" },
    { ONLY(KNOWN("BoolValue")), "1{}", "{`v`:false}" },
    { ONLY(KNOWN("StringValue")), "1{}", "{`v`:``}" },
    { ONLY(KNOWN("BytesValue")), "1{}", "{`v`:``}" },
    { ONLY(REPEATED KNOWN("UInt32Value")), "1{1:7} 1{}", "{`v`:[7,0]}" },
    { ONLY(KNOWN("Empty")), "1{}", "{`v`:{}}" },
    { ONLY(KNOWN("FieldMask")), "1{1:'user.display_name' 1:'id'}", "{`v`:`user.displayName,id`}" },
    { ONLY(KNOWN("FieldMask")), "1{1:'a' 1:'b_1'}", "!path 2 of a FieldMask" },
    { ONLY(KNOWN("Struct")), "1{}", "{`v`:{}}" },
    { ONLY(KNOWN("Struct")),
      "1{1{1:'a_b' 2{6{1{1:0} 1{x11000000000000f83f} 1{3:''} 1{4:0} 1{5{}} 1{6{}} 1{}}}}}",
      "{`v`:{`a_b`:[null,1.5,``,false,{},[],null]}}" },
    { ONLY(KNOWN("Value")), "1{x11000000000000f07f}", "!a Value is Infinity" },
    { ONLY(REPEATED KNOWN("NullValue")), "1:0", "{`v`:[null]}" },
    { ANY, "1{}", "{`v`:{}}" },
    { ANY, "1{1:'a/b/Point' 2{1:1}}", "{`v`:{`@type`:`a/b/Point`,`x`:1}}" },
    { ANY, "1{1:'t/Point' 2{1:1} 2{2:2}}", "{`v`:{`@type`:`t/Point`,`y`:2}}" },
    { ANY, "1{1:'t/google.protobuf.Empty'}", "{`v`:{`@type`:`t/google.protobuf.Empty`}}" },
    { ANY, "1{1:'t/google.protobuf.Duration' 2{1:2}}",
      "{`v`:{`@type`:`t/google.protobuf.Duration`,`value`:`2s`}}" },
    { ANY, "1{1:'t/shop.Gone'}", "!\"shop.Gone\", which is not defined; import its file" },
    { ANY, "1{1:'t/Color'}", "!which is not defined" },
    { ANY, "1{2{1:1}}", "!which is not defined" },
    { ONLY(NAMED("google.type.Money")), "1{1:'EUR' 2:12 3:5}",
      "{`v`:{`currencyCode`:`EUR`,`units`:`12`,`nanos`:5}}" },
    { ONLY(NAMED(".google.type.DateTime")), "1{1:2026 9{1:'UTC'} 8{1:3600}}",
      "{`v`:{`year`:2026,`utcOffset`:`3600s`}}" },
    { ONLY(NAMED("google.type.Month")), "1:12", "{`v`:`DECEMBER`}" },
    { ONLY(KNOWN("Field")), "1{1:18 6:'u'}", "{`v`:{`kind`:`TYPE_SINT64`,`typeUrl`:`u`}}" },
    { ONLY(NAMED("confluent.type.Decimal")), "1{1{x04d2} 2:4 3:2}",
      "{`v`:{`value`:`BNI=`,`precision`:4,`scale`:2}}" },
};

#define THREE_REQUIRED                                                                             \
    WITH(PROTO2, FIELD("a", 1, REQUIRED INT32) FIELD("b", 2, REQUIRED NAMED("Point"))              \
                 FIELD("c", 3, REQUIRED INT32))

static const struct example damage[] = {
    { ONLY(INT32), "x08ff", "!the data ends inside a number, at /v" },
    { ONLY(INT32), "x08ffffffffffffffffffff01", "!a number is longer than 10 bytes, at /v" },
    { ONLY(DOUBLE), "x0900000000", "!the data ends inside a number, at /v" },
    { ONLY(REPEATED FIXED32), "1{x0100000002}", "!the data ends inside a number, at /v" },
    { ONLY(STRING), "x0a0561", "!a length of 5 bytes is given, but the data ends after 1, at /v" },
    { ONLY(STRING), "x12ffffffffffffffffff01", "!a length of 18446744073709551615 bytes" },
    { ONLY(INT32), "x00", "!the number 0" },
    { ONLY(INT32), "x0e", "!the wire type 6" },
    { ONLY(INT32), "536870912:1", "!the number 536870912" },
    { ONLY(INT32), "x13", "!group 2 has no end" },
    { ONLY(INT32), "x131c14", "!group 2 has no end" },
    { ONLY(INT32), "x14", "!group 2 ends, but never began" },
    { ONLY(INT32), "1:'12'", "!has bytes with a length where the schema has a varint" },
    { ONLY(REPEATED STRING), "1:5", "!has a varint where the schema has bytes" },
    { ONLY(REPEATED NAMED("Point")), "1{} 1{3:'a' 3{xff}}", "!a string is not UTF-8, at /v/1/tags/1" },
    { ONLY(STRING), "1{xc080}", "!a string is not UTF-8" },
    { ONLY(STRING), "1{xeda0bdedb880}", "!a string is not UTF-8" },
    { WITH(PROTO3, MAP("m", 1, STRING, NAMED("Point"))), "1{1:'a/\033' 2{x08}}", "!at /m/a~1\\u001b/x" },
    { THREE_REQUIRED, "3:0 2{} 1:0 2{}", "{`a`:0,`b`:{},`c`:0}" },
    { THREE_REQUIRED, "1:0 2{} 2{}", "!the field is required, but the record lacks it, at /c" },
    { THREE_REQUIRED, "1:0 3:0", "!at /b" },
    { WITH(EDITION_2023, FIELD("v", 1, INT32 "8{21{1:3}}")), "", "!is required" },
};
/* clang-format on */

TEST_ROWS(scalars_follow_the_standard_mapping, scalars)
{
    assert_decodes(row->file, row->data, row->expected);
}

TEST_ROWS(a_default_appears_only_where_the_field_has_presence, presence)
{
    assert_decodes(row->file, row->data, row->expected);
}

TEST_ROWS(fields_that_come_again_add_up_merge_or_replace, structure)
{
    assert_decodes(row->file, row->data, row->expected);
}

TEST_ROWS(known_types_need_no_reference_and_have_their_own_forms, well_known)
{
    assert_decodes(row->file, row->data, row->expected);
}

TEST_ROWS(damage_is_named_with_its_place, damage)
{
    assert_decodes(row->file, row->data, row->expected);
}

/* `open` and then `close`, each `count` times. */
static char *repeated(const char *open, const char *close, size_t count)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < 2 * count; i++)
        buffer_add_text(&text, i < count ? open : close);
    return buffer_take_text(&text);
}

/* In each row, `most` repeats are just within a limit. */
static const struct {
    const char *file, *open, *close;
    size_t most;
    const char *error;
} limits[] = {
    { TREE, "1{", "}", DECODED_DEPTH_MAX - 1, "nested more than 64 deep, at /m/m" },
    { TREE, "1(", ")", DECODED_DEPTH_MAX - 1, "nested more than 64 deep, at /m/m" },
    { TREE, "2(", ")", DECODED_DEPTH_MAX, "groups are nested more than 64 deep" },
    { PACKAGE("google.protobuf") MESSAGE("Value", ""), "6{1{", "}}", DECODED_DEPTH_MAX,
      "nested more than 64 deep, at /0/0" },
    { PACKAGE("google.protobuf") MESSAGE("Any", ""), "1:'t/google.protobuf.Any' 2{", "}",
      DECODED_DEPTH_MAX - 1, "nested more than 64 deep, at /value/value" },
    { ONLY(REPEATED BOOL), "x0801 ", "", DECODED_VALUES_MAX - 2, "more than 500000 values" },
    { ONLY(BOOL), "x0801 ", "", PROTOBUF_FIELDS_MAX, "more than 1000000 fields" },
};

TEST_ROWS(limits_hold_exactly, limits)
{
    struct error err;
    AUTO_FREE char *within = repeated(row->open, row->close, row->most);
    AUTO_FREE char *beyond = repeated(row->open, row->close, row->most + 1);
    AUTO_JSON struct json *value = NULL;
    ASSERT_OK(notation_decode(row->file, within, &value, &err));
    ASSERT_FAILS(notation_decode(row->file, beyond, &value, &err), ERR_MALFORMED, row->error);
}

TEST(long_names_cannot_blow_a_small_record_up)
{
    AUTO_FREE char *name = repeated("n", "", 64 * KIB);
    AUTO_FREE char *file =
        string_format(MESSAGE("M", FIELD("m", 1, REPEATED NAMED("M")) FIELD("%s", 2, BOOL)), name);
    AUTO_FREE char *data = repeated("1{2:1}", "", DECODED_BYTES_MAX / (64 * KIB));
    assert_decodes(file, data, "!the keys and strings pass the limit of 16 MiB, at /m/255/nnn");
}
