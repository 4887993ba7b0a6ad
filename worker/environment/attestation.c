#include "worker/environment/attestation.h"

#include "shared/base/text.h"
#include "shared/crypto/signed.h"

#define BUILD_SCHEMA "runfleet.build/2"
/* Far more than a worker writes. A longer document is not parsed. */
#define DOCUMENT_BYTES_MAX (64 * KIB)

struct buffer attestation_write(struct json *description, const char *fleet, const char *cache_key,
                                const struct digest *products, const struct key *key)
{
    json_put_string(description, "schema", BUILD_SCHEMA);
    json_put_string(description, "fleet", fleet);
    json_put_string(description, "key", cache_key);
    json_put_string(description, "digest", products->text);
    return signed_write(description, key);
}

int attestation_check(struct slice bytes, const char *fleet, const char *cache_key,
                      const struct keyring *trusted, struct digest *ret_products, struct error *err)
{
    AUTO_JSON struct json *description = NULL;
    struct digest products;
    if (bytes.size > DOCUMENT_BYTES_MAX || json_parse(bytes, &description, err) < 0 ||
        !text_equal(json_get_string(description, "schema"), BUILD_SCHEMA) ||
        !digest_parse(json_get_string(description, "digest"), &products))
        return error_set(err, ERR_MALFORMED, "its description is damaged");
    if (signed_check(bytes, description, trusted) != SIGNED_VALID)
        return error_set(err, ERR_MALFORMED,
                         "neither the worker's audit key nor one of --trust-builds has signed it");
    if (!text_equal(json_get_string(description, "fleet"), fleet) ||
        !text_equal(json_get_string(description, "key"), cache_key))
        return error_set(err, ERR_MALFORMED,
                         "its signature is for another build, or another fleet");
    *ret_products = products;
    return 0;
}
