#include "shared/decode/protobuf_builtin.h"

#include <string.h>

/* All are proto3. The members of an enum are its names, numbered from 0. Those of a message are
 * TYPE:NAME, numbered from 1. Before TYPE, "*" means repeated and "|" a member of the message's
 * oneof. A lone "-" skips a number. */
struct builtin {
    const char *name;
    enum protobuf_form form;
    const char *members;
};

static const struct builtin well_known[] = {
    { "Any", FORM_ANY, "string:type_url bytes:value" },
    { "Timestamp", FORM_TIMESTAMP, "int64:seconds int32:nanos" },
    { "Duration", FORM_DURATION, "int64:seconds int32:nanos" },
    { "FieldMask", FORM_FIELD_MASK, "*string:paths" },
    { "Struct", FORM_WRAPPER, "*FieldsEntry:fields" },
    { "Struct.FieldsEntry", FORM_MAP_ENTRY, "string:key Value:value" },
    { "ListValue", FORM_WRAPPER, "*Value:values" },
    { "NullValue", FORM_NULL, "NULL_VALUE" },
    { "Value", FORM_VALUE,
      "|NullValue:null_value |double:number_value |string:string_value |bool:bool_value "
      "|Struct:struct_value |ListValue:list_value" },
    { "DoubleValue", FORM_WRAPPER, "double:value" },
    { "FloatValue", FORM_WRAPPER, "float:value" },
    { "Int64Value", FORM_WRAPPER, "int64:value" },
    { "UInt64Value", FORM_WRAPPER, "uint64:value" },
    { "Int32Value", FORM_WRAPPER, "int32:value" },
    { "UInt32Value", FORM_WRAPPER, "uint32:value" },
    { "BoolValue", FORM_WRAPPER, "bool:value" },
    { "StringValue", FORM_WRAPPER, "string:value" },
    { "BytesValue", FORM_WRAPPER, "bytes:value" },
};

static const struct builtin google_protobuf[] = {
    { "Empty", FORM_MESSAGE, "" },
    { "SourceContext", FORM_MESSAGE, "string:file_name" },
    { "Syntax", FORM_ENUM, "SYNTAX_PROTO2 SYNTAX_PROTO3 SYNTAX_EDITIONS" },
    { "Option", FORM_MESSAGE, "string:name Any:value" },
    { "Type", FORM_MESSAGE,
      "string:name *Field:fields *string:oneofs *Option:options SourceContext:source_context "
      "Syntax:syntax string:edition" },
    { "Field", FORM_MESSAGE,
      "Kind:kind Cardinality:cardinality int32:number string:name - string:type_url "
      "int32:oneof_index bool:packed *Option:options string:json_name string:default_value" },
    { "Field.Kind", FORM_ENUM,
      "TYPE_UNKNOWN TYPE_DOUBLE TYPE_FLOAT TYPE_INT64 TYPE_UINT64 TYPE_INT32 TYPE_FIXED64 "
      "TYPE_FIXED32 TYPE_BOOL TYPE_STRING TYPE_GROUP TYPE_MESSAGE TYPE_BYTES TYPE_UINT32 TYPE_ENUM "
      "TYPE_SFIXED32 TYPE_SFIXED64 TYPE_SINT32 TYPE_SINT64" },
    { "Field.Cardinality", FORM_ENUM,
      "CARDINALITY_UNKNOWN CARDINALITY_OPTIONAL CARDINALITY_REQUIRED CARDINALITY_REPEATED" },
    { "Enum", FORM_MESSAGE,
      "string:name *EnumValue:enumvalue *Option:options SourceContext:source_context "
      "Syntax:syntax string:edition" },
    { "EnumValue", FORM_MESSAGE, "string:name int32:number *Option:options" },
    { "Api", FORM_MESSAGE,
      "string:name *Method:methods *Option:options string:version SourceContext:source_context "
      "*Mixin:mixins Syntax:syntax string:edition" },
    { "Method", FORM_MESSAGE,
      "string:name string:request_type_url bool:request_streaming string:response_type_url "
      "bool:response_streaming *Option:options Syntax:syntax string:edition" },
    { "Mixin", FORM_MESSAGE, "string:name string:root" },
};

