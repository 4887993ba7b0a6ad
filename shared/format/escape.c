#include "shared/format/escape.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"

#define UNIT_BYTES 6

/* Whether `text`, as far as it goes, starts with \uXXXX. */
static bool starts_unit(struct slice text)
{
    for (size_t i = 0; i < UNIT_BYTES && i < text.size; i++)
        if (i < 2 ? text.data[i] != "\\u"[i] : !isxdigit((unsigned char)text.data[i]))
            return false;
    return true;
}

static uint32_t unit_at(const char *at)
{
    return (uint32_t)strtoul((char[]){ at[2], at[3], at[4], at[5], '\0' }, NULL, 16);
}

static size_t read_code_point(struct slice text, struct buffer *out)
{
    if (text.size < UNIT_BYTES)
        return text.size;
    uint32_t high = unit_at(text.data);
    if (high >> 11 != 0xD800 >> 11) {
        utf8_encode(out, high);
        return UNIT_BYTES;
    }
    struct slice rest = slice_from(text, UNIT_BYTES);
    if (high >= 0xDC00 || !starts_unit(rest))
        return 0;
    if (rest.size < UNIT_BYTES)
        return text.size;
    uint32_t low = unit_at(rest.data);
    if (low >> 10 != 0xDC00 >> 10)
        return 0;
    utf8_encode(out, 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
    return UNIT_BYTES + UNIT_BYTES;
}

size_t escape_read(struct slice text, struct buffer *out)
{
    static const char letters[] = "\"'\\/bfnrt";
    static const char meant[] = "\"'\\/\b\f\n\r\t";
    if (starts_unit(text))
        return read_code_point(text, out);
    const char *known = text.data[1] ? strchr(letters, text.data[1]) : NULL;
    if (!known)
        return 0;
    buffer_add_char(out, meant[known - letters]);
    return 2;
}
