/* The tree. */
#include "shared/format/json.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/json_node.h"
#include "shared/format/number.h"

#define ENCODED_NUL "\xC0\x80"
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Whether any of eight bytes is not plain. Each term sets the top bit of such a byte: one below a
 * space, one from DEL up, a quote, a backslash. Only such a byte can carry into its neighbour. */
static bool has_special_byte(uint64_t bytes)
{
    uint64_t marks = (bytes - EACH_BYTE(' ')) | bytes | (bytes + EACH_BYTE(1)) |
                     ((bytes ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
                     ((bytes ^ EACH_BYTE('\\')) - EACH_BYTE(1));
    return marks & EACH_BYTE(0x80);
}

static bool is_plain(struct slice text)
{
    uint64_t bytes = EACH_BYTE(' ');
    if (text.size < sizeof bytes) {
        for (size_t i = 0; i < text.size; i++)
            bytes = bytes << 8 | (unsigned char)text.data[i];
        return !has_special_byte(bytes);
    }
    size_t last = text.size - sizeof bytes; /* The last eight may overlap those before them. */
    for (size_t at = 0; at < text.size; at += sizeof bytes) {
        memcpy(&bytes, text.data + (at < last ? at : last), sizeof bytes);
        if (has_special_byte(bytes))
            return false;
    }
    return true;
}

static uint32_t narrow(size_t size)
{
    if (size > UINT32_MAX)
        abort(); /* Every limit on a record or a file is far lower. */
    return (uint32_t)size;
}

static struct json *new_node(enum json_type type)
{
    struct json *node = json_node_new(0);
    *node = (struct json){ .type = (uint8_t)type };
    return node;
}

static struct json *new_with_text(enum json_type type, struct slice text, bool is_plain_text)
{
    struct json *node = json_node_new(text.size);
    *node = (struct json){ .text_size = narrow(text.size),
                           .type = (uint8_t)type,
                           .has_plain_text = is_plain_text };
    if (text.size > 0)
        memcpy(node->text, text.data, text.size);
    node->text[text.size] = '\0';
    return node;
}

/* `key` is a whole C string, and may be the node's present key. */
static void set_key(struct json *node, struct slice key)
{
    char *former = node->key;
    node->key_size = narrow(key.size);
    node->has_plain_key = is_plain(key);
    node->key = key.size < sizeof node->short_key ? memmove(node->short_key, key.data, key.size + 1)
                                                  : memory_copy(key.data, key.size);
    if (former && former != node->short_key)
        free(former);
}

void json_free(struct json *value)
{
    if (!value)
        return;
    for (struct json *item = value->first, *next; item; item = next) {
        next = item->next;
        json_free(item);
    }
    if (value->key != value->short_key)
        free(value->key);
    json_node_free(value);
}

enum json_type json_type(const struct json *value)
{
    return value ? (enum json_type)value->type : JSON_ABSENT;
}

const char *json_type_name(enum json_type type)
{
    static const char *const names[] = {
        [JSON_ABSENT] = "nothing",   [JSON_NULL] = "null",       [JSON_BOOLEAN] = "a boolean",
        [JSON_NUMBER] = "a number",  [JSON_STRING] = "a string", [JSON_ARRAY] = "an array",
        [JSON_OBJECT] = "an object",
    };
    return names[type];
}

bool json_is_set(const struct json *value)
{
    return json_type(value) > JSON_NULL;
}

/* Also gives the member before the one that is found, or NULL. */
static struct json *find(const struct json *object, struct slice key, struct json **ret_previous)
{
    *ret_previous = NULL;
    if (json_type(object) != JSON_OBJECT)
        return NULL;
    for (struct json *member = object->first; member; member = member->next) {
        if (member->key_size == key.size &&
            (key.size == 0 ||
             (member->key[0] == key.data[0] && memcmp(member->key, key.data, key.size) == 0)))
            return member;
        *ret_previous = member;
    }
    return NULL;
}

struct json *json_get(const struct json *object, const char *key)
{
    struct json *previous;
    return object && key ? find(object, (struct slice){ key, strlen(key) }, &previous) : NULL;
}

static struct json *child_at(const struct json *container, const char *token)
{
    if (json_type(container) != JSON_ARRAY)
        return json_get(container, token);

    int64_t index;
    if (!text_to_integer(token, &index) || token[0] == '-' || (token[0] == '0' && token[1]))
        return NULL;
    struct json *item = json_first(container);
    while (item && index-- > 0)
        item = json_next(item);
    return item;
}

struct json *json_at(const struct json *value, const char *pointer)
{
    AUTO_BUFFER struct buffer token = { 0 };
    while (value && *pointer == '/') {
        struct slice name = { pointer + 1, strcspn(pointer + 1, "/~") };
        if (value->type == JSON_OBJECT && name.data[name.size] != '~') {
            struct json *previous;
            value = find(value, name, &previous);
            pointer = name.data + name.size;
            continue;
        }
        buffer_truncate(&token, 0);
        for (pointer++; *pointer && *pointer != '/'; pointer++) {
            if (pointer[0] == '~' && (pointer[1] == '0' || pointer[1] == '1'))
                buffer_add_char(&token, *++pointer == '0' ? '~' : '/');
            else
                buffer_add_char(&token, *pointer);
        }
        value = child_at(value, buffer_text(&token));
    }
    return *pointer == '\0' ? (struct json *)value : NULL;
}

void json_pointer_add(struct buffer *pointer, const char *token)
{
    buffer_add_char(pointer, '/');
    for (; *token; token++) {
        if (*token == '~' || *token == '/')
            buffer_add_text(pointer, *token == '~' ? "~0" : "~1");
        else
            buffer_add_char(pointer, *token);
    }
}

struct json *json_first(const struct json *container)
{
    return container ? container->first : NULL;
}

struct json *json_next(const struct json *item)
{
    return item ? item->next : NULL;
}

const char *json_key(const struct json *member)
{
    return member ? member->key : NULL;
}

size_t json_count(const struct json *container)
{
    size_t count = 0;
    JSON_FOR_EACH(item, container)
        count++;
    return count;
}

const char *json_string(const struct json *value)
{
    return json_type(value) == JSON_STRING ? value->text : NULL;
}

const char *json_get_string(const struct json *object, const char *key)
{
    return json_string(json_get(object, key));
}

bool json_is_true(const struct json *value)
{
    return value && value->is_true;
}

const char *json_number_text(const struct json *value)
{
    return json_type(value) == JSON_NUMBER ? value->text : NULL;
}

const char *json_text(const struct json *value)
{
    return json_string(value) ? json_string(value) : json_number_text(value);
}

int64_t json_integer(const struct json *value, int64_t fallback)
{
    const char *text = json_number_text(value);
    int64_t integer;
    return text && text_to_integer(text, &integer) ? integer : fallback;
}

double json_double(const struct json *value, double fallback)
{
    const char *text = json_number_text(value);
    return text ? strtod(text, NULL) : fallback;
}

bool json_text_has_nul(const char *text)
{
    return strstr(text, ENCODED_NUL) != NULL;
}

bool json_text_has_surrogate(const char *text)
{
    uint32_t code_point;
    for (; (text = strchr(text, '\xED')); text++)
        if (utf8_decode_surrogate((struct slice){ text, strnlen(text, 3) }, &code_point) > 0)
            return true;
    return false;
}

bool json_has_surrogate(const struct json *value)
{
    JSON_FOR_EACH(item, value)
        if ((json_key(item) && json_text_has_surrogate(json_key(item))) || json_has_surrogate(item))
            return true;
    return json_string(value) && json_text_has_surrogate(json_string(value));
}

/* As utf8_decode(), for the two spellings that only a tree has. */
static size_t decode_addition(struct slice text, uint32_t *ret_code_point)
{
    if (!slice_starts_with(text, ENCODED_NUL))
        return utf8_decode_surrogate(text, ret_code_point);
    *ret_code_point = 0;
    return strlen(ENCODED_NUL);
}

size_t json_text_decode(struct slice text, uint32_t *ret_code_point)
{
    *ret_code_point = UTF8_REPLACEMENT;
    size_t size = utf8_decode(text, ret_code_point);
    if (size == 0)
        size = decode_addition(text, ret_code_point);
    return size > 0 ? size : 1;
}

void json_add_bytes_to(struct buffer *out, const char *text)
{
    for (struct slice rest = slice_of(text); rest.size > 0;) {
        uint32_t code_point;
        size_t size = decode_addition(rest, &code_point);
        if (size == 0) {
            size = 1 + strcspn(rest.data + 1, "\xC0\xED");
            buffer_add(out, rest.data, size);
        } else if (code_point == 0) {
            buffer_add_char(out, '\0');
        } else {
            buffer_printf(out, "\\u%04x", code_point);
        }
        rest = slice_from(rest, size);
    }
}

void json_to_strings(const struct json *array, struct strings *out)
{
    JSON_FOR_EACH(item, array)
        if (json_string(item))
            strings_add(out, json_string(item));
}

struct json *json_new_null(void)
{
    return new_node(JSON_NULL);
}

struct json *json_new_boolean(bool value)
{
    struct json *node = new_node(JSON_BOOLEAN);
    node->is_true = value;
    return node;
}

struct json *json_new_number(const char *text)
{
    return new_with_text(JSON_NUMBER, slice_of(text), true);
}

struct json *json_new_integer(int64_t value)
{
    return json_new_number(text_of_integer(value).text);
}

struct json *json_new_double(double value)
{
    AUTO_BUFFER struct buffer text = { 0 };
    number_add_double(&text, value);
    return json_new_number(buffer_text(&text));
}

/* A C string may come from a tree. In raw bytes, the spellings of a tree are only broken UTF-8. */
static struct json *new_repaired(struct slice whole, bool is_c_string)
{
    if (is_plain(whole))
        return new_with_text(JSON_STRING, whole, true);

    struct slice rest = whole;
    AUTO_BUFFER struct buffer text = { 0 };
    const char *clean = rest.data;
    while (rest.size > 0) {
        uint32_t code_point = (unsigned char)rest.data[0];
        size_t size = code_point < 0x80 ? 1 : utf8_decode(rest, &code_point);
        if (size == 0 && is_c_string)
            size = decode_addition(rest, &code_point);
        if (size == 0 || rest.data[0] == '\0') {
            buffer_add(&text, clean, (size_t)(rest.data - clean));
            buffer_add_text(&text, size == 0 ? "\xEF\xBF\xBD" : ENCODED_NUL);
            size = 1;
            clean = rest.data + 1;
        }
        rest = slice_from(rest, size);
    }
    if (text.size == 0)
        return new_with_text(JSON_STRING, whole, false);
    buffer_add(&text, clean, (size_t)(rest.data - clean));
    return new_with_text(JSON_STRING, buffer_slice(&text), false);
}

struct json *json_new_string(const char *text)
{
    return text ? new_repaired(slice_of(text), true) : json_new_null();
}

struct json *json_new_bytes(struct slice bytes)
{
    return new_repaired(bytes, false);
}

struct json *json_new_array(void)
{
    return new_node(JSON_ARRAY);
}

struct json *json_new_strings(const struct strings *list)
{
    struct json *array = json_new_array();
    for (size_t i = 0; i < list->count; i++)
        json_append(array, json_new_string(list->items[i]));
    return array;
}

struct json *json_new_object(void)
{
    return new_node(JSON_OBJECT);
}

struct json *json_copy(const struct json *value)
{
    if (!value)
        return NULL;
    struct json *copy = new_with_text(value->type, (struct slice){ value->text, value->text_size },
                                      value->has_plain_text);
    copy->is_true = value->is_true;
    if (value->key)
        set_key(copy, (struct slice){ value->key, value->key_size });
    JSON_FOR_EACH(item, value)
        json_append(copy, json_copy(item));
    return copy;
}

/* Puts `item` behind `previous`, or first if that is NULL. */
static struct json *insert(struct json *container, struct json *previous, struct json *item)
{
    struct json **link = previous ? &previous->next : &container->first;
    item->next = *link;
    *link = item;
    if (!item->next)
        container->last = item;
    return item;
}

static struct json *detach(struct json *container, struct json *previous, struct json *item)
{
    *(previous ? &previous->next : &container->first) = item->next;
    if (!item->next)
        container->last = previous;
    item->next = NULL;
    return item;
}

struct json *json_append(struct json *array, struct json *value)
{
    return insert(array, array->last, value ? value : json_new_null());
}

struct json *json_add(struct json *object, const char *key, struct json *value)
{
    value = json_append(object, value);
    set_key(value, (struct slice){ key, strlen(key) });
    return value;
}

struct json *json_put(struct json *object, const char *key, struct json *value)
{
    struct slice name = { key, strlen(key) };
    struct json *previous, *old = find(object, name, &previous);
    value = value ? value : json_new_null();
    set_key(value, name);
    if (old)
        json_free(detach(object, previous, old));
    return insert(object, previous, value);
}

void json_put_string(struct json *object, const char *key, const char *text)
{
    json_put(object, key, json_new_string(text));
}

void json_put_integer(struct json *object, const char *key, int64_t value)
{
    json_put(object, key, json_new_integer(value));
}

void json_put_boolean(struct json *object, const char *key, bool value)
{
    json_put(object, key, json_new_boolean(value));
}

struct json *json_put_copies(struct json *object, const struct json *from, ...)
{
    va_list keys;
    va_start(keys, from);
    for (const char *key; (key = va_arg(keys, const char *));)
        json_put(object, key, json_copy(json_get(from, key)));
    va_end(keys);
    return object;
}

struct json *json_remove(struct json *object, const char *key)
{
    struct json *previous, *member = key ? find(object, slice_of(key), &previous) : NULL;
    return member ? detach(object, previous, member) : NULL;
}
