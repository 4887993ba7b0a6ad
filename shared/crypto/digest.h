/* SHA-256 and random names, as lowercase hex. Any thread may call these. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/format/json.h"

#define DIGEST_DIGITS 64

struct digest {
    char text[DIGEST_DIGITS + 1];
};

/* 128 random bits. */
struct token {
    char text[33];
};

struct digest digest_of(struct slice bytes);
/* Of the canonical form. */
struct digest digest_of_json(const struct json *value);

/* For bytes that come in parts. After its end it starts afresh. */
struct hasher;
struct hasher *hasher_new(void);
void hasher_add(struct hasher *hasher, struct slice bytes);
struct digest hasher_end(struct hasher *hasher);
void hasher_free(struct hasher *hasher);
DEFINE_AUTO(struct hasher *, hasher_free)
#define AUTO_HASHER AUTO(hasher_free)

/* False unless `text`, which may be NULL, is a digest. */
bool digest_parse(const char *text, struct digest *ret_digest);

struct token token_new(void);
