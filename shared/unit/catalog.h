/* The units that a worker trusts, by id and version. A zeroed catalog is empty. A unit that it has
 * given out lives as long as the catalog does. */
#pragma once

#include "shared/base/map.h"
#include "shared/unit/unit.h"

/* For a broken unit that may be any version, and so may be the highest. */
#define CATALOG_VERSION_UNKNOWN INT64_MAX

struct catalog {
    struct map by_id;
};

/* Owns `unit`. Gives false, and frees it, if that version is there already or is revoked. */
bool catalog_add(struct catalog *catalog, struct unit *unit);
/* Whether catalog_add() would refuse this version. */
bool catalog_has(const struct catalog *catalog, const char *id, int64_t version);

/* Holds the place of a unit that did not load, so that requests learn why, and so that no older
 * version runs in its stead. */
void catalog_add_broken(struct catalog *catalog, const char *id, int64_t version, const char *why);

/* Revokes a version for good, even one that has not been added yet. */
void catalog_revoke(struct catalog *catalog, const char *id, int64_t version);

/* A version of 0 asks for the highest that is not revoked. Fails with ERR_UNIT_NOT_FOUND or
 * ERR_UNIT_REVOKED. */
int catalog_find(const struct catalog *catalog, const char *id, int64_t version,
                 const struct unit **ret_unit, struct error *err);
/* Adds the id of each unit, broken and revoked ones too. */
void catalog_list(const struct catalog *catalog, struct strings *ids);
void catalog_done(struct catalog *catalog);
