#include "worker/environment/attestation.h"

#include "shared/crypto/signed.h"
#include "tests/support/test.h"

static struct buffer attest(const struct key *key)
{
    AUTO_JSON struct json *description = test_json("{`worker`: `w`}");
    struct digest products = digest_of(slice_of("products"));
    return attestation_write(description, "fleet", "key", &products, key);
}

TEST(it_holds_for_one_build_of_one_fleet_and_only_by_a_trusted_key)
{
    AUTO(key_free) struct key *key = key_generate();
    DONE(keyring_done) struct keyring ring = { 0 };
    AUTO_BUFFER struct buffer text = attest(key);
    struct slice bytes = buffer_slice(&text);
    struct digest products, expected = digest_of(slice_of("products"));
    struct error err;
    ASSERT_FAILS(attestation_check(bytes, "fleet", "key", &ring, &products, &err), ERR_MALFORMED,
                 "--trust-builds");

    keyring_add(&ring, key);
    ASSERT_OK(attestation_check(bytes, "fleet", "key", &ring, &products, &err));
    ck_assert_str_eq(products.text, expected.text);
    ASSERT_FAILS(attestation_check(bytes, "other", "key", &ring, &products, &err), ERR_MALFORMED,
                 "another fleet");
    ASSERT_FAILS(attestation_check(bytes, "fleet", "other", &ring, &products, &err), ERR_MALFORMED,
                 "another build");
}

TEST(no_byte_of_it_can_be_changed)
{
    AUTO(key_free) struct key *key = key_generate();
    DONE(keyring_done) struct keyring ring = { 0 };
    keyring_add(&ring, key);
    AUTO_BUFFER struct buffer text = attest(key);
    struct digest products;
    struct error err;
    for (size_t i = 0; i < text.size; i++) {
        text.data[i] ^= 1;
        ck_assert_int_eq(
            attestation_check(buffer_slice(&text), "fleet", "key", &ring, &products, &err), -1);
        text.data[i] ^= 1;
    }
}

TEST(another_kind_of_record_by_the_same_key_does_not_pass_for_one)
{
    AUTO(key_free) struct key *key = key_generate();
    DONE(keyring_done) struct keyring ring = { 0 };
    keyring_add(&ring, key);
    AUTO_JSON struct json *record =
        test_json("{`schema`: `runfleet.audit/1`, `fleet`: `fleet`, `key`: `key`}");
    struct digest products = digest_of(slice_of("products"));
    json_put_string(record, "digest", products.text);
    AUTO_BUFFER struct buffer text = signed_write(record, key);
    struct error err;
    ASSERT_FAILS(attestation_check(buffer_slice(&text), "fleet", "key", &ring, &products, &err),
                 ERR_MALFORMED, "damaged");
}
