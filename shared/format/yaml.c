/* Recursive descent over libyaml's events. Its own loader is of no use here: it has no limits, and
 * lets repeated keys and circular aliases through. */
#include "shared/format/yaml.h"

#include <assert.h>
#include <string.h>
#include <yaml.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/format/yaml_scalar.h"

#define STANDARD_TAG "tag:yaml.org,2002:"
#define NODE_BYTES 128 /* About what a node takes with its allocations, apart from its text. */

/* Where something was first seen. */
struct sighting {
    bool seen;
    yaml_mark_t mark;
};

struct reader {
    struct slice text;
    struct yaml_limits limits;
    bool strict;

    yaml_parser_t parser;
    yaml_event_t event; /* A read_*() function starts on a node's first and ends on its last. */
    size_t events;
    const struct json *open[JSON_DEPTH_MAX]; /* The collections around the event. */
    size_t depth;

    struct map anchors; /* Borrows nodes from the tree, or from `aside`. */
    struct json *aside; /* Keeps what is read but is no part of the tree: keys, merged mappings. */
    size_t copied_bytes;

    /* Faults that count only if the rest of the document is well formed. */
    struct sighting repeated_key;
    struct sighting odd_root; /* It is no plain mapping, or has a key that is not a string. */

    enum yaml_fault fault;
    struct error *err;
};

static void reader_done(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    map_done(&reader->anchors);
    json_free(reader->aside);
}

#define AUTO_READER DONE(reader_done)

static void note(struct sighting *sighting, yaml_mark_t mark)
{
    if (!sighting->seen)
        *sighting = (struct sighting){ true, mark };
}

/* Adds the place to the error that has just been recorded. */
static int locate(struct reader *reader, enum yaml_fault fault, yaml_mark_t mark)
{
    reader->fault = fault;
    return error_wrap(reader->err, ERR_MALFORMED, "line %zu, column %zu", mark.line + 1,
                      mark.column + 1);
}

#define fail_at(reader, fault, mark, ...)                                                          \
    (error_record((reader)->err, ERR_MALFORMED, 0, __VA_ARGS__), locate(reader, fault, mark))
#define fail(reader, fault, ...) fail_at(reader, fault, (reader)->event.start_mark, __VA_ARGS__)

static yaml_mark_t mark_of_byte(struct slice text, size_t offset)
{
    yaml_mark_t mark = { 0 };
    for (size_t i = 0; i < offset && i < text.size; i++) {
        if (text.data[i] == '\n')
            mark = (yaml_mark_t){ .line = mark.line + 1 };
        else if ((text.data[i] & 0xC0) != 0x80)
            mark.column++;
    }
    return mark;
}

/* The character that cannot start plain text, if the parser has stopped for that. Otherwise 0. */
static int reserved_start(const yaml_parser_t *parser)
{
    if (text_equal(parser->context, "while scanning an alias"))
        return '*';
    bool is_at_sign = text_equal(parser->context, "while scanning for the next token") &&
                      *parser->buffer.pointer == '@';
    return is_at_sign ? '@' : 0;
}

static int fail_as_libyaml_says(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        memory_checked(NULL);
    if (parser->error == YAML_READER_ERROR)
        return fail_at(reader, YAML_FAULT_SYNTAX,
                       mark_of_byte(reader->text, parser->problem_offset),
                       "%s; save the file as plain text in UTF-8", parser->problem);
    if (reserved_start(parser))
        return fail_at(reader, YAML_FAULT_SYNTAX, parser->context_mark,
                       "put this value in quotes, as YAML lets no plain text start with %c",
                       reserved_start(parser));

    error_record(reader->err, ERR_MALFORMED, 0, "%s", parser->problem);
    if (parser->context)
        error_append(reader->err, " %s from line %zu", parser->context,
                     parser->context_mark.line + 1);
    error_append(reader->err, "; indent evenly with spaces, not tabs, close every bracket and "
                              "quote, and put text with punctuation in single quotes");
    return locate(reader, YAML_FAULT_SYNTAX, parser->problem_mark);
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return fail_as_libyaml_says(reader);
    if (++reader->events > reader->limits.events)
        return fail(reader, YAML_FAULT_TOO_COMPLEX,
                    "the document has more than %zu parts; make it smaller", reader->limits.events);
    return 0;
}

