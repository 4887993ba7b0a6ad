#include "shared/crypto/key.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"

#define KEY_FILE_BYTES_MAX (64 * KIB)
#define PUBLIC_KEY_BYTES ((size_t)32)

struct key {
    EVP_PKEY *pair;
    char id[KEY_ID_DIGITS + 1];
};

DEFINE_AUTO(BIO *, BIO_free)
DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free)

/* Owns `pair`. Gives NULL unless it is an Ed25519 key. */
static struct key *adopt(EVP_PKEY *pair)
{
    char raw[PUBLIC_KEY_BYTES];
    size_t size = sizeof raw;
    if (!pair || !EVP_PKEY_is_a(pair, "ED25519") ||
        !EVP_PKEY_get_raw_public_key(pair, (unsigned char *)raw, &size)) {
        EVP_PKEY_free(pair);
        ERR_clear_error();
        return NULL;
    }
    struct key *key = NEW(struct key);
    key->pair = pair;
    memcpy(key->id, digest_of((struct slice){ raw, size }).text, KEY_ID_DIGITS);
    return key;
}

void key_free(struct key *key)
{
    if (key)
        EVP_PKEY_free(key->pair);
    free(key);
}

struct key *key_generate(void)
{
    return memory_checked(adopt(EVP_PKEY_Q_keygen(NULL, NULL, "ED25519")));
}

static struct slice contents(BIO *memory)
{
    char *data = NULL;
    long size = BIO_get_mem_data(memory, &data);
    return (struct slice){ data, (size_t)size };
}

int key_save(const struct key *key, const char *path, struct error *err)
{
    AUTO(BIO_free) BIO *secret = memory_checked(BIO_new(BIO_s_secmem()));
    AUTO(BIO_free) BIO *public = memory_checked(BIO_new(BIO_s_mem()));
    if (!PEM_write_bio_PrivateKey(secret, key->pair, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_PUBKEY(public, key->pair))
        return error_set(err, ERR_SYSTEM, "OpenSSL could not encode the key");

    AUTO_FREE char *public_path = string_format("%s.pub", path);
    if (file_create(AT_FDCWD, path, 0600, contents(secret), err) < 0)
        return -1;
    if (file_create(AT_FDCWD, public_path, 0644, contents(public), err) < 0) {
        unlink(path);
        return -1;
    }
    return 0;
}

static int open_pem(const char *path, BIO **ret_pem, struct error *err)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (file_read(AT_FDCWD, path, KEY_FILE_BYTES_MAX, &text, err) < 0) {
        err->code = ERR_USAGE;
        return -1;
    }
    bool is_text = strlen(buffer_text(&text)) == text.size;
    if (is_text) {
        for (size_t i = 0; i < text.size; i++)
            if (text.data[i] == '\r' && text.data[i + 1] != '\n')
                text.data[i] = '\n';
        *ret_pem = memory_checked(BIO_new(BIO_s_secmem()));
        BIO_write(*ret_pem, buffer_text(&text), (int)text.size);
    }
    OPENSSL_cleanse(text.data, text.size);
    return is_text ? 0
                   : error_set(err, ERR_USAGE,
                               "%s is UTF-16 or binary; save the key as PEM text in UTF-8", path);
}

int key_load_private(const char *path, struct key **ret_key, struct error *err)
{
    AUTO(BIO_free) BIO *pem = NULL;
    if (open_pem(path, &pem, err) < 0)
        return -1;
    struct key *key = adopt(PEM_read_bio_PrivateKey(pem, NULL, NULL, "")); /* Never prompts. */
    if (!key)
        return error_set(err, ERR_USAGE,
                         "%s is not an unencrypted Ed25519 private key in PEM; give the FILE that "
                         "`runfleet keygen FILE` wrote, not FILE.pub",
                         path);
    *ret_key = key;
    return 0;
}

const char *key_id(const struct key *key)
{
    return key->id;
}

