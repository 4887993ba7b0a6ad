/* The content of one run's files, by digest: what is at hand, and else the blob store's. Everything
 * here blocks. ERR_UNREACHABLE means that it is worth another try. */
#pragma once

#include "shared/store/blob_store.h"
#include "worker/files/transfers.h"

/* Its owner sets the first two, and zeroes the rest. */
struct contents {
    const struct transfers *transfers;
    const char *tenant;
    struct map local_items;
    struct blob_store blobs;
    int64_t fetched_bytes;
};

/* Connects, if it has not yet. Without Redis it fails with ERR_NOT_SUPPORTED. */
int contents_blob_store(struct contents *contents, struct blob_store **ret_blob_store,
                        struct error *err);
void contents_disconnect(struct contents *contents);
void contents_done(struct contents *contents);

/* Content that lies in a descriptor, which stays open, or with a `path` in that folder under its
 * digest. Gives false if it had that already. */
bool contents_add(struct contents *contents, const struct blob_store_item *item);
/* NULL unless it is at hand. */
const struct blob_store_item *contents_find(const struct contents *contents, const char *digest);
/* Takes the bytes. */
const struct blob_store_item *contents_add_bytes(struct contents *contents, struct buffer *bytes);

/* A part of an entry. Each has at least one, which is empty unless it is a file. */
struct portion {
    const struct entry *entry;
    struct slice bytes;
    bool is_first, is_last;
};

/* Passes on the entries of a listing, which need not be sealed, in their order. */
typedef int contents_receiver(const struct portion *portion, void *context, struct error *err);
int contents_deliver(struct contents *contents, const struct listing *listing,
                     contents_receiver *receive, void *context, struct error *err);

int contents_upload(struct contents *contents, const struct blob_store_item *items, size_t count,
                    int64_t keep_ms, struct error *err);
