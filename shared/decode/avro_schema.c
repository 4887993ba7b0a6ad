/* Parses an Avro schema into a graph of types. It checks only what decoding depends on. Defaults,
 * aliases and the spelling of names are the business of whoever wrote the records. */
#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/decode/avro.h"
#include "shared/decode/avro_logical.h"
#include "shared/decode/avro_type.h"
#include "shared/decode/limits.h"

/* A record in a union is four levels of JSON in the schema, and one level in a value. */
#define AVRO_SCHEMA_DEPTH_MAX (5 * DECODED_DEPTH_MAX)
/* A namespace is written once, but is a part of every name in it. */
#define AVRO_NAME_BYTES_MAX 512

static const char *const kind_names[] = {
    [AVRO_NULL] = "null",   [AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
    [AVRO_LONG] = "long",   [AVRO_FLOAT] = "float",     [AVRO_DOUBLE] = "double",
    [AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",   [AVRO_RECORD] = "record",
    [AVRO_ENUM] = "enum",   [AVRO_FIXED] = "fixed",     [AVRO_ARRAY] = "array",
    [AVRO_MAP] = "map",     [AVRO_UNION] = NULL,
};

/* The types that need no definition. All schemas share them. */
static const struct avro_type primitives[] = {
    { .kind = AVRO_NULL },  { .kind = AVRO_BOOLEAN }, { .kind = AVRO_INT },
    { .kind = AVRO_LONG },  { .kind = AVRO_FLOAT },   { .kind = AVRO_DOUBLE },
    { .kind = AVRO_BYTES }, { .kind = AVRO_STRING },
};

struct parser {
    struct avro_schema *schema;
    struct map named;      /* Types by their full names, from all the texts so far. */
    struct map named_here; /* Those that the current text defines. */
    const char *field;     /* The innermost field that is being parsed, for messages. */
    struct error *err;
};

static const struct avro_type *parse_type(struct parser *parser, const struct json *definition,
                                          const char *namespace);

PRINTF_LIKE(2, 3) static void *fail(struct parser *parser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *cause = string_vformat(format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer message = { 0 };
    text_add_printable(&message, slice_of(cause));
    if (parser->field) {
        buffer_add_text(&message, ", in the field \"");
        text_add_printable(&message, utf8_prefix(slice_of(parser->field), 64));
        buffer_add_char(&message, '"');
    }
    error_record(parser->err, ERR_MALFORMED, 0, "%s", buffer_text(&message));
    return NULL;
}

static struct avro_type *new_type(struct parser *parser, enum avro_kind kind)
{
    struct avro_type *type = NEW(struct avro_type);
    type->kind = kind;
    list_append(&parser->schema->types, &type->link);
    return type;
}

static void reserve_parts(struct avro_type *type, size_t count)
{
    type->parts = memory_zeroed(count + 1, sizeof(struct avro_type *));
}

static bool add_part(struct parser *parser, struct avro_type *type, const struct json *definition,
                     const char *namespace)
{
    const struct avro_type *part = parse_type(parser, definition, namespace);
    if (part)
        type->parts[type->part_count++] = part;
    return part;
}

static char *full_name_of(const char *name, const char *namespace)
{
    if (strchr(name, '.') || !*namespace)
        return string_copy(name + (*name == '.')); /* A leading dot says "in no namespace". */
    return string_format("%s.%s", namespace, name);
}

static const struct avro_type *look_up(struct parser *parser, const char *name,
                                       const char *namespace)
{
    for (size_t i = 0; i < ARRAY_LENGTH(primitives); i++)
        if (text_equal(name, kind_names[primitives[i].kind]))
            return &primitives[i];

    AUTO_FREE char *full_name = full_name_of(name, namespace);
    const struct avro_type *type = map_get(&parser->named, slice_of(full_name));
    if (!type) /* Java writes a type that has no namespace by its bare name, wherever it is. */
        type = map_get(&parser->named, slice_of(name));
    if (!type)
        return fail(parser,
                    "the type \"%.200s\" is not defined before its use, nor by a referenced schema",
                    full_name);
    return type;
}

/* Gives `type` its name. Returns the namespace of the types inside it, for the caller to free.
 * A text may define a name that a reference has defined, and then means its own definition. */
static char *define(struct parser *parser, struct avro_type *type, const struct json *definition,
                    const char *outer_namespace)
{
    const char *name = json_get_string(definition, "name");
    const char *namespace = json_get_string(definition, "namespace");
    if (!name || !*name)
        return fail(parser, "a type \"%s\" needs a \"name\"", kind_names[type->kind]);

    AUTO_FREE char *full_name = full_name_of(name, namespace ? namespace : outer_namespace);
    if (strlen(full_name) > AVRO_NAME_BYTES_MAX)
        return fail(parser, "the name \"%.64s…\" has %zu bytes and the limit is %d", full_name,
                    strlen(full_name), AVRO_NAME_BYTES_MAX);
    if (map_put(&parser->named_here, slice_of(full_name), type))
        return fail(parser, "the type \"%.200s\" is defined twice", full_name);
    map_put(&parser->named, slice_of(full_name), type);

    const char *dot = strrchr(full_name, '.');
    return memory_copy(full_name, dot ? (size_t)(dot - full_name) : 0);
}

static bool parse_fields(struct parser *parser, struct avro_type *record, const struct json *fields,
                         const char *namespace)
{
    if (json_type(fields) != JSON_ARRAY)
        return fail(parser, "a record needs an array of \"fields\"");
    reserve_parts(record, json_count(fields));

    const char *outer_field = parser->field;
    DONE(map_done) struct map seen = { 0 };
    JSON_FOR_EACH(field, fields) {
        const char *name = json_get_string(field, "name");
        if (!name)
            return fail(parser, "a record has a field without a \"name\"");
        if (map_put(&seen, slice_of(name), record))
            return fail(parser, "a record has two fields named \"%.64s\"", name);
        strings_add(&record->names, name);

        parser->field = name;
        if (!add_part(parser, record, json_get(field, "type"), namespace))
            return false;
        parser->field = outer_field;
    }
    return true;
}

static bool parse_symbols(struct parser *parser, struct avro_type *type, const struct json *symbols)
{
    json_to_strings(symbols, &type->names);
    if (json_type(symbols) != JSON_ARRAY || type->names.count != json_count(symbols))
        return fail(parser, "an enum needs an array of strings as its \"symbols\"");
    return true;
}

static bool parse_size(struct parser *parser, struct avro_type *type, const struct json *given)
{
    int64_t size = json_integer(given, -1);
    if (size < 0)
        return fail(parser, "a fixed needs a whole number of bytes as its \"size\"");
    type->size = (size_t)size;
    return true;
}

static bool parse_named(struct parser *parser, struct avro_type *type,
                        const struct json *definition, const char *outer_namespace)
{
    AUTO_FREE char *namespace = define(parser, type, definition, outer_namespace);
    if (!namespace)
        return false;
    if (type->kind == AVRO_ENUM)
        return parse_symbols(parser, type, json_get(definition, "symbols"));
    if (type->kind == AVRO_FIXED)
        return parse_size(parser, type, json_get(definition, "size"));
    return parse_fields(parser, type, json_get(definition, "fields"), namespace);
}

static bool parse_collection(struct parser *parser, struct avro_type *type,
                             const struct json *definition, const char *namespace)
{
    const char *key = type->kind == AVRO_ARRAY ? "items" : "values";
    if (!json_get(definition, key))
        return fail(parser, "a type \"%s\" needs \"%s\"", kind_names[type->kind], key);
    reserve_parts(type, 1);
    return add_part(parser, type, json_get(definition, key), namespace);
}

static const struct avro_type *parse_object(struct parser *parser, const struct json *definition,
                                            const char *namespace)
{
    const struct json *inner = json_get(definition, "type");
    const char *name = json_string(inner);
    /* An error is a record that a protocol throws. */
    int kind = name ? text_choice(text_equal(name, "error") ? "record" : name, kind_names) : -1;
    if (kind < 0)
        return parse_type(parser, inner, namespace);

    struct avro_type *type = new_type(parser, (enum avro_kind)kind);
    bool is_named = kind == AVRO_RECORD || kind == AVRO_ENUM || kind == AVRO_FIXED;
    bool is_collection = kind == AVRO_ARRAY || kind == AVRO_MAP;
    if (is_named && !parse_named(parser, type, definition, namespace))
        return NULL;
    if (is_collection && !parse_collection(parser, type, definition, namespace))
        return NULL;
    avro_logical_find(type, definition);
    return type;
}

static const struct avro_type *parse_union(struct parser *parser, const struct json *branches,
                                           const char *namespace)
{
    struct avro_type *type = new_type(parser, AVRO_UNION);
    reserve_parts(type, json_count(branches));
    JSON_FOR_EACH(branch, branches) {
        if (!add_part(parser, type, branch, namespace))
            return NULL;
        if (type->parts[type->part_count - 1]->kind == AVRO_UNION)
            return fail(parser, "a union cannot have a union as a branch");
    }
    return type;
}

static const struct avro_type *parse_type(struct parser *parser, const struct json *definition,
                                          const char *namespace)
{
    if (json_type(definition) == JSON_STRING)
        return look_up(parser, json_string(definition), namespace);
    if (json_type(definition) == JSON_OBJECT)
        return parse_object(parser, definition, namespace);
    if (json_type(definition) == JSON_ARRAY)
        return parse_union(parser, definition, namespace);
    return fail(parser, "expected a type but found %s", json_type_name(json_type(definition)));
}

/* Adds the types of one text, and makes its outermost type the root. */
static int parse_text(struct parser *parser, struct slice text)
{
    AUTO_JSON struct json *definition = NULL;
    if (json_parse_to_depth(text, AVRO_SCHEMA_DEPTH_MAX, &definition, parser->err) < 0)
        return -1;
    map_clear(&parser->named_here, NULL);
    parser->schema->root = parse_type(parser, definition, "");
    return parser->schema->root ? 0 : -1;
}

static void parser_done(struct parser *parser)
{
    avro_schema_free(parser->schema);
    map_done(&parser->named);
    map_done(&parser->named_here);
}

int avro_schema_parse(struct slice text, const struct strings *references,
                      struct avro_schema **ret_schema, struct error *err)
{
    size_t count = references ? references->count : 0, size = text.size;
    for (size_t i = 0; i < count; i++)
        size += strlen(references->items[i]);
    if (size > DECODER_SCHEMA_BYTES_MAX)
        return error_set(err, ERR_MALFORMED,
                         "the schema and its references have %zu bytes and the limit is %zu", size,
                         DECODER_SCHEMA_BYTES_MAX);

    DONE(parser_done) struct parser parser = { .schema = NEW(struct avro_schema), .err = err };
    for (size_t i = 0; i < count; i++)
        if (parse_text(&parser, slice_of(references->items[i])) < 0)
            return error_wrap(err, ERR_MALFORMED, "in a referenced schema");
    if (parse_text(&parser, text) < 0)
        return -1;
    *ret_schema = TAKE(parser.schema);
    return 0;
}

void avro_schema_free(struct avro_schema *schema)
{
    if (!schema)
        return;
    for (struct avro_type *type; (type = LIST_POP(&schema->types, struct avro_type, link));) {
        strings_done(&type->names);
        free(type->parts);
        free(type);
    }
    free(schema);
}
