/* One tenant's part of the blob store. It connects only once it is needed, and reports the progress
 * of large transfers. Everything here blocks. */
#pragma once

#include "producer/client/files/fd_writer.h"
#include "producer/client/fleet/progress.h"
#include "shared/store/blob_store.h"

struct blob_client {
    const struct fleet *fleet;
    const char *tenant;
    struct token scope;
    struct blob_store blob_store; /* After blob_client_connect(). */
    struct progress progress;
    const char *verb;
    size_t moved_bytes, total_bytes;
};

#define AUTO_BLOB_CLIENT DONE(blob_client_done)

/* Borrows both arguments. */
struct blob_client blob_client_new(const struct fleet *fleet, const char *tenant);
void blob_client_done(struct blob_client *blobs);

/* Whether the blob store is configured and answers. This takes a second at most. */
bool blob_client_answers(const struct blob_client *blobs);
/* Connects, unless it has a sound connection. */
int blob_client_connect(struct blob_client *blobs, struct error *err);
/* A result's blobs are those of the tenant that it names, which may not be this client's. */
void blob_client_use_tenant_of(struct blob_client *blobs, const struct json *result);

/* Sends the items that Redis lacks. */
int blob_client_put(struct blob_client *blobs, const struct blob_store_item *items, size_t count,
                    struct error *err);
int blob_client_put_bytes(struct blob_client *blobs, struct slice bytes, struct digest *ret_digest,
                          struct error *err);

int blob_client_get(struct blob_client *blobs, const struct blob_store_item *items, size_t count,
                    blob_store_receiver *receive, void *context, struct error *err);
/* Finds the blob that `digest`, which may be any text or NULL, names. */
int blob_client_find(struct blob_client *blobs, const char *digest,
                     struct blob_store_item *ret_item, struct error *err);
/* Writes all of a blob but its first `skipped` bytes. */
int blob_client_write_to(struct blob_client *blobs, const struct blob_store_item *item,
                         size_t skipped, struct fd_writer *writer, struct error *err);
