/* The units that a worker trusts, by id and version. A zeroed catalog is empty. A unit that it has
 * given out lives as long as the catalog does. */
#pragma once

#include "shared/base/map.h"
#include "shared/unit/unit.h"

struct catalog {
    struct map by_id;
};

/* Owns `unit`. Gives false, and frees it, if that version is there already. */
bool catalog_add(struct catalog *catalog, struct unit *unit);

/* Holds the place of a unit that did not load, so that requests learn why, and so that no older
 * version runs in its stead. */
void catalog_add_broken(struct catalog *catalog, const char *id, int64_t version, const char *why);

/* A version of 0 asks for the highest. Fails with ERR_UNIT_NOT_FOUND. */
int catalog_find(const struct catalog *catalog, const char *id, int64_t version,
                 const struct unit **ret_unit, struct error *err);
void catalog_done(struct catalog *catalog);
