/* One commit of a git repository, through the git program. Everything here blocks. */
#pragma once

#include <stdint.h>

#include "shared/files/tree.h"

struct git_source {
    const char *location; /* A URL or a path. */
    const char *revision;
    const char *scratch; /* An empty folder to work in. */
};

/* Adds the commit's files to `folder` of a tree, byte for byte as they are committed, and gives the
 * commit's id. No hook or filter runs, and a submodule is an empty folder. */
int git_read(const struct git_source *source, struct tree *tree, const char *folder,
             char **ret_commit, struct error *err);

/* A number that is the same wherever this location is named, with or without credentials. */
int64_t git_repository_id(const char *location);
