#include "shared/decode/protobuf_types.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for one more item. The capacity is not stored, as it is the next power of two. */
static void *grown(void *items, size_t count, size_t size)
{
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? memory_resize(items, 2 * count, size) : items;
}

/* Takes the first part off a dotted name. */
static struct slice take_part(struct slice *name)
{
    const char *dot = memchr(name->data, '.', name->size);
    struct slice part = { name->data, dot ? (size_t)(dot - name->data) : name->size };
    *name = slice_from(*name, dot ? part.size + 1 : part.size);
    return part;
}

struct protobuf_type *protobuf_add_type(struct protobuf_type *parent, struct slice name,
                                        enum protobuf_form form)
{
    struct protobuf_type *type = NEW(struct protobuf_type);
    type->form = form;
    type->name = memory_copy(name.data, name.size);
    type->parent = parent;
    type->depth = parent->depth + 1;
    map_put(&parent->children, name, type);
    return type;
}

struct protobuf_type *protobuf_add_package(struct protobuf_schema *schema, struct slice name)
{
    struct protobuf_type *package = &schema->root;
    while (name.size > 0) {
        struct slice part = take_part(&name);
        struct protobuf_type *child = map_get(&package->children, part);
        if (child && child->form != FORM_PACKAGE)
            return NULL;
        package = child ? child : protobuf_add_type(package, part, FORM_PACKAGE);
    }
    return package;
}

void protobuf_add_field(struct protobuf_type *message, struct protobuf_field field)
{
    message->fields = grown(message->fields, message->field_count, sizeof field);
    message->fields[message->field_count++] = field;
}

void protobuf_add_constant(struct protobuf_type *enumeration, int32_t number, struct slice name)
{
    size_t count = enumeration->constant_count++;
    enumeration->constants = grown(enumeration->constants, count, sizeof *enumeration->constants);
    enumeration->constants[count] =
        (struct protobuf_constant){ number, (uint32_t)count, memory_copy(name.data, name.size) };
}

void protobuf_add_nested(struct protobuf_type *outer, const struct protobuf_type *message)
{
    outer->nested = grown(outer->nested, outer->nested_count, sizeof(struct protobuf_type *));
    outer->nested[outer->nested_count++] = message;
}

static void field_done(struct protobuf_field *field)
{
    free(field->name);
    free(field->type_name);
    free(field->extendee);
}

static void type_free(void *type);

static void type_done(struct protobuf_type *type)
{
    for (size_t i = 0; i < type->field_count; i++)
        field_done(&type->fields[i]);
    for (size_t i = 0; i < type->constant_count; i++)
        free(type->constants[i].name);
    map_clear(&type->children, type_free);
    free(type->fields);
    free(type->constants);
    free(type->nested);
    free(type->name);
}

static void type_free(void *type)
{
    type_done(type);
    free(type);
}

void protobuf_schema_free(struct protobuf_schema *schema)
{
    if (!schema)
        return;
    type_done(&schema->root);
    type_done(&schema->file);
    free(schema);
}

struct protobuf_type *protobuf_find_type(const struct protobuf_type *scope, struct slice name)
{
    struct protobuf_type *type = NULL;
    while (scope && name.size > 0)
        scope = type = map_get(&scope->children, take_part(&name));
    return type && type->form != FORM_PACKAGE ? type : NULL;
}

