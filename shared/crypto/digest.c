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

/* Kept, as looking it up costs more than hashing a record. Threads that race get the same one. */
static const EVP_MD *sha256(void)
{
    static EVP_MD *_Atomic kept;
    if (!kept)
        kept = memory_checked(EVP_MD_fetch(NULL, "SHA256", NULL));
    return kept;
}

/* OpenSSL fails here only for want of memory. */
static void insist(int status)
{
    if (!status)
        abort();
}

struct hasher *hasher_new(void)
{
    EVP_MD_CTX *context = memory_checked(EVP_MD_CTX_new());
    insist(EVP_DigestInit_ex(context, sha256(), NULL));
    return (struct hasher *)context;
}

void hasher_add(struct hasher *hasher, struct slice bytes)
{
    insist(EVP_DigestUpdate((EVP_MD_CTX *)hasher, bytes.data, bytes.size));
}

struct digest hasher_end(struct hasher *hasher)
{
    unsigned char raw[SHA256_DIGEST_LENGTH];
    insist(EVP_DigestFinal_ex((EVP_MD_CTX *)hasher, raw, NULL));
    insist(EVP_DigestInit_ex((EVP_MD_CTX *)hasher, sha256(), NULL));
    struct digest digest;
    write_hex(digest.text, raw, sizeof raw);
    return digest;
}

void hasher_free(struct hasher *hasher)
{
    EVP_MD_CTX_free((EVP_MD_CTX *)hasher);
}

struct digest digest_of(struct slice bytes)
{
    unsigned char raw[SHA256_DIGEST_LENGTH];
    insist(EVP_Digest(bytes.data, bytes.size, raw, NULL, sha256(), NULL));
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
