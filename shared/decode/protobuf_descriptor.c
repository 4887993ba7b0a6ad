/* Reads FileDescriptorProtos into a schema. They are Protobuf messages themselves. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/decode/limits.h"
#include "shared/decode/protobuf_builtin.h"
#include "shared/decode/protobuf_wire.h"

/* The messages, fields, enums and constants of a schema and its references. */
#define PROTOBUF_DEFINITIONS_MAX 100000

/* The numbers that google/protobuf/descriptor.proto gives to the fields which matter here. */
enum {
    NAME = 1
}; /* In every kind of definition. */
enum {
    FILE_PACKAGE = 2,
    FILE_MESSAGE = 4,
    FILE_ENUM = 5,
    FILE_EXTENSION = 7
};
enum {
    FILE_OPTIONS = 8,
    FILE_SYNTAX = 12
};
enum {
    MESSAGE_FIELD = 2,
    MESSAGE_NESTED = 3,
    MESSAGE_ENUM = 4,
    MESSAGE_EXTENSION = 6
};
enum {
    MESSAGE_OPTIONS = 7,
    MESSAGE_ONEOF = 8
};
enum {
    FIELD_EXTENDEE = 2,
    FIELD_NUMBER = 3,
    FIELD_LABEL = 4,
    FIELD_TYPE = 5,
    FIELD_TYPE_NAME = 6
};
enum {
    FIELD_OPTIONS = 8,
    FIELD_ONEOF = 9,
    FIELD_JSON_NAME = 10,
    FIELD_PROTO3_OPTIONAL = 17
};
enum {
    ENUM_CONSTANT = 2,
    ENUM_OPTIONS = 3,
    CONSTANT_NUMBER = 2
};
enum {
    OPTION_MAP_ENTRY = 7,
    FILE_FEATURES = 50,
    FIELD_FEATURES = 21,
    ENUM_FEATURES = 7
};
enum {
    FEATURE_PRESENCE = 1,
    FEATURE_ENUM_TYPE = 2
};

/* And the values that those fields have. */
enum {
    DECLARED_REQUIRED = 2,
    DECLARED_REPEATED = 3,
    DECLARED_GROUP = 10
};
enum {
    PRESENCE_EXPLICIT = 1,
    PRESENCE_IMPLICIT = 2,
    PRESENCE_REQUIRED = 3
};
enum {
    ENUM_OPEN = 1,
    ENUM_CLOSED = 2
};

/* After the first failure, every descriptor reads as empty. So no step needs a check of its own,
 * and the first error stays. */
struct reader {
    struct protobuf_schema *schema;
    size_t definition_count;
    uint64_t presence, enum_type; /* The defaults of the file that is being read. */
    bool has_failed;
    struct error *err;
};

#define REFUSE(reader, ...)                                                                        \
    do {                                                                                           \
        if (!(reader)->has_failed)                                                                 \
            error_record((reader)->err, ERR_MALFORMED, 0, __VA_ARGS__);                            \
        (reader)->has_failed = true;                                                               \
    } while (0)

/* Moves on to the next field that has `number`. */
static bool next(struct reader *reader, struct slice *rest, uint32_t number,
                 struct wire_field *field)
{
    while (rest->size > 0 && !reader->has_failed) {
        if (wire_read_field(rest, field, reader->err) < 0)
            reader->has_failed = true;
        else if (field->number == number)
            return true;
    }
    return false;
}

/* The last field that has `number`. If there is none, all of the result is zero. */
static struct wire_field get(struct reader *reader, struct slice descriptor, uint32_t number)
{
    struct wire_field last = { 0 };
    for (struct wire_field field; next(reader, &descriptor, number, &field);)
        last = field;
    return last;
}

/* Editions have "features" among their options, for what `syntax` used to decide. */
static uint64_t get_feature(struct reader *reader, struct slice options, uint32_t features_number,
                            uint32_t feature, uint64_t inherited)
{
    for (struct wire_field features; next(reader, &options, features_number, &features);) {
        uint64_t value = get(reader, features.bytes, feature).bits;
        inherited = value ? value : inherited;
    }
    return inherited;
}

static void check_name(struct reader *reader, struct slice name, bool may_have_dots)
{
    int depth = 0;
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (c == '.' && may_have_dots)
            depth++;
        else if (!is_letter && (c < '0' || c > '9') && c != '_')
            REFUSE(reader, "a name has the byte 0x%02x, which Protobuf does not allow",
                   (unsigned char)c);
    }
    if (depth > DECODED_DEPTH_MAX)
        REFUSE(reader, "a name has more than %d parts", DECODED_DEPTH_MAX);
}

/* Counts a definition, and gives its name. */
static struct slice read_name(struct reader *reader, struct slice descriptor)
{
    struct slice name = get(reader, descriptor, NAME).bytes;
    check_name(reader, name, false);
    if (name.size == 0)
        REFUSE(reader, "a definition has no name");
    if (++reader->definition_count > PROTOBUF_DEFINITIONS_MAX)
        REFUSE(reader, "the schema has more than %d messages, fields, enums and constants",
               PROTOBUF_DEFINITIONS_MAX);
    return name;
}