const struct protobuf_field *protobuf_find_field(const struct protobuf_type *message,
                                                 uint32_t number)
{
    size_t low = 0, high = message->field_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (message->fields[middle].number == number)
            return &message->fields[middle];
        if (message->fields[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const char *protobuf_find_constant(const struct protobuf_type *enumeration, int32_t number)
{
    const struct protobuf_constant *constants = enumeration->constants;
    size_t low = 0, high = enumeration->constant_count;
    while (low < high) { /* Finds the first of several with that number. */
        size_t middle = low + (high - low) / 2;
        if (constants[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    bool is_found = low < enumeration->constant_count && constants[low].number == number;
    return is_found ? constants[low].name : NULL;
}

bool protobuf_is_message(const struct protobuf_type *type)
{
    return type->form >= FORM_MESSAGE;
}

int protobuf_choose_message(const struct protobuf_schema *schema, const int32_t *message_indexes,
                            size_t depth, const struct protobuf_type **ret_type, struct error *err)
{
    const struct protobuf_type *type = &schema->file;
    for (size_t i = 0; i == 0 || i < depth; i++) {
        int32_t index = depth > 0 ? message_indexes[i] : 0;
        if (index < 0 || (size_t)index >= type->nested_count)
            return error_set(err, ERR_MALFORMED,
                             "the record names the message at index %" PRId32
                             ", but %.100s has %zu",
                             index, i == 0 ? "the schema" : type->name, type->nested_count);
        type = type->nested[index];
    }
    *ret_type = type;
    return 0;
}

/* Takes the first token off a JSON Pointer, if it is the key of one of the message's fields. */
static const struct protobuf_field *take_field(const struct protobuf_type *message,
                                               const char **pointer)
{
    struct slice token = { *pointer, 1 + strcspn(*pointer + 1, "/") };
    AUTO_BUFFER struct buffer escaped = { 0 };
    for (size_t i = 0; i < message->field_count; i++) {
        const struct protobuf_field *field = &message->fields[i];
        buffer_truncate(&escaped, 0);
        json_pointer_add(&escaped, field->name);
        if (!field->extendee && slice_equal(token, buffer_slice(&escaped))) {
            *pointer += token.size;
            return field;
        }
    }
    return NULL;
}

bool protobuf_has_list(const struct protobuf_schema *schema, const int32_t *message_indexes,
                       size_t depth, const char *pointer)
{
    const struct protobuf_type *type = NULL;
    protobuf_choose_message(schema, message_indexes, depth, &type, &(struct error){ 0 });
    while (type && type->form == FORM_MESSAGE && *pointer == '/') {
        const struct protobuf_field *field = take_field(type, &pointer);
        if (!field)
            return false;
        type = field->type;
        if (field->label == LABEL_REPEATED)
            return *pointer == '\0' && !(type && type->form == FORM_MAP_ENTRY);
    }
    return false;
}

void protobuf_write_full_name(struct buffer *out, const struct protobuf_type *type)
{
    if (type->depth > 1) {
        protobuf_write_full_name(out, type->parent);
        buffer_add_char(out, '.');
    }
    if (type->depth > 0)
        buffer_add_text(out, type->name);
}

const char *protobuf_field_key(const struct protobuf_field *field, struct buffer *scratch)
{
    if (!field->extendee)
        return field->name;
    buffer_truncate(scratch, 0);
    buffer_add_char(scratch, '[');
    protobuf_write_full_name(scratch, field->scope);
    buffer_printf(scratch, "%s%s]", field->scope->depth > 0 ? "." : "", field->name);
    return buffer_text(scratch);
}

char *protobuf_camel_case(struct slice name)
{
    char *camel = memory_zeroed(name.size + 1, 1), *end = camel;
    for (size_t i = 0; i < name.size; i++) {
        char letter = name.data[i];
        if (i > 0 && name.data[i - 1] == '_' && letter >= 'a' && letter <= 'z')
            *end++ = (char)(letter - 'a' + 'A');
        else if (letter != '_')
            *end++ = letter;
    }
    return camel;
}

/* A name with a leading dot is absolute. Any other is tried from the innermost scope outwards. */
static struct protobuf_type *resolve(const struct protobuf_schema *schema,
                                     const struct protobuf_type *scope, const char *name)
{
    if (name[0] == '.')
        return protobuf_find_type(&schema->root, slice_of(name + 1));
    struct protobuf_type *type = NULL;
    for (struct slice relative = slice_of(name); scope && !type; scope = scope->parent)
        type = protobuf_find_type(scope, relative);
    return type;
}

static int compare_fields(const void *left, const void *right)
{
    const struct protobuf_field *a = left, *b = right;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return (a->extendee != NULL) - (b->extendee != NULL);
}

static int compare_constants(const void *left, const void *right)
{
    const struct protobuf_constant *a = left, *b = right;
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

/* Drops an extension whose number is taken, as happens when a file is given twice. */
static void sort_fields(struct protobuf_type *message)
{
    if (message->field_count < 2)
        return;
    struct protobuf_field *fields = message->fields;
    qsort(fields, message->field_count, sizeof *fields, compare_fields);
    size_t kept = 1;
    for (size_t i = 1; i < message->field_count; i++) {
        if (fields[i].extendee && fields[i].number == fields[kept - 1].number)
            field_done(&fields[i]);
        else
            fields[kept++] = fields[i];
    }
    message->field_count = kept;
}

static bool is_sound_map_entry(const struct protobuf_type *entry)
{
    const struct protobuf_field *key = protobuf_find_field(entry, 1);
    const struct protobuf_field *value = protobuf_find_field(entry, 2);
    return entry->field_count == 2 && key && value && key->slot != value->slot &&
           key->label != LABEL_REPEATED && value->label != LABEL_REPEATED && !key->type_name &&
           key->kind != PROTOBUF_DOUBLE && key->kind != PROTOBUF_FLOAT &&
           key->kind != PROTOBUF_BYTES;
}

static int link_message(const struct protobuf_schema *schema, struct protobuf_type *message,
                        struct error *err)
{
    DONE(map_done) struct map keys = { 0 };
    sort_fields(message);
    for (size_t i = 0; i < message->field_count; i++) {
        struct protobuf_field *field = &message->fields[i];
        if (i > 0 && field->number == field[-1].number)
            return error_set(err, ERR_MALFORMED, "two fields have the number %" PRIu32,
                             field->number);
        if (field->type_name && (field->type = resolve(schema, field->scope, field->type_name)))
            field->kind = protobuf_is_message(field->type) ? PROTOBUF_MESSAGE : PROTOBUF_ENUM;
        message->required_count += field->label == LABEL_REQUIRED;
        /* proto2 allows both foo_bar and fooBar, and json_name allows "@type" and "[a.b]". */
        if (map_put(&keys, slice_of(field->name), field) || strpbrk(field->name, "@["))
            message->keys_may_clash = true;
    }
    if (message->form == FORM_MAP_ENTRY && !is_sound_map_entry(message))
        return error_set(err, ERR_MALFORMED,
                         "a map's entry needs an integer, bool or string key, and a value");
    return 0;
}

static int link_type(const struct protobuf_schema *schema, struct protobuf_type *type,
                     struct error *err)
{
    if (type->constant_count > 1)
        qsort(type->constants, type->constant_count, sizeof *type->constants, compare_constants);
    if (link_message(schema, type, err) < 0) {
        AUTO_BUFFER struct buffer name = { 0 };
        protobuf_write_full_name(&name, type);
        return error_wrap(err, ERR_MALFORMED, "in %.200s", buffer_text(&name));
    }
    MAP_FOR_EACH(child, &type->children, struct protobuf_type)
        if (link_type(schema, child, err) < 0)
            return -1;
    return 0;
}

int protobuf_link(struct protobuf_schema *schema, struct error *err)
{
    /* Most extensions declare options. They extend descriptor.proto, which need not be here. */
    for (size_t i = 0; i < schema->file.field_count; i++) {
        struct protobuf_field *extension = &schema->file.fields[i];
        struct protobuf_type *message = resolve(schema, extension->scope, extension->extendee);
        if (message && message->form == FORM_MESSAGE)
            protobuf_add_field(message, *extension);
        else
            field_done(extension);
    }
    schema->file.field_count = 0;
    return link_type(schema, &schema->root, err);
}
