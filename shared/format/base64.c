#include "shared/format/base64.h"

#include <openssl/evp.h>
#include <string.h>

#define WHITE_SPACE " \t\r\n"

void base64_encode(struct buffer *out, struct slice bytes)
{
    unsigned char *digits = (unsigned char *)buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1);
    int size = EVP_EncodeBlock(digits, (const unsigned char *)bytes.data, (int)bytes.size);
    buffer_commit(out, (size_t)size);
}

bool base64_decode(struct buffer *out, const char *text)
{
    /* OpenSSL reads only whole groups of four digits, in the standard alphabet. */
    AUTO_BUFFER struct buffer digits = { 0 };
    for (; *(text += strspn(text, WHITE_SPACE)) && *text != '='; text++)
        buffer_add_char(&digits, (char)(*text == '-' ? '+' : *text == '_' ? '/' : *text));
    size_t count = digits.size;
    buffer_add(&digits, "===", -count % 4);
    if (count % 4 == 1 || text[strspn(text, "=" WHITE_SPACE)] != '\0' ||
        EVP_DecodeBlock((unsigned char *)buffer_reserve(out, digits.size),
                        (const unsigned char *)buffer_text(&digits), (int)digits.size) < 0)
        return false;
    buffer_commit(out, count * 3 / 4);
    return true;
}
