/* Putting a project's sources where its build will find them. No I/O happens here. */
#pragma once

#include "shared/files/tree.h"

/* Replaces the archive or folder that `ref` names among `files` with its content, which goes into
 * `working_directory`. The other files stay, unless the project has one of the same name. Fails
 * with ERR_MALFORMED. */
int project_unpack(struct tree *files, const char *ref, const char *working_directory,
                   struct error *err);
