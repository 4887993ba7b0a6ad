/* A unit as its author keeps it: a folder with unit.json or unit.yaml, and the unit's own files.
 * Everything here blocks. */
#pragma once

#include "shared/files/tree.h"
#include "shared/unit/unit.h"

#define MANIFEST_BYTES_MAX (256 * KIB)

/* Zeroed, it is empty. */
struct unit_folder {
    char *manifest_path;
    struct json *document; /* The manifest as it is written; NULL if it could not be read. */
    struct unit *unit;     /* NULL if there was any problem. */
    struct buffer pack;    /* The unit's files, without the manifest. */
};

bool unit_folder_has_manifest(const char *path);

/* Picks the id out of the text of a manifest that cannot be parsed. Gives NULL if it shows none. */
char *unit_folder_guess_id(const char *path);

/* Reads only the document, from a unit's folder or from a manifest file. */
void unit_folder_read_manifest(const char *path, struct unit_folder *folder,
                               struct problems *problems);
/* Reads and checks it all. Given a manifest file, it checks that alone. */
void unit_folder_read(const char *path, struct unit_folder *folder, struct problems *problems);
/* The same, and checks the manifest against its `integrity.digest`, as workers do for each run.
 */
void unit_folder_check(const char *path, struct unit_folder *folder, struct problems *problems);

/* Makes the folder if it is missing, and adds files that it does not have yet: these, and unit.json
 * unless `manifest` is NULL. */
int unit_folder_write(const char *path, const struct json *manifest, const struct tree *files,
                      struct error *err);
void unit_folder_done(struct unit_folder *folder);
