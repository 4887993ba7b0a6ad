/* The records of the registry: a signed publish or revocation. No I/O happens here. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/unit/unit.h"

#define PUBLICATION_SCHEMA "runfleet.unit/1"

/* Zeroed, it is empty. The texts lie in `document`. */
struct publication {
    struct json *document;
    bool is_revocation;
    const char *unit_id;
    int64_t version;
    const char *signer;  /* Its key's id. */
    const char *content; /* The digest of manifest, contracts and files; NULL in a revocation. */
};

/* Who signs, and for which fleet: a record that is copied to another counts for nothing there. */
struct publisher {
    const struct key *key;
    const char *fleet;
};

/* `manifest` is the unit's document as it is written. */
struct buffer publication_write(const struct publisher *publisher, const struct unit *unit,
                                const struct json *manifest);
/* `reason` may be NULL. */
struct buffer revocation_write(const struct publisher *publisher, const char *unit_id,
                               int64_t version, const char *reason);

/* Fails with ERR_MALFORMED unless one of `trusted` has signed it for this fleet. If `trusted` is
 * NULL, the key that the record itself carries will do. */
int publication_read(struct slice bytes, const char *fleet, const struct keyring *trusted,
                     struct publication *publication, struct error *err);
void publication_done(struct publication *publication);

/* Fails with ERR_MALFORMED if this release cannot run what was published. */
int publication_load(const struct publication *publication, struct unit **ret_unit,
                     struct error *err);
/* Makes a unit of the `manifest`, `contracts` and `files_digest` of any object. */
int publication_read_unit(const struct json *record, struct unit **ret_unit, struct error *err);