/* NULL if the descriptor has none. */
static char *read_type_name(struct reader *reader, struct slice descriptor, uint32_t number)
{
    struct slice name = get(reader, descriptor, number).bytes;
    check_name(reader, name, true);
    return name.size > 0 ? memory_copy(name.data, name.size) : NULL;
}

static char *read_json_name(struct reader *reader, struct slice descriptor, struct slice name)
{
    struct slice given = get(reader, descriptor, FIELD_JSON_NAME).bytes;
    if (given.size == 0)
        return protobuf_camel_case(name);
    if (!utf8_is_valid(given) || memchr(given.data, '\0', given.size))
        REFUSE(reader, "a json_name is not text");
    return memory_copy(given.data, given.size);
}

static enum protobuf_label read_label(struct reader *reader, struct slice descriptor)
{
    uint64_t declared = get(reader, descriptor, FIELD_LABEL).bits;
    uint64_t presence = get_feature(reader, get(reader, descriptor, FIELD_OPTIONS).bytes,
                                    FIELD_FEATURES, FEATURE_PRESENCE, reader->presence);
    if (declared == DECLARED_REPEATED)
        return LABEL_REPEATED;
    if (declared == DECLARED_REQUIRED || presence == PRESENCE_REQUIRED)
        return LABEL_REQUIRED;
    if (presence != PRESENCE_IMPLICIT || get(reader, descriptor, FIELD_PROTO3_OPTIONAL).bits ||
        get(reader, descriptor, FIELD_ONEOF).number ||
        get(reader, descriptor, FIELD_EXTENDEE).number)
        return LABEL_EXPLICIT;
    return LABEL_IMPLICIT;
}

static struct protobuf_field read_field(struct reader *reader, struct slice descriptor,
                                        const struct protobuf_type *scope, bool is_extension)
{
    struct slice name = read_name(reader, descriptor);
    struct protobuf_field field = {
        .scope = scope,
        .label = read_label(reader, descriptor),
        .type_name = read_type_name(reader, descriptor, FIELD_TYPE_NAME),
        .extendee = is_extension ? read_type_name(reader, descriptor, FIELD_EXTENDEE) : NULL,
        .name = is_extension ? memory_copy(name.data, name.size)
                             : read_json_name(reader, descriptor, name),
    };
    if (is_extension && !field.extendee)
        REFUSE(reader, "the extension %.100s names no message to extend", field.name);

    uint64_t number = get(reader, descriptor, FIELD_NUMBER).bits;
    if (number == 0 || number > WIRE_HIGHEST_NUMBER)
        REFUSE(reader, "the field %.100s has the number %" PRId64 ", which is out of range",
               field.name, (int64_t)number);
    field.number = field.slot = (uint32_t)number;

    /* A descriptor that was made from .proto text may not say what a name stands for. Linking
     * tells a message from an enum. */
    if (field.type_name)
        return field;
    uint64_t kind = get(reader, descriptor, FIELD_TYPE).bits;
    if (kind == 0 || kind > PROTOBUF_SINT64 || kind == DECLARED_GROUP || kind == PROTOBUF_MESSAGE ||
        kind == PROTOBUF_ENUM)
        REFUSE(reader, "the field %.100s has no type", field.name);
    else
        field.kind = (enum protobuf_kind)kind;
    return field;
}

static void read_fields(struct reader *reader, struct slice descriptor,
                        struct protobuf_type *message)
{
    struct wire_field item;
    size_t oneof_count = 0;
    for (struct slice rest = descriptor; next(reader, &rest, MESSAGE_ONEOF, &item);)
        oneof_count++;
    AUTO_FREE uint32_t *slots = memory_zeroed(oneof_count, sizeof *slots);

    for (struct slice rest = descriptor; next(reader, &rest, MESSAGE_FIELD, &item);) {
        struct protobuf_field field = read_field(reader, item.bytes, message, false);
        struct wire_field oneof = get(reader, item.bytes, FIELD_ONEOF);
        if (oneof.number && (oneof.bits >= oneof_count || field.label != LABEL_EXPLICIT))
            REFUSE(reader, "the field %.100s cannot be in the oneof that it names", field.name);
        else if (oneof.number)
            field.slot = slots[oneof.bits] = slots[oneof.bits] ? slots[oneof.bits] : field.number;
        protobuf_add_field(message, field);
    }
}

static void read_extensions(struct reader *reader, struct slice descriptor, uint32_t number,
                            const struct protobuf_type *scope)
{
    for (struct wire_field item; next(reader, &descriptor, number, &item);)
        protobuf_add_field(&reader->schema->file, read_field(reader, item.bytes, scope, true));
}

static void read_enum(struct reader *reader, struct slice descriptor, struct protobuf_type *scope)
{
    struct slice name = read_name(reader, descriptor);
    if (map_get(&scope->children, name))
        return;
    struct protobuf_type *type = protobuf_add_type(scope, name, FORM_ENUM);
    type->is_closed =
        get_feature(reader, get(reader, descriptor, ENUM_OPTIONS).bytes, ENUM_FEATURES,
                    FEATURE_ENUM_TYPE, reader->enum_type) == ENUM_CLOSED;
    for (struct wire_field item; next(reader, &descriptor, ENUM_CONSTANT, &item);) {
        int32_t number = (int32_t)get(reader, item.bytes, CONSTANT_NUMBER).bits;
        protobuf_add_constant(type, number, read_name(reader, item.bytes));
    }
}

