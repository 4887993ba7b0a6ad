#include "shared/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SUGGESTION_WORD_MAX 64

size_t utf8_decode(struct slice text, uint32_t *ret_code_point)
{
    static const uint32_t lowest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const unsigned char *bytes = (const unsigned char *)text.data;

    if (text.size == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *ret_code_point = bytes[0];
        return 1;
    }
    size_t size = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || size > text.size)
        return 0;

    uint32_t value = bytes[0] & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    if (value < lowest[size] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF))
        return 0;
    *ret_code_point = value;
    return size;
}

size_t utf8_decode_surrogate(struct slice text, uint32_t *ret_code_point)
{
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (text.size < 3 || bytes[0] != 0xED || (bytes[1] & 0xE0) != 0xA0 || (bytes[2] & 0xC0) != 0x80)
        return 0;
    *ret_code_point = 0xD000 | (bytes[1] & 0x3FU) << 6 | (bytes[2] & 0x3FU);
    return 3;
}

void utf8_encode(struct buffer *out, uint32_t code_point)
{
    static const unsigned char lead[] = { 0x00, 0xC0, 0xE0, 0xF0 };
    unsigned more = code_point >= 0x10000 ? 3 : code_point >= 0x800 ? 2 : code_point >= 0x80;

    buffer_add_char(out, (char)(lead[more] | code_point >> (6 * more)));
    while (more-- > 0)
        buffer_add_char(out, (char)(0x80 | (code_point >> (6 * more) & 0x3F)));
}

bool utf8_is_valid(struct slice text)
{
    uint32_t code_point;
    for (size_t size; text.size > 0; text = slice_from(text, size)) {
        size = utf8_decode(text, &code_point);
        if (size == 0)
            return false;
    }
    return true;
}

struct slice utf8_prefix(struct slice text, size_t limit)
{
    if (text.size <= limit)
        return text;
    for (int steps = 0; steps < 3 && limit > 0 && (text.data[limit] & 0xC0) == 0x80; steps++)
        limit--;
    return (struct slice){ text.data, limit };
}

struct slice utf8_whole_characters(struct slice bytes)
{
    for (size_t back = 1; back <= 3 && back <= bytes.size; back++) {
        unsigned char byte = (unsigned char)bytes.data[bytes.size - back];
        if ((byte & 0xC0) == 0x80)
            continue;
        size_t needed = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
        return (struct slice){ bytes.data, bytes.size - (needed > back ? back : 0) };
    }
    return bytes;
}

struct slice utf8_skip_mark(struct slice text)
{
    return slice_starts_with(text, "\xEF\xBB\xBF") ? slice_from(text, 3) : text;
}

static bool is_space(uint32_t c)
{
    return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20) || c == 0x85 || c == 0xA0 ||
           c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
           c == 0x202F || c == 0x205F || c == 0x3000;
}

struct slice text_trim(struct slice text)
{
    uint32_t code_point;
    size_t size;
    while ((size = utf8_decode(text, &code_point)) > 0 && is_space(code_point))
        text = slice_from(text, size);

    while (text.size > 0) {
        struct slice last = slice_from(text, utf8_prefix(text, text.size - 1).size);
        if (utf8_decode(last, &code_point) != last.size || !is_space(code_point))
            break;
        text.size -= last.size;
    }
    return text;
}

bool text_is_blank(const char *text)
{
    return text_trim(slice_of(text)).size == 0;
}

/* Control characters, and those that reorder what follows them on the line. */
static bool steers_terminal(uint32_t c)
{
    return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

void text_add_printable(struct buffer *out, struct slice text)
{
    for (size_t size; text.size > 0; text = slice_from(text, size)) {
        uint32_t code_point;
        size = utf8_decode(text, &code_point);
        bool is_surrogate = size == 0 && (size = utf8_decode_surrogate(text, &code_point)) > 0;
        if (size == 0) {
            buffer_printf(out, "\\x%02x", (unsigned char)text.data[0]);
            size = 1;
        } else if (code_point == '\n') {
            buffer_add_text(out, "\\n");
        } else if (is_surrogate || steers_terminal(code_point)) {
            buffer_printf(out, "\\u%04x", code_point);
        } else {
            buffer_add(out, text.data, size);
        }
    }
}

void text_add_hex(struct buffer *out, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    char *hex = buffer_reserve(out, 2 * size);
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = digits[((const unsigned char *)bytes)[i] >> 4];
        hex[2 * i + 1] = digits[((const unsigned char *)bytes)[i] & 15];
    }
    buffer_commit(out, 2 * size);
}

bool text_is_hex(const char *text, size_t digits)
{
    return text && strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return text && strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

char *text_split_pair(const char *pair, const char **ret_value)
{
    size_t size = strcspn(pair, "=");
    *ret_value = pair[size] ? pair + size + 1 : NULL;
    return memory_copy(pair, size);
}

bool text_is_variable_name(const char *text)
{
    return *text && !strchr(text, '=') && utf8_is_valid(slice_of(text));
}

int text_choice(const char *word, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (text_equal(word, choices[i]))
            return i;
    return -1;
}

char *text_list_choices(const char *const *choices)
{
    struct buffer list = { 0 };
    for (size_t i = 0; choices[i]; i++)
        buffer_printf(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    return buffer_take_text(&list);
}

struct digits text_of_integer(int64_t value)
{
    struct digits digits = { "-" };
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    char *last = digits.text + (value < 0);
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10)
        last++;
    do
        *last-- = (char)('0' + magnitude % 10);
    while ((magnitude /= 10) > 0);
    return digits;
}

bool text_to_integer(const char *text, int64_t *ret_value)
{
    if (!isdigit((unsigned char)text[text[0] == '-']))
        return false;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno != 0 || *end != '\0')
        return false;
    *ret_value = value;
    return true;
}

bool text_to_boolean(const char *text, bool *ret_value)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *ret_value = i % 2 == 1;
            return true;
        }
    }
    return false;
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein distance, ignoring case. `b` has at most SUGGESTION_WORD_MAX bytes. */
static size_t edit_distance(struct slice a, struct slice b)
{
    size_t row[SUGGESTION_WORD_MAX + 1];
    for (size_t j = 0; j <= SUGGESTION_WORD_MAX; j++)
        row[j] = j;

    for (size_t i = 0; i < a.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b.size; j++) {
            bool differ = tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[j]);
            size_t replaced = diagonal + differ;
            diagonal = row[j + 1];
            row[j + 1] = least(replaced, least(row[j], row[j + 1]) + 1);
        }
    }
    return row[b.size];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    struct slice word = slice_of(suggestion->word);
    struct slice other = slice_of(candidate);
    if (word.size > SUGGESTION_WORD_MAX || other.size > SUGGESTION_WORD_MAX)
        return;

    size_t distance = edit_distance(word, other);
    size_t shorter = least(word.size, other.size);
    /* "timeout" is far from "timeout_seconds" by edits, and clearly means it. */
    if (shorter >= 3 && strncasecmp(word.data, candidate, shorter) == 0)
        distance = least(distance, 2);
    if (distance <= 1 + (word.size + 1) / 4 &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