static int check_depth(struct reader *reader, size_t depth)
{
    if (depth > reader->limits.depth)
        return fail(reader, YAML_FAULT_TOO_DEEP,
                    "lists and mappings nest more than %zu deep; flatten them",
                    reader->limits.depth);
    return 0;
}

/* Accounts for a copy of `value` that will lie inside `depth` collections. */
static int charge_for_copy(struct reader *reader, const struct json *value, size_t depth)
{
    reader->copied_bytes += NODE_BYTES + slice_of(json_key(value)).size +
                            slice_of(json_string(value)).size +
                            slice_of(json_number_text(value)).size;
    if (reader->copied_bytes > YAML_COPIES_BYTES_MAX)
        return fail(reader, YAML_FAULT_TOO_COMPLEX,
                    "aliases and merges expand to more than %zu MiB; use fewer of them",
                    YAML_COPIES_BYTES_MAX / MIB);

    bool is_collection = json_type(value) == JSON_ARRAY || json_type(value) == JSON_OBJECT;
    if (is_collection && check_depth(reader, depth + 1) < 0)
        return -1;
    JSON_FOR_EACH(item, value)
        if (charge_for_copy(reader, item, depth + 1) < 0)
            return -1;
    return 0;
}

static void remember(struct reader *reader, const yaml_char_t *anchor, struct json *value)
{
    if (anchor)
        map_put(&reader->anchors, slice_of((const char *)anchor), value);
}

static int read_alias(struct reader *reader, struct json **ret_value)
{
    if (reader->strict)
        return fail(reader, YAML_FAULT_ALIAS, "aliases are not allowed; write the value out");

    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct json *value = map_get(&reader->anchors, slice_of(name));
    if (!value)
        return fail(reader, YAML_FAULT_SYNTAX,
                    "this alias has no anchor before it; add one, or put it in quotes if it is "
                    "text that starts with *");
    for (size_t i = 0; i < reader->depth; i++)
        if (reader->open[i] == value)
            return fail(reader, YAML_FAULT_SYNTAX,
                        "this alias lies inside its own anchor; write the value out");
    if (charge_for_copy(reader, value, reader->depth) < 0)
        return -1;

    *ret_value = json_copy(value);
    return 0;
}

/* The name of a standard tag. No tag and the bare "!" give `kind`, and any other gives "". */
static const char *type_of_tag(const yaml_char_t *tag, const char *kind)
{
    if (!tag || text_equal((const char *)tag, "!"))
        return kind;
    const char *type = text_after((const char *)tag, STANDARD_TAG);
    return type ? type : "";
}

static int fail_for_tag(struct reader *reader)
{
    return fail(reader, YAML_FAULT_SYNTAX,
                "this tag is not supported; remove it, or put the value in quotes if it is text "
                "that starts with !");
}

static struct slice scalar_text(const yaml_event_t *event)
{
    return (struct slice){ (const char *)event->data.scalar.value, event->data.scalar.length };
}

static bool is_untyped_scalar(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT && !event->data.scalar.tag &&
           event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static int read_scalar(struct reader *reader, bool as_text, struct json **ret_value)
{
    const yaml_event_t *event = &reader->event;
    const char *type = type_of_tag(event->data.scalar.tag, "str");
    if (*type == '\0')
        return fail_for_tag(reader);
    if (as_text)
        type = "str";
    else if (is_untyped_scalar(event))
        type = NULL;

    enum yaml_dialect dialect = reader->strict ? YAML_DIALECT_1_1 : YAML_DIALECT_1_2;
    if (yaml_scalar_read(dialect, type, scalar_text(event), ret_value, reader->err) < 0)
        return locate(reader, YAML_FAULT_SYNTAX, event->start_mark);
    remember(reader, event->data.scalar.anchor, *ret_value);
    return 0;
}

static int read_node(struct reader *reader, struct json **ret_value);

static int read_items(struct reader *reader, struct json *array)
{
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        struct json *item = NULL;
        if (read_node(reader, &item) < 0)
            return -1;
        json_append(array, item);
    }
    return -1;
}

