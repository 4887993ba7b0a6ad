#include "shared/format/schema/message.h"

#include "shared/base/text.h"

/* Together these leave room in a `struct error` for the complaint and the keyword. */
#define LOCATION_BYTES_MAX 200
#define BOUND_BYTES_MAX 120
#define VALUE_BYTES_MAX 64

static void add_clipped(struct buffer *out, struct slice text, size_t limit)
{
    AUTO_BUFFER struct buffer printable = { 0 };
    text_add_printable(&printable, utf8_prefix(text, limit));
    buffer_add_slice(out, utf8_prefix(buffer_slice(&printable), limit));
    if (text.size > limit || printable.size > limit)
        buffer_add_text(out, "...");
}

bool message_find_pointer(struct buffer *pointer, const struct json *from, const struct json *part)
{
    size_t size = pointer->size, index = 0;
    JSON_FOR_EACH(child, from) {
        if (child == part || json_first(child)) {
            if (json_type(from) == JSON_OBJECT)
                json_pointer_add(pointer, json_key(child));
            else
                buffer_printf(pointer, "/%zu", index);
            if (child == part || message_find_pointer(pointer, child, part))
                return true;
            buffer_truncate(pointer, size);
        }
        index++;
    }
    return false;
}

void message_add_location(struct buffer *out, const struct json *root, const struct json *part)
{
    AUTO_BUFFER struct buffer pointer = { 0 };
    AUTO_BUFFER struct buffer bytes = { 0 };
    if (part == root || !message_find_pointer(&pointer, root, part))
        buffer_add_text(&pointer, "the root");
    json_add_bytes_to(&bytes, buffer_text(&pointer));
    add_clipped(out, buffer_slice(&bytes), LOCATION_BYTES_MAX);
}

static void add_json(struct buffer *out, const struct json *value)
{
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    add_clipped(out, slice_of(text), BOUND_BYTES_MAX);
}

static void add_name(struct buffer *out, const char *name)
{
    AUTO_JSON struct json *string = json_new_string(name);
    add_json(out, string);
}

/* A value is quoted whole or not at all: half a secret would get past whoever redacts them. */
static void add_value(struct buffer *out, const struct json *value)
{
    enum json_type type = json_type(value);
    if (type == JSON_ARRAY || type == JSON_OBJECT) {
        buffer_add_text(out, type == JSON_ARRAY ? "the array" : "the object");
        return;
    }
    AUTO_FREE char *text = json_print(value, JSON_COMPACT);
    AUTO_BUFFER struct buffer printable = { 0 };
    text_add_printable(&printable, utf8_prefix(slice_of(text), 2 * VALUE_BYTES_MAX));
    if (printable.size <= VALUE_BYTES_MAX)
        buffer_add_slice(out, buffer_slice(&printable));
    else
        buffer_add_text(out, type == JSON_STRING ? "the string" : "the number");
}

static void add_complaint(struct buffer *out, const struct failure *failure)
{
    for (const char *at = failure->complaint; *at; at++) {
        if (*at != '$')
            buffer_add_char(out, *at);
        else if (*++at == 'b')
            add_json(out, failure->bound);
        else if (*at == 'n')
            add_name(out, failure->name);
        else if (*at != 'v')
            buffer_printf(out, "%zu", failure->numbers[*at == '2']);
        else if (failure->is_of_key)
            buffer_add_text(out, "the property name");
        else
            add_value(out, failure->value);
    }
}

int message_report(const struct failure *failure, const struct json *root, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    message_add_location(&text, root, failure->value);
    buffer_add_text(&text, ": ");
    add_complaint(&text, failure);
    if (failure->keyword)
        buffer_printf(&text, " (%s)", failure->keyword);
    if (failure->among)
        buffer_printf(&text, ", and no other alternative fits (%s)", failure->among);
    return error_set(err, ERR_MALFORMED, "at %s", buffer_text(&text));
}