static const struct builtin google_type[] = {
    { "CalendarPeriod", FORM_ENUM,
      "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR" },
    { "Color", FORM_MESSAGE, "float:red float:green float:blue protobuf.FloatValue:alpha" },
    { "Date", FORM_MESSAGE, "int32:year int32:month int32:day" },
    { "DateTime", FORM_MESSAGE,
      "int32:year int32:month int32:day int32:hours int32:minutes int32:seconds int32:nanos "
      "|protobuf.Duration:utc_offset |TimeZone:time_zone" },
    { "DayOfWeek", FORM_ENUM,
      "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY" },
    { "Decimal", FORM_MESSAGE, "string:value" },
    { "Expr", FORM_MESSAGE, "string:expression string:title string:description string:location" },
    { "Fraction", FORM_MESSAGE, "int64:numerator int64:denominator" },
    { "Interval", FORM_MESSAGE, "protobuf.Timestamp:start_time protobuf.Timestamp:end_time" },
    { "LatLng", FORM_MESSAGE, "double:latitude double:longitude" },
    { "LocalizedText", FORM_MESSAGE, "string:text string:language_code" },
    { "Money", FORM_MESSAGE, "string:currency_code int64:units int32:nanos" },
    { "Month", FORM_ENUM,
      "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER "
      "NOVEMBER DECEMBER" },
    { "PhoneNumber", FORM_MESSAGE, "|string:e164_number |ShortCode:short_code string:extension" },
    { "PhoneNumber.ShortCode", FORM_MESSAGE, "string:region_code string:number" },
    { "PostalAddress", FORM_MESSAGE,
      "int32:revision string:region_code string:language_code string:postal_code "
      "string:sorting_code string:administrative_area string:locality string:sublocality "
      "*string:address_lines *string:recipients string:organization" },
    { "Quaternion", FORM_MESSAGE, "double:x double:y double:z double:w" },
    { "TimeOfDay", FORM_MESSAGE, "int32:hours int32:minutes int32:seconds int32:nanos" },
    { "TimeZone", FORM_MESSAGE, "string:id string:version" },
};

static const struct builtin confluent_type[] = {
    { "Decimal", FORM_MESSAGE, "bytes:value uint32:precision int32:scale" },
    { "Variant", FORM_MESSAGE, "bytes:metadata bytes:value" },
};

static enum protobuf_kind scalar_named(struct slice name)
{
    static const char *const names[] = {
        [PROTOBUF_DOUBLE] = "double", [PROTOBUF_FLOAT] = "float",   [PROTOBUF_INT64] = "int64",
        [PROTOBUF_UINT64] = "uint64", [PROTOBUF_INT32] = "int32",   [PROTOBUF_BOOL] = "bool",
        [PROTOBUF_STRING] = "string", [PROTOBUF_UINT32] = "uint32", [PROTOBUF_BYTES] = "bytes",
    };
    for (size_t kind = 0; kind < ARRAY_LENGTH(names); kind++)
        if (names[kind] && slice_equal(name, slice_of(names[kind])))
            return (enum protobuf_kind)kind;
    return PROTOBUF_UNRESOLVED;
}

/* `oneof_slot` is 0 until the first member of the oneof is added. */
static void add_field(struct protobuf_type *message, uint32_t number, struct slice member,
                      uint32_t *oneof_slot)
{
    struct protobuf_field field = { number, number, .label = LABEL_IMPLICIT, .scope = message };
    if (member.data[0] == '*') {
        field.label = LABEL_REPEATED;
    } else if (member.data[0] == '|') {
        field.label = LABEL_EXPLICIT;
        field.slot = *oneof_slot = *oneof_slot ? *oneof_slot : number;
    }
    member = slice_from(member, field.label != LABEL_IMPLICIT);

    struct slice type = { member.data, strcspn(member.data, ":") };
    field.name = protobuf_camel_case(slice_from(member, type.size + 1));
    field.kind = scalar_named(type);
    if (field.kind == PROTOBUF_UNRESOLVED)
        field.type_name = memory_copy(type.data, type.size);
    protobuf_add_field(message, field);
}

static void add_members(struct protobuf_type *type, const char *members)
{
    uint32_t oneof_slot = 0;
    for (uint32_t index = 0; *members; index++) {
        struct slice member = { members, strcspn(members, " ") };
        if (!protobuf_is_message(type))
            protobuf_add_constant(type, (int32_t)index, member);
        else if (member.data[0] != '-')
            add_field(type, index + 1, member, &oneof_slot);
        members += member.size + (members[member.size] == ' ');
    }
}

static void add_types(struct protobuf_schema *schema, const char *package_name,
                      const struct builtin *rows, size_t count)
{
    struct protobuf_type *package = protobuf_add_package(schema, slice_of(package_name));
    for (const struct builtin *row = rows; package && row < rows + count; row++) {
        const char *dot = strchr(row->name, '.');
        struct slice name = slice_of(dot ? dot + 1 : row->name);
        struct protobuf_type *parent = package;
        if (dot)
            parent =
                map_get(&package->children, (struct slice){ row->name, (size_t)(dot - row->name) });
        if (!map_get(&parent->children, name))
            add_members(protobuf_add_type(parent, name, row->form), row->members);
    }
}

void protobuf_add_well_known_types(struct protobuf_schema *schema)
{
    add_types(schema, "google.protobuf", well_known, ARRAY_LENGTH(well_known));
}

void protobuf_add_common_types(struct protobuf_schema *schema)
{
    add_types(schema, "google.protobuf", google_protobuf, ARRAY_LENGTH(google_protobuf));
    add_types(schema, "google.type", google_type, ARRAY_LENGTH(google_type));
    add_types(schema, "confluent.type", confluent_type, ARRAY_LENGTH(confluent_type));
}
