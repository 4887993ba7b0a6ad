#include "shared/format/schema/fingerprint.h"

#include <stdlib.h>
#include <string.h>

#include "shared/format/number.h"

static int compare_keys(const void *a, const void *b)
{
    return strcmp(json_key(*(const struct json *const *)a),
                  json_key(*(const struct json *const *)b));
}

const struct json **members_sorted(const struct json *object, size_t count)
{
    const struct json **members = memory_zeroed(count, sizeof(const struct json *));
    size_t used = 0;
    JSON_FOR_EACH(member, object)
        members[used++] = member;
    qsort(members, count, sizeof(const struct json *), compare_keys);
    return members;
}

static void add_text(struct buffer *out, char kind, const char *text)
{
    buffer_add_char(out, kind);
    buffer_add(out, text, strlen(text) + 1);
}

static void add_number(struct buffer *out, const char *text)
{
    DONE(decimal_done) struct decimal decimal = decimal_read(text);
    bool below_zero = decimal.negative && decimal.digits.size > 0;
    add_text(out, below_zero ? '-' : '+', buffer_text(&decimal.digits));
    buffer_add(out, &decimal.exponent, sizeof decimal.exponent);
}

static void add_object(struct buffer *out, const struct json *object)
{
    size_t count = json_count(object);
    AUTO_FREE const struct json **members = members_sorted(object, count);

    buffer_add_char(out, '{');
    for (size_t i = 0; i < count; i++) {
        add_text(out, ':', json_key(members[i]));
        fingerprint_add(out, members[i]);
    }
    buffer_add_char(out, '}');
}

void fingerprint_add(struct buffer *out, const struct json *value)
{
    switch (json_type(value)) {
    case JSON_ABSENT:
    case JSON_NULL:
        buffer_add_char(out, 'n');
        break;
    case JSON_BOOLEAN:
        buffer_add_char(out, json_is_true(value) ? 't' : 'f');
        break;
    case JSON_NUMBER:
        add_number(out, json_number_text(value));
        break;
    case JSON_STRING:
        add_text(out, '"', json_string(value));
        break;
    case JSON_ARRAY:
        buffer_add_char(out, '[');
        JSON_FOR_EACH(item, value)
            fingerprint_add(out, item);
        buffer_add_char(out, ']');
        break;
    case JSON_OBJECT:
        add_object(out, value);
        break;
    }
}
