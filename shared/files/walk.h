/* Reading a folder on disk as entries. It blocks, and follows no link. */
#pragma once

#include "shared/files/entry.h"

enum walk_answer {
    WALK_FAILED = -1,
    WALK_ON,
    WALK_AROUND, /* Not into this folder. */
};

/* The entry is `name` in `parent_fd`, and lasts until the call returns. */
typedef enum walk_answer walk_visitor(const struct entry *entry, int parent_fd, const char *name,
                                      void *context, struct error *err);

/* Visits `name` as the entry `path`, then what lies in it, in byte order of the names. A `path` of
 * "." is not visited itself. Devices, pipes and sockets are passed over. Fails with ERR_MALFORMED
 * for a path past the limits, and with ERR_SYSTEM. */
int walk(int parent_fd, const char *name, const char *path, walk_visitor *visit, void *context,
         struct error *err);

/* Opens a file that a visitor was shown. Leaves the cause in errno. */
int walk_open_file(int parent_fd, const char *name);
