#include "shared/format/base64.h"

#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, struct slice bytes)
{
    size_t size = (bytes.size + 2) / 3 * 4;
    char *at = buffer_reserve(out, size);
    for (size_t i = 0; i < bytes.size; i += 3) {
        size_t count = bytes.size - i < 3 ? bytes.size - i : 3;
        uint32_t group = 0;
        for (size_t j = 0; j < count; j++)
            group |= (uint32_t)(unsigned char)bytes.data[i + j] << (16 - 8 * j);
        memset(at, '=', 4);
        for (size_t j = 0; j <= count; j++)
            at[j] = alphabet[group >> (18 - 6 * j) & 63];
        at += 4;
    }
    buffer_commit(out, size);
}

bool base64_decode(struct buffer *out, const char *text)
{
    uint32_t group = 0;
    unsigned bits = 0;
    for (; *(text += strspn(text, " \t\r\n")) && *text != '='; text++) {
        const char *digit = strchr(alphabet, *text == '-' ? '+' : *text == '_' ? '/' : *text);
        if (!digit)
            return false;
        group = group << 6 | (uint32_t)(digit - alphabet);
        if ((bits += 6) >= 8)
            buffer_add_char(out, (char)(group >> (bits -= 8)));
    }
    return bits < 6 && text[strspn(text, "= \t\r\n")] == '\0';
}