/* The key lasts as long as the reader. */
static int read_key(struct reader *reader, const char **ret_key)
{
    bool is_alias = reader->event.type == YAML_ALIAS_EVENT;
    struct json *key = NULL;
    if (is_alias && read_alias(reader, &key) < 0)
        return -1;
    if (reader->event.type == YAML_SCALAR_EVENT && read_scalar(reader, !reader->strict, &key) < 0)
        return -1;
    if (key)
        json_append(reader->aside, key);
    if (!key || (is_alias && json_type(key) >= JSON_ARRAY))
        return fail(reader, YAML_FAULT_SYNTAX,
                    "a list or a mapping cannot be a key; put it in quotes if it is text");

    if (json_type(key) != JSON_STRING) {
        if (reader->depth == 1)
            note(&reader->odd_root, reader->event.start_mark);
        AUTO_FREE char *printed = json_print(key, JSON_COMPACT);
        AUTO_FREE char *text = string_format("%s%s", reader->strict ? "? " : "", printed);
        key = json_append(reader->aside, json_new_string(text));
    }
    *ret_key = json_string(key);
    return 0;
}

/* Gives `object` the members of `source` that it lacks. */
static int merge_mapping(struct reader *reader, struct json *object, struct map *keys,
                         const struct json *source, yaml_mark_t mark)
{
    if (json_type(source) != JSON_OBJECT)
        return fail_at(reader, YAML_FAULT_SYNTAX, mark,
                       "<< takes a mapping or a list of mappings; give it one, such as *defaults");
    JSON_FOR_EACH(member, source) {
        if (map_put(keys, slice_of(json_key(member)), object))
            continue;
        if (charge_for_copy(reader, member, reader->depth) < 0)
            return -1;
        json_add(object, json_key(member), json_copy(member));
    }
    return 0;
}

static int merge(struct reader *reader, struct json *object, struct map *keys,
                 const struct json *sources, yaml_mark_t mark)
{
    if (json_type(sources) != JSON_ARRAY)
        return merge_mapping(reader, object, keys, sources, mark);
    JSON_FOR_EACH(source, sources)
        if (merge_mapping(reader, object, keys, source, mark) < 0)
            return -1;
    return 0;
}

static int read_members(struct reader *reader, struct json *object)
{
    DONE(map_done) struct map keys = { 0 };
    const struct json *sources = NULL;
    yaml_mark_t sources_mark = { 0 };

    while (advance(reader) == 0) {
        /* Merging comes last, as a mapping's own keys win wherever they stand. */
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return sources ? merge(reader, object, &keys, sources, sources_mark) : 0;

        yaml_mark_t mark = reader->event.start_mark;
        bool is_merge = is_untyped_scalar(&reader->event) &&
                        slice_equal(scalar_text(&reader->event), slice_of("<<"));
        const char *key = NULL;
        if (read_key(reader, &key) < 0)
            return -1;
        if (is_merge ? sources != NULL : map_put(&keys, slice_of(key), object) != NULL)
            note(&reader->repeated_key, mark);

        struct json *value = NULL;
        if (advance(reader) < 0 || read_node(reader, &value) < 0)
            return -1;
        if (is_merge) {
            sources = json_append(reader->aside, value);
            sources_mark = mark;
        } else {
            json_add(object, key, value);
        }
    }
    return -1;
}

static int read_collection(struct reader *reader, struct json **ret_value)
{
    static const char *const foreign_types[] = { "set", "omap", "pairs", NULL };

    const yaml_event_t *event = &reader->event;
    bool is_mapping = event->type == YAML_MAPPING_START_EVENT;
    const char *kind = is_mapping ? "map" : "seq";
    const char *type = type_of_tag(
        is_mapping ? event->data.mapping_start.tag : event->data.sequence_start.tag, kind);
    int foreign = reader->strict ? text_choice(type, foreign_types) : -1;
    if (check_depth(reader, reader->depth + 1) < 0)
        return -1;
    if (foreign < 0 && !text_equal(type, kind))
        return fail_for_tag(reader);

    AUTO_JSON struct json *value = is_mapping ? json_new_object() : json_new_array();
    remember(reader,
             is_mapping ? event->data.mapping_start.anchor : event->data.sequence_start.anchor,
             value);
    reader->open[reader->depth++] = value;
    if ((is_mapping ? read_members(reader, value) : read_items(reader, value)) < 0)
        return -1;
    reader->depth--;

    *ret_value =
        foreign < 0 ? TAKE(value) : yaml_foreign_value(foreign_types[foreign], TAKE(value));
    return 0;
}

