#include "shared/crypto/signed.h"

#include <string.h>

#include "tests/support/test.h"

static enum signed_verdict check(const char *text, struct key *trusted)
{
    AUTO_JSON struct json *object = test_json(text);
    return signed_check(slice_of(text), object, &(struct keyring){ &trusted, 1 });
}

static struct buffer sign(const struct key *key)
{
    AUTO_JSON struct json *object = test_json("{`amount`:10}");
    return signed_write(object, key);
}

TEST(the_signature_covers_the_bytes_before_it)
{
    AUTO(key_free) struct key *key = key_generate();
    AUTO(key_free) struct key *other = key_generate();
    AUTO_BUFFER struct buffer text = sign(key);
    AUTO_FREE char *covered = string_format("{\"amount\":10,\"key_id\":\"%s\"", key_id(key));
    struct signature signature = key_sign(key, slice_of(covered));
    AUTO_FREE char *wanted = string_format("%s,\"signature\":\"%s\"}", covered, signature.text);
    ck_assert_str_eq(text.data, wanted);
    ck_assert_int_eq(check(text.data, key), SIGNED_VALID);
    ck_assert_int_eq(check(text.data, other), SIGNED_UNKNOWN_KEY);
}

static const struct {
    const char *old, *new;
} edits[] = {
    { ":10", ":11" },
    { ":10", ": 10" },
    { "}", ",\"more\":1}" },
    { "}", "}\n" },
    { "\"}", "00\"}" },
    { "\"signature\":", "\"signature\" :" },
    { "signature", "autograph" },
    { "key_id", "key" },
};

TEST_ROWS(any_other_text_is_invalid, edits)
{
    AUTO(key_free) struct key *key = key_generate();
    AUTO_BUFFER struct buffer text = sign(key);
    const char *at = strstr(text.data, row->old);
    ck_assert_ptr_nonnull(at);
    AUTO_FREE char *edited = string_format("%.*s%s%s", (int)(at - text.data), text.data, row->new,
                                           at + strlen(row->old));
    ck_assert_int_eq(check(edited, key), SIGNED_INVALID);
}
