/* Ed25519 keys in PEM files, and their signatures as hex. Any thread may use a key. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/base/strings.h"

#define KEY_ID_DIGITS 16
#define SIGNATURE_DIGITS 128

struct key;

struct signature {
    char text[SIGNATURE_DIGITS + 1];
};

/* The public keys that someone trusts. A zeroed ring is empty. */
struct keyring {
    struct key **keys;
    size_t count;
};

void key_free(struct key *key);
DEFINE_AUTO(struct key *, key_free)

struct key *key_generate(void);
/* Writes PATH, for its owner alone, and PATH.pub. Overwrites neither. */
int key_save(const struct key *key, const char *path, struct error *err);
int key_load_private(const char *path, struct key **ret_key, struct error *err);

/* The first 16 hex digits of the SHA-256 of the raw public key. */
const char *key_id(const struct key *key);

/* The raw public key. The caller frees it. */
char *key_public_hex(const struct key *key);

struct signature key_sign(const struct key *key, struct slice message);
bool key_verify(const struct key *key, struct slice message, const char *signature);

/* Adds every public key in each of the files. */
int keyring_load(struct keyring *ring, const struct strings *paths, struct error *err);
/* Adds what key_public_hex() gave. Anything else, NULL included, adds nothing. */
void keyring_add_hex(struct keyring *ring, const char *hex);
/* Adds the public half of `key`. */
void keyring_add(struct keyring *ring, const struct key *key);
const struct key *keyring_find(const struct keyring *ring, const char *id);
void keyring_done(struct keyring *ring);
