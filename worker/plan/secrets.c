#include "worker/plan/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/unit/secret_ref.h"

struct secret {
    char *ref;
    char *marker;
    struct buffer value;
};

static int compare(const void *left, const void *right)
{
    const struct secret *a = left;
    const struct secret *b = right;
    if (a->value.size != b->value.size)
        return a->value.size > b->value.size ? -1 : 1;
    return strcmp(a->marker, b->marker);
}

void secrets_add(struct secrets *secrets, const char *ref, const char *value)
{
    secrets->items = memory_resize(secrets->items, secrets->count + 1, sizeof *secrets->items);
    struct secret *secret = &secrets->items[secrets->count++];
    *secret = (struct secret){ string_copy(ref), .marker = secret_marker(ref) };
    buffer_add_text(&secret->value, value);
    qsort(secrets->items, secrets->count, sizeof *secret, compare);
}

const char *secrets_value(const struct secrets *secrets, const char *ref)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (text_equal(secrets->items[i].ref, ref))
            return buffer_text(&secrets->items[i].value);
    return NULL;
}

void secrets_done(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        free(secrets->items[i].ref);
        free(secrets->items[i].marker);
        buffer_done(&secrets->items[i].value);
    }
    free(secrets->items);
    *secrets = (struct secrets){ 0 };
}

/* These three give how much of the start of `text` spells what is wanted, or 0. Where a text that
 * is cut ends half-way through it, that is all of the text. */

static size_t match_bytes(struct slice text, struct slice wanted, bool is_cut, bool any_case)
{
    size_t size = wanted.size < text.size ? wanted.size : text.size;
    if (size < wanted.size && !is_cut)
        return 0;
    int order =
        any_case ? strncasecmp(text.data, wanted.data, size) : memcmp(text.data, wanted.data, size);
    return order == 0 ? size : 0;
}

static size_t match_escape(struct slice text, uint32_t character, bool is_cut)
{
    static const char meant[] = "\"\\/\b\f\n\r\t";
    static const char letters[] = "\"\\/bfnrt";
    const char *known = character < 0x80 ? strchr(meant, (int)character) : NULL;
    if (known && text.size > 1 && text.data[1] == letters[known - meant])
        return 2;

    AUTO_FREE char *escape = character < 0x10000
                                 ? string_format("\\u%04x", character)
                                 : string_format("\\u%04x\\u%04x", 0xD7C0 + (character >> 10),
                                                 0xDC00 + (character & 0x3FF));
    return match_bytes(text, slice_of(escape), is_cut, true);
}

static size_t match_value(struct slice text, struct slice value, bool is_cut)
{
    if (value.size == 0 || (text.data[0] != value.data[0] && text.data[0] != '\\'))
        return 0;
    size_t as_it_is = match_bytes(text, value, is_cut, false);
    size_t used = 0;
    while (value.size > 0 && used < text.size) {
        uint32_t character = 0;
        struct slice wanted = { value.data, utf8_decode(value, &character) };
        struct slice rest = slice_from(text, used);
        size_t size = rest.data[0] == '\\' ? match_escape(rest, character, is_cut)
                                           : match_bytes(rest, wanted, is_cut, false);
        if (size == 0)
            return as_it_is;
        used += size;
        value = slice_from(value, wanted.size);
    }
    return value.size == 0 || is_cut ? used : as_it_is;
}

struct buffer secrets_redact(const struct secrets *secrets, struct slice text, bool is_cut)
{
    struct buffer clean = { 0 };
    size_t copied = 0;
    for (size_t at = 0; secrets->count > 0 && at < text.size; at++) {
        for (size_t i = 0; i < secrets->count; i++) {
            const struct secret *secret = &secrets->items[i];
            size_t size = match_value(slice_from(text, at), buffer_slice(&secret->value), is_cut);
            if (size == 0 || at + size <= copied)
                continue;
            if (secret->value.size < SECRET_SHORT_BYTES && size >= secret->value.size) {
                buffer_truncate(&clean, 0);
                buffer_printf(&clean, "[REDACTED:%s]", secret->marker);
                return clean;
            }
            /* Values may overlap, and then neither may show. */
            if (at > copied)
                buffer_add(&clean, text.data + copied, at - copied);
            buffer_printf(&clean, "[REDACTED:%s]", secret->marker);
            copied = at + size;
        }
    }
    buffer_add_slice(&clean, slice_from(text, copied));
    return clean;
}

static char *redact_text(const struct secrets *secrets, const char *text)
{
    struct buffer clean = secrets_redact(secrets, slice_of(text), false);
    return buffer_take_text(&clean);
}

struct json *secrets_redact_json(const struct secrets *secrets, const struct json *value)
{
    const char *scalar = json_string(value) ? json_string(value) : json_number_text(value);
    if (scalar) {
        AUTO_FREE char *clean = redact_text(secrets, scalar);
        return text_equal(clean, scalar) ? json_copy(value) : json_new_string(clean);
    }
    if (!json_first(value))
        return json_copy(value);

    bool is_array = json_type(value) == JSON_ARRAY;
    bool keys_may_clash = false;
    struct json *copy = is_array ? json_new_array() : json_new_object();
    JSON_FOR_EACH(item, value) {
        struct json *inner = secrets_redact_json(secrets, item);
        if (is_array) {
            json_append(copy, inner);
            continue;
        }
        AUTO_FREE char *key = redact_text(secrets, json_key(item));
        keys_may_clash |= !text_equal(key, json_key(item));
        (keys_may_clash ? json_put : json_add)(copy, key, inner);
    }
    return copy;
}