char *key_public_hex(const struct key *key)
{
    unsigned char raw[PUBLIC_KEY_BYTES] = { 0 };
    EVP_PKEY_get_raw_public_key(key->pair, raw, &(size_t){ sizeof raw });
    struct buffer hex = { 0 };
    text_add_hex(&hex, raw, sizeof raw);
    return buffer_take_text(&hex);
}

struct signature key_sign(const struct key *key, struct slice message)
{
    AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = memory_checked(EVP_MD_CTX_new());
    unsigned char raw[SIGNATURE_DIGITS / 2];
    size_t size = sizeof raw;
    if (EVP_DigestSignInit(context, NULL, NULL, NULL, key->pair) != 1 ||
        EVP_DigestSign(context, raw, &size, (const unsigned char *)message.data, message.size) != 1)
        abort(); /* Only for want of memory: the key is private and of the right kind. */

    AUTO_BUFFER struct buffer hex = { 0 };
    text_add_hex(&hex, raw, sizeof raw);
    struct signature signature;
    memcpy(signature.text, buffer_text(&hex), sizeof signature.text);
    return signature;
}

bool key_verify(const struct key *key, struct slice message, const char *signature)
{
    AUTO(EVP_MD_CTX_free) EVP_MD_CTX *context = memory_checked(EVP_MD_CTX_new());
    unsigned char raw[SIGNATURE_DIGITS / 2];
    const unsigned char *bytes = (const unsigned char *)message.data;
    bool valid = text_is_hex(signature, SIGNATURE_DIGITS) &&
                 OPENSSL_hexstr2buf_ex(raw, sizeof raw, NULL, signature, '\0') == 1 &&
                 EVP_DigestVerifyInit(context, NULL, NULL, NULL, key->pair) == 1 &&
                 EVP_DigestVerify(context, raw, sizeof raw, bytes, message.size) == 1;
    ERR_clear_error();
    return valid;
}

/* Owns `pair`. Returns whether it is a key. */
static bool add_pair(struct keyring *ring, EVP_PKEY *pair)
{
    struct key *key = adopt(pair);
    if (!key)
        return false;
    ring->keys = memory_resize(ring->keys, ring->count + 1, sizeof(struct key *));
    ring->keys[ring->count++] = key;
    return true;
}

void keyring_add_hex(struct keyring *ring, const char *hex)
{
    unsigned char raw[PUBLIC_KEY_BYTES];
    if (text_is_hex(hex, 2 * sizeof raw) && OPENSSL_hexstr2buf_ex(raw, sizeof raw, NULL, hex, '\0'))
        add_pair(ring, EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, raw, sizeof raw));
}

void keyring_add(struct keyring *ring, const struct key *key)
{
    AUTO_FREE char *hex = key_public_hex(key);
    keyring_add_hex(ring, hex);
}

int keyring_load(struct keyring *ring, const struct strings *paths, struct error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        AUTO(BIO_free) BIO *pem = NULL;
        if (open_pem(paths->items[i], &pem, err) < 0)
            return -1;

        size_t before = ring->count;
        bool is_private = memmem(contents(pem).data, contents(pem).size, "PRIVATE KEY-", 12);
        while (!is_private && add_pair(ring, PEM_read_bio_PUBKEY(pem, NULL, NULL, "")))
            continue;
        if (ring->count == before)
            return error_set(err, ERR_USAGE,
                             "%s is not an Ed25519 public key in PEM; give the FILE.pub that "
                             "`runfleet keygen FILE` wrote",
                             paths->items[i]);
    }
    return 0;
}

const struct key *keyring_find(const struct keyring *ring, const char *id)
{
    for (size_t i = 0; i < ring->count; i++)
        if (text_equal(ring->keys[i]->id, id))
            return ring->keys[i];
    return NULL;
}

void keyring_done(struct keyring *ring)
{
    for (size_t i = 0; i < ring->count; i++)
        key_free(ring->keys[i]);
    free(ring->keys);
    *ring = (struct keyring){ 0 };
}
