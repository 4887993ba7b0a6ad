/* What the registry's records say about each id and version. No I/O happens here. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/unit/publication.h"

/* Zeroed, it is empty. */
struct releases {
    struct map by_release;
    /* Whether only the records of trusted keys were taken. If not, no signer overrules another. */
    bool is_checked;
};

/* Owns the publication. Fits registry_topic_follow(). */
void releases_take(struct publication *publication, void *releases);
void releases_done(struct releases *releases);

/* The first publish or revocation of a version: by `signer`, or if that is NULL, by anybody. */
const struct publication *releases_first(const struct releases *releases, const char *unit_id,
                                         int64_t version, bool is_revocation, const char *signer);

/* Gives an array with a row for each publish that stands, by id and then version. A `unit_id` of
 * NULL asks for all. With `in_full`, a row also has the manifest and the contracts. */
struct json *releases_describe(const struct releases *releases, const char *unit_id, bool in_full);
