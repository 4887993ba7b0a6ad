/* The tree. A `struct json` is a cJSON node; a number is a raw node that holds its text. */
#include "shared/format/json.h"

#include <cjson/cJSON.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/number.h"

#define ENCODED_NUL "\xC0\x80"

static cJSON *node(const struct json *value)
{
    return (cJSON *)value;
}

static struct json *created(cJSON *item)
{
    return memory_checked(item);
}

/* The text follows the node in one allocation. To cJSON it is borrowed, and a copy gets its own. */
static struct json *new_with_text(int type, struct slice text)
{
    cJSON *item = memory_checked(malloc(sizeof *item + text.size + 1));
    *item = (cJSON){ .type = type | cJSON_IsReference, .valuestring = (char *)(item + 1) };
    if (text.size > 0)
        memcpy(item->valuestring, text.data, text.size);
    item->valuestring[text.size] = '\0';
    return (struct json *)item;
}

void json_free(struct json *value)
{
    cJSON_Delete(node(value));
}

enum json_type json_type(const struct json *value)
{
    if (!value)
        return JSON_ABSENT;
    switch (node(value)->type & 0xFF) {
    case cJSON_False:
    case cJSON_True:
        return JSON_BOOLEAN;
    case cJSON_Raw:
        return JSON_NUMBER;
    case cJSON_String:
        return JSON_STRING;
    case cJSON_Array:
        return JSON_ARRAY;
    case cJSON_Object:
        return JSON_OBJECT;
    default:
        return JSON_NULL;
    }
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

struct json *json_get(const struct json *object, const char *key)
{
    if (json_type(object) != JSON_OBJECT || !key)
        return NULL;
    cJSON *member = node(object)->child;
    while (member && (member->string[0] != key[0] || strcmp(member->string, key) != 0))
        member = member->next;
    return (struct json *)member;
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
    return container ? (struct json *)node(container)->child : NULL;
}

struct json *json_next(const struct json *item)
{
    return item ? (struct json *)node(item)->next : NULL;
}

const char *json_key(const struct json *member)
{
    return member ? node(member)->string : NULL;
}

size_t json_count(const struct json *container)
{
    return (size_t)cJSON_GetArraySize(node(container));
}

const char *json_string(const struct json *value)
{
    return json_type(value) == JSON_STRING ? node(value)->valuestring : NULL;
}

const char *json_get_string(const struct json *object, const char *key)
{
    return json_string(json_get(object, key));
}

bool json_is_true(const struct json *value)
{
    return cJSON_IsTrue(node(value));
}

const char *json_number_text(const struct json *value)
{
    return json_type(value) == JSON_NUMBER ? node(value)->valuestring : NULL;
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
    return created(cJSON_CreateNull());
}

struct json *json_new_boolean(bool value)
{
    return created(cJSON_CreateBool(value));
}

struct json *json_new_number(const char *text)
{
    return new_with_text(cJSON_Raw, slice_of(text));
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
        return new_with_text(cJSON_String, whole);
    buffer_add(&text, clean, (size_t)(rest.data - clean));
    return new_with_text(cJSON_String, buffer_slice(&text));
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
    return created(cJSON_CreateArray());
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
    return created(cJSON_CreateObject());
}

struct json *json_copy(const struct json *value)
{
    return value ? created(cJSON_Duplicate(node(value), true)) : NULL;
}

struct json *json_add(struct json *object, const char *key, struct json *value)
{
    value = value ? value : json_new_null();
    return memory_checked(cJSON_AddItemToObject(node(object), key, node(value)) ? value : NULL);
}

struct json *json_put(struct json *object, const char *key, struct json *value)
{
    cJSON *old = node(json_get(object, key));
    if (!old)
        return json_add(object, key, value);
    value = value ? value : json_new_null();
    free(node(value)->string);
    node(value)->string = TAKE(old->string);
    cJSON_ReplaceItemViaPointer(node(object), old, node(value));
    return value;
}

struct json *json_append(struct json *array, struct json *value)
{
    value = value ? value : json_new_null();
    cJSON_AddItemToArray(node(array), node(value));
    return value;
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
    return (struct json *)cJSON_DetachItemViaPointer(node(object), node(json_get(object, key)));
}
