#include "shared/crypto/signed.h"

#define TAIL_FORMAT ",\"signature\":\"%s\"}"

struct buffer signed_write(struct json *object, const struct key *key)
{
    struct buffer text = { 0 };
    json_put_string(object, "key_id", key_id(key));
    json_write(&text, object, JSON_COMPACT);
    buffer_truncate(&text, text.size - 1);
    struct signature signature = key_sign(key, buffer_slice(&text));
    buffer_printf(&text, TAIL_FORMAT, signature.text);
    return text;
}

enum signed_verdict signed_check(struct slice bytes, const struct json *object,
                                 const struct keyring *trusted)
{
    const char *signature = json_get_string(object, "signature");
    const char *id = json_get_string(object, "key_id");
    if (!signature || !id)
        return SIGNED_INVALID;
    const struct key *key = keyring_find(trusted, id);
    if (!key)
        return SIGNED_UNKNOWN_KEY;

    AUTO_FREE char *tail_text = string_format(TAIL_FORMAT, signature);
    struct slice tail = slice_of(tail_text);
    if (tail.size > bytes.size)
        return SIGNED_INVALID;
    struct slice message = { bytes.data, bytes.size - tail.size };
    bool valid =
        slice_equal(slice_from(bytes, message.size), tail) && key_verify(key, message, signature);
    return valid ? SIGNED_VALID : SIGNED_INVALID;
}
