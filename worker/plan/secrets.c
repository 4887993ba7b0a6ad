#include "worker/plan/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/unit/secret_ref.h"

struct secret {
    char *ref;
    char *marker;
    char *value;
};

/* A text that gives a secret away. It lies in that secret's value. */
struct trace {
    struct slice text;
    const char *marker;
};

static int compare(const void *left, const void *right)
{
    const struct trace *a = left;
    const struct trace *b = right;
    if (a->text.data[0] != b->text.data[0])
        return (unsigned char)a->text.data[0] - (unsigned char)b->text.data[0];
    if (a->text.size != b->text.size)
        return a->text.size > b->text.size ? -1 : 1;
    return strcmp(a->marker, b->marker);
}

static void add_trace(struct secrets *secrets, struct slice text, const char *marker)
{
    size_t count = secrets->trace_count++;
    if ((count & (count - 1)) == 0)
        secrets->traces = memory_resize(secrets->traces, 2 * count + 1, sizeof *secrets->traces);
    secrets->traces[count] = (struct trace){ text, marker };
}

/* Programs trim what they print, and indent, prefix or join its lines. */
static void add_traces(struct secrets *secrets, const struct secret *secret)
{
    struct slice whole = text_trim(slice_of(secret->value));
    add_trace(secrets, whole.size > 0 ? whole : slice_of(secret->value), secret->marker);
    for (const char *at = secret->value; *(at += strspn(at, "\r\n")); at += strcspn(at, "\r\n")) {
        struct slice line = text_trim((struct slice){ at, strcspn(at, "\r\n") });
        if (line.size >= SECRET_SHORT_BYTES && line.size < whole.size)
            add_trace(secrets, line, secret->marker);
    }
    qsort(secrets->traces, secrets->trace_count, sizeof *secrets->traces, compare);
}

void secrets_add(struct secrets *secrets, const char *ref, const char *value)
{
    secrets->items = memory_resize(secrets->items, secrets->count + 1, sizeof *secrets->items);
    struct secret *secret = &secrets->items[secrets->count++];
    *secret = (struct secret){ string_copy(ref), secret_marker(ref), string_copy(value) };
    if (*value)
        add_traces(secrets, secret);
}

const char *secrets_value(const struct secrets *secrets, const char *ref)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (text_equal(secrets->items[i].ref, ref))
            return secrets->items[i].value;
    return NULL;
}

void secrets_done(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        free(secrets->items[i].ref);
        free(secrets->items[i].marker);
        free(secrets->items[i].value);
    }
    free(secrets->items);
    free(secrets->traces);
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

/* JSON's escapes, and the one that Python's repr() adds. */
static size_t match_escape(struct slice text, uint32_t character, bool is_cut)
{
    static const char meant[] = "\"'\\/\b\f\n\r\t";
    static const char letters[] = "\"'\\/bfnrt";
    if (text.size > 1 && text.data[1] != 'u') {
        const char *known = character < 0x80 ? strchr(meant, (int)character) : NULL;
        return known && text.data[1] == letters[known - meant] ? 2 : 0;
    }
    uint32_t units[] = { character, 0 };
    if (character > 0xFFFF) {
        units[0] = 0xD7C0 + (character >> 10);
        units[1] = 0xDC00 + (character & 0x3FF);
    }
    char escape[] = "\\u0000\\u0000";
    for (size_t i = 0; i < 8; i++)
        escape[i / 4 * 6 + 2 + i % 4] = "0123456789abcdef"[units[i / 4] >> (12 - i % 4 * 4) & 0xF];
    return match_bytes(text, (struct slice){ escape, units[1] ? 12 : 6 }, is_cut, true);
}

static size_t match_value(struct slice text, struct slice value, bool is_cut)
{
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

/* The index of the first trace whose first byte is at least `byte`. */
static size_t find_traces(const struct secrets *secrets, int byte)
{
    size_t low = 0;
    for (size_t high = secrets->trace_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((unsigned char)secrets->traces[middle].text.data[0] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives the trace that takes the most from the start of `text`, or NULL. */
static const struct trace *match_longest(const struct secrets *secrets, struct slice text,
                                         bool is_cut, size_t *ret_size)
{
    const struct trace *best = NULL;
    bool may_be_escape = text.data[0] == '\\';
    size_t i = may_be_escape ? 0 : find_traces(secrets, (unsigned char)text.data[0]);
    for (*ret_size = 0; i < secrets->trace_count; i++) {
        const struct trace *trace = &secrets->traces[i];
        if (!may_be_escape && trace->text.data[0] != text.data[0])
            break;
        size_t size = match_value(text, trace->text, is_cut);
        if (size > *ret_size) {
            *ret_size = size;
            best = trace;
        }
    }
    return best;
}

struct buffer secrets_redact(const struct secrets *secrets, struct slice text, bool is_cut)
{
    struct buffer clean = { 0 };
    size_t copied = 0;
    for (size_t at = 0, size; secrets->count > 0 && at < text.size; at++) {
        const struct trace *trace = match_longest(secrets, slice_from(text, at), is_cut, &size);
        if (!trace || at + size <= copied)
            continue;
        if (trace->text.size < SECRET_SHORT_BYTES && size >= trace->text.size) {
            buffer_truncate(&clean, 0);
            buffer_printf(&clean, "[REDACTED:%s]", trace->marker);
            return clean;
        }
        /* Values may overlap, and then neither may show. */
        if (at > copied)
            buffer_add(&clean, text.data + copied, at - copied);
        buffer_printf(&clean, "[REDACTED:%s]", trace->marker);
        copied = at + size;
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