static int read_node(struct reader *reader, struct json **ret_value)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, ret_value);
    if (reader->event.type == YAML_SCALAR_EVENT)
        return read_scalar(reader, false, ret_value);
    return read_collection(reader, ret_value);
}

/* Passes over an event that says nothing: the start of the stream, or either end of a document. */
static int advance_twice(struct reader *reader)
{
    return advance(reader) < 0 ? -1 : advance(reader);
}

static int read_stream(struct reader *reader, struct json **ret_value)
{
    AUTO_JSON struct json *root = NULL;
    if (advance_twice(reader) < 0)
        return -1;
    if (reader->event.type == YAML_DOCUMENT_START_EVENT) {
        if (advance(reader) < 0)
            return -1;
        if (reader->event.type != YAML_MAPPING_START_EVENT ||
            !text_equal(type_of_tag(reader->event.data.mapping_start.tag, "map"), "map"))
            note(&reader->odd_root, reader->event.start_mark);
        if (read_node(reader, &root) < 0 || advance_twice(reader) < 0)
            return -1;
    }

    if (reader->event.type != YAML_STREAM_END_EVENT)
        return fail(reader, YAML_FAULT_DOCUMENTS,
                    "a second document starts here; keep one document to a file");
    if (reader->repeated_key.seen)
        return fail_at(reader, YAML_FAULT_REPEATED_KEY, reader->repeated_key.mark,
                       "this key is repeated in its mapping; keep one");
    if (reader->strict && (!root || reader->odd_root.seen))
        return fail_at(reader, YAML_FAULT_ROOT, reader->odd_root.mark,
                       "the document is not a mapping with names for keys; write it as lines of "
                       "`name: value`");

    *ret_value = root ? TAKE(root) : json_new_null();
    return 0;
}

static int read_text(struct reader *reader, struct json **ret_value)
{
    struct slice text = reader->text;
    if (text.size > reader->limits.bytes) {
        reader->fault = YAML_FAULT_TOO_LARGE;
        return error_set(reader->err, ERR_MALFORMED,
                         "the document has more than %zu bytes; make it smaller",
                         reader->limits.bytes);
    }
    if (reader->strict && !utf8_is_valid(text)) {
        reader->fault = YAML_FAULT_NOT_UTF8;
        return error_set(reader->err, ERR_MALFORMED, "the document is not UTF-8; save it as that");
    }

    if (!yaml_parser_initialize(&reader->parser))
        memory_checked(NULL);
    yaml_parser_set_input_string(&reader->parser, (const yaml_char_t *)(text.data ? text.data : ""),
                                 text.size);
    reader->aside = json_new_array();
    return read_stream(reader, ret_value);
}

int yaml_parse(struct slice text, struct json **ret_value, struct error *err)
{
    AUTO_READER struct reader reader = {
        .text = text,
        .limits = { .bytes = YAML_BYTES_MAX, .events = SIZE_MAX, .depth = JSON_DEPTH_MAX },
        .err = err,
    };
    return read_text(&reader, ret_value);
}

int yaml_parse_strict(struct slice text, const struct yaml_limits *limits, struct json **ret_value,
                      enum yaml_fault *ret_fault, struct error *err)
{
    assert(limits->depth <= JSON_DEPTH_MAX);
    AUTO_READER struct reader reader = {
        .text = text,
        .limits = *limits,
        .strict = true,
        .err = err,
    };
    if (read_text(&reader, ret_value) == 0)
        return 0;
    *ret_fault = reader.fault;
    return -1;
}
