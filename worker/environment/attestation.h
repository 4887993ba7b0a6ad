/* A worker's signed statement that a build's products are its own work. It names the fleet, the
 * build's cache key and the digest of all the products, so it vouches for nothing else. No I/O
 * happens here. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/crypto/key.h"

/* Adds the statement to `description`, and gives the signed text. */
struct buffer attestation_write(struct json *description, const char *fleet, const char *cache_key,
                                const struct digest *products, const struct key *key);

/* Gives the digest that the products must have. Fails with ERR_MALFORMED unless one of `trusted`
 * has signed `bytes` for this fleet and this cache key. */
int attestation_check(struct slice bytes, const char *fleet, const char *cache_key,
                      const struct keyring *trusted, struct digest *ret_products,
                      struct error *err);
