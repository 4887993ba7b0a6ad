/* Creates, reads and deletes named workspaces, directly in Redis. Everything here blocks.
 *
 * A workspace's row is {"name", "tenant", "state", "in_use", "revision", "listing", "bytes",
 * "entries", "created_at", "used_at", "expires_at"}. */
#pragma once

#include "producer/client/files/target.h"
#include "producer/client/fleet/fleet.h"

struct workspace_name {
    const char *tenant, *name;
};

/* `ttl_ms` is how long the workspace may lie unused; 0 keeps what it has. Creating and deleting are
 * audited first, if the fleet has an audit key. */

/* A live workspace keeps its files. The row also has "created". */
int workspaces_create(const struct fleet *fleet, struct workspace_name which, int64_t ttl_ms,
                      struct json **ret_row, struct error *err);
/* Counts as a use, so that the workspace expires later. */
int workspaces_touch(const struct fleet *fleet, struct workspace_name which, int64_t ttl_ms,
                     struct json **ret_row, struct error *err);
int workspaces_delete(const struct fleet *fleet, struct workspace_name which, struct json **ret_row,
                      struct error *err);

/* Hands the rows to `take`, by tenant and name. A `tenant` of NULL stands for all. */
int workspaces_list(const struct fleet *fleet, const char *tenant, row_handler *take, void *context,
                    struct error *err);
/* Hands {"path", "kind", "mode", "size_bytes", "blob" or "link"} of each entry to `take`. */
int workspaces_list_files(const struct fleet *fleet, struct workspace_name which, row_handler *take,
                          void *context, struct error *err);
/* Fetches the file or folder `path`, as download() does. It counts as a use. */
int workspaces_download(const struct fleet *fleet, struct workspace_name which, const char *path,
                        const struct destination *to, bool as_tar, struct error *err);
