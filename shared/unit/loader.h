/* Loads the operator's --units folder. Later changes to the folder reach no run without a reload.
 */
#pragma once

#include "shared/unit/catalog.h"
#include "shared/unit/folder.h"

struct broken_unit {
    const char *id;
    int64_t version; /* May be CATALOG_VERSION_UNKNOWN. */
    const char *cause;
};

/* Hears of each unit before the catalog gets it. */
struct unit_keeper {
    /* Keeps the unit's files. A failure of the disk ends the loading, and any other the unit. */
    int (*keep)(struct unit_keeper *keeper, const struct unit_folder *folder, struct error *err);
    void (*note_broken)(struct unit_keeper *keeper, const struct broken_unit *broken);
    bool (*is_fault_of_disk)(const struct error *err);
};

/* Blocks. A unit that is broken is logged and refused, and the others load. `keeper` may be NULL.
 */
int units_load(const char *path, struct unit_keeper *keeper, struct catalog *catalog,
               struct error *err);