/* A name that is defined already keeps its first definition, and that is returned. */
static const struct protobuf_type *read_message(struct reader *reader, struct slice descriptor,
                                                struct protobuf_type *scope)
{
    struct slice name = read_name(reader, descriptor);
    struct protobuf_type *message = map_get(&scope->children, name);
    if (message && !protobuf_is_message(message))
        REFUSE(reader, "%.100s is the name of a message and of something else", message->name);
    if (message)
        return message;

    struct slice options = get(reader, descriptor, MESSAGE_OPTIONS).bytes;
    bool is_entry = get(reader, options, OPTION_MAP_ENTRY).bits;
    message = protobuf_add_type(scope, name, is_entry ? FORM_MAP_ENTRY : FORM_MESSAGE);
    if (message->depth > DECODED_DEPTH_MAX)
        REFUSE(reader, "packages and messages are nested more than %d deep", DECODED_DEPTH_MAX);

    struct wire_field item;
    for (struct slice rest = descriptor; next(reader, &rest, MESSAGE_NESTED, &item);)
        protobuf_add_nested(message, read_message(reader, item.bytes, message));
    for (struct slice rest = descriptor; next(reader, &rest, MESSAGE_ENUM, &item);)
        read_enum(reader, item.bytes, message);
    read_fields(reader, descriptor, message);
    read_extensions(reader, descriptor, MESSAGE_EXTENSION, message);
    return message;
}

static void read_defaults(struct reader *reader, struct slice file)
{
    struct slice syntax = get(reader, file, FILE_SYNTAX).bytes;
    struct slice options = get(reader, file, FILE_OPTIONS).bytes;
    bool is_proto2 = syntax.size == 0 || slice_equal(syntax, slice_of("proto2"));
    bool is_proto3 = slice_equal(syntax, slice_of("proto3"));
    if (!is_proto2 && !is_proto3 && !slice_equal(syntax, slice_of("editions")))
        REFUSE(reader, "the syntax is none of proto2, proto3 and editions");

    reader->presence = get_feature(reader, options, FILE_FEATURES, FEATURE_PRESENCE,
                                   is_proto3 ? PRESENCE_IMPLICIT : PRESENCE_EXPLICIT);
    reader->enum_type = get_feature(reader, options, FILE_FEATURES, FEATURE_ENUM_TYPE,
                                    is_proto2 ? ENUM_CLOSED : ENUM_OPEN);
}

static int read_file(struct reader *reader, struct slice file, bool is_main)
{
    read_defaults(reader, file);
    struct slice name = get(reader, file, FILE_PACKAGE).bytes;
    check_name(reader, name, true);
    if (reader->has_failed)
        return -1;
    struct protobuf_type *package = protobuf_add_package(reader->schema, name);
    if (!package)
        return error_set(reader->err, ERR_MALFORMED, "the package has the name of a type");

    struct wire_field item;
    for (struct slice rest = file; next(reader, &rest, FILE_MESSAGE, &item);) {
        const struct protobuf_type *message = read_message(reader, item.bytes, package);
        if (is_main)
            protobuf_add_nested(&reader->schema->file, message);
    }
    for (struct slice rest = file; next(reader, &rest, FILE_ENUM, &item);)
        read_enum(reader, item.bytes, package);
    read_extensions(reader, file, FILE_EXTENSION, package);
    return reader->has_failed ? -1 : 0;
}

int protobuf_schema_parse(struct slice file, const struct slice *references, size_t count,
                          struct protobuf_schema **ret_schema, struct error *err)
{
    size_t size = file.size;
    for (size_t i = 0; i < count; i++)
        size += references[i].size;
    if (size > DECODER_SCHEMA_BYTES_MAX)
        return error_set(err, ERR_MALFORMED,
                         "the Protobuf schema and its references are larger than %zu MiB",
                         DECODER_SCHEMA_BYTES_MAX / MIB);

    AUTO(protobuf_schema_free) struct protobuf_schema *schema = NEW(struct protobuf_schema);
    struct reader reader = { .schema = schema, .err = err };
    protobuf_add_well_known_types(schema);
    if (read_file(&reader, file, true) < 0)
        return error_wrap(err, ERR_MALFORMED, "invalid Protobuf schema");
    /* Backwards, so that of two versions of a type, the one nearer to the main file counts. */
    for (size_t i = count; i > 0; i--)
        if (read_file(&reader, references[i - 1], false) < 0)
            return error_wrap(err, ERR_MALFORMED, "invalid Protobuf schema in reference %zu", i);
    protobuf_add_common_types(schema);
    if (protobuf_link(schema, err) < 0)
        return error_wrap(err, ERR_MALFORMED, "invalid Protobuf schema");

    *ret_schema = TAKE(schema);
    return 0;
}
