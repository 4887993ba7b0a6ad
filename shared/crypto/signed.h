/* A JSON object that carries its own signature. Its last two members are "key_id" and "signature",
 * and the signature covers the exact bytes before `,"signature"`, so no reader has to reproduce a
 * layout. Each kind of signed record names itself in "schema", so that one cannot pass for
 * another. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/format/json.h"

enum signed_verdict {
    SIGNED_VALID,
    SIGNED_UNKNOWN_KEY,
    SIGNED_INVALID,
};

/* Adds "key_id" to `object`, and gives its signed text. */
struct buffer signed_write(struct json *object, const struct key *key);

/* `object` is what `bytes` parsed to. */
enum signed_verdict signed_check(struct slice bytes, const struct json *object,
                                 const struct keyring *trusted);
