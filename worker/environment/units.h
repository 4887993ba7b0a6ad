/* Loads the operator's --units folder, once. Later changes to the folder reach no run. */
#pragma once

#include "shared/unit/catalog.h"
#include "worker/environment/store.h"

/* Blocks. A unit that is broken is logged and refused, and the others load. */
int units_load(const char *path, const struct store *store, struct catalog *catalog,
               struct error *err);
