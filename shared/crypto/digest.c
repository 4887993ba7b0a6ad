#include "shared/crypto/digest.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "shared/base/text.h"

static void write_hex(char *out, const unsigned char *bytes, size_t size)
{
    AUTO_BUFFER struct buffer hex = { 0 };
    text_add_hex(&hex, bytes, size);
    memcpy(out, buffer_text(&hex), hex.size + 1);
}

struct digest digest_of(struct slice bytes)
{
    unsigned char raw[SHA256_DIGEST_LENGTH];
    if (!EVP_Digest(bytes.data, bytes.size, raw, NULL, EVP_sha256(), NULL))
        abort(); /* Only for want of memory. */
    struct digest digest;
    write_hex(digest.text, raw, sizeof raw);
    return digest;
}

struct digest digest_of_json(const struct json *value)
{
    AUTO_BUFFER struct buffer text = { 0 };
    json_write(&text, value, JSON_CANONICAL);
    return digest_of(buffer_slice(&text));
}

bool digest_parse(const char *text, struct digest *ret_digest)
{
    if (!text_is_hex(text, DIGEST_DIGITS))
        return false;
    memcpy(ret_digest->text, text, sizeof ret_digest->text);
    return true;
}

struct token token_new(void)
{
    unsigned char raw[16];
    if (getentropy(raw, sizeof raw) < 0)
        abort(); /* Cannot fail on a kernel that can run the sandbox. */
    struct token token;
    write_hex(token.text, raw, sizeof raw);
    return token;
}
