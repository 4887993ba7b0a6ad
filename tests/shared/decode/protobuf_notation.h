/* Protobuf bytes written as text, so that the suites need no compiler for .proto files.
 *
 *     1:-5       a varint             3{1:5}   a message, or a packed list, with its length
 *     2:'text'   a string             4(1:5)   a group
 *     x08ff01    these very bytes
 *
 * A descriptor is a message too, and the macros spell its parts. */
#pragma once

#include "shared/decode/protobuf.h"

#define PROTO2 ""
#define PROTO3 "12:'proto3'"
#define EDITION_2023 "12:'editions' 14:1000 "
#define PACKAGE(name) "2:'" name "'"
#define MESSAGE(name, parts) "4{1:'" name "' " parts "}"
#define ENUM(name, parts) "5{1:'" name "' " parts "}"
#define EXTEND(message, name, number, parts) "7{1:'" name "' 2:'" message "' 3:" #number parts "}"

/* Parts of a message or an enum. */
#define NESTED(name, parts) "3{1:'" name "' " parts "}"
#define FIELD(name, number, parts) "2{1:'" name "' 3:" #number parts "}"
#define MAP(name, number, key, value)                                                              \
    FIELD(name, number, REPEATED NAMED(name "Entry"))                                              \
    NESTED(name "Entry", FIELD("key", 1, key) FIELD("value", 2, value) "7{7:1}")
#define ONEOF "8{1:'choice'}"
#define CONSTANT(name, number) "2{1:'" name "' 2:" #number "}"

/* Parts of a field. */
#define REQUIRED " 4:2 "
#define REPEATED " 4:3 "
#define IN_ONEOF " 9:0 "
#define NAMED(type) " 6:'" type "' "
#define KNOWN(type) NAMED(".google.protobuf." type)
#define DOUBLE " 5:1 "
#define FLOAT " 5:2 "
#define INT64 " 5:3 "
#define UINT64 " 5:4 "
#define INT32 " 5:5 "
#define FIXED64 " 5:6 "
#define FIXED32 " 5:7 "
#define BOOL " 5:8 "
#define STRING " 5:9 "
#define BYTES " 5:12 "
#define UINT32 " 5:13 "
#define SFIXED32 " 5:15 "
#define SFIXED64 " 5:16 "
#define SINT32 " 5:17 "
#define SINT64 " 5:18 "

struct buffer notation_bytes(const char *text);

/* As the functions of protobuf.h. NULL ends the references, and may stand for none. */
int notation_parse(const char *file, const char *const *references,
                   struct protobuf_schema **ret_schema, struct error *err);
/* Decodes the first message of a file that is known to be good. */
int notation_decode(const char *file, const char *data, struct json **ret_value, struct error *err);
/* `expected` is JSON with backquotes for double quotes, or "!" and a part of the error. */
void assert_decodes(const char *file, const char *data, const char *expected);
