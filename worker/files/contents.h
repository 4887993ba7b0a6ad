/* Finds the content of one run's files by digest: on this worker if it is here, and otherwise in
 * the blob store. Everything here blocks. After ERR_UNREACHABLE, a call is worth another try. */
#pragma once

#include "shared/store/blob_store.h"
#include "worker/files/transfers.h"

/* The owner sets the first two fields, and zeroes the rest. */
struct contents {
    const struct transfers *transfers;
    const char *tenant;
    struct map local_items;
    struct blob_store blobs;
    int64_t fetched_bytes;
};

/* Opens `blobs`, unless it is open. Fails with ERR_NOT_SUPPORTED in a worker without Redis. */
int contents_connect(struct contents *contents, struct error *err);
void contents_done(struct contents *contents);

/* Notes local content. It lies in the item's descriptor, which must stay open; or, if the item has
 * a `path`, in that folder under its digest. Gives false if the content was known already. */
bool contents_add(struct contents *contents, const struct blob_store_item *item);
/* Gives NULL unless the content is local. */
const struct blob_store_item *contents_find(const struct contents *contents, const char *digest);
/* Notes local content that is in memory, and takes over `bytes`. */
const struct blob_store_item *contents_add_bytes(struct contents *contents, struct buffer *bytes);

/* A part of an entry. Every entry has at least one part, and only those of files have bytes. */
struct portion {
    const struct entry *entry;
    struct slice bytes;
    bool is_first, is_last;
};

typedef int contents_receiver(const struct portion *portion, void *context, struct error *err);
/* Passes each entry of a listing, which need not be sealed, to `receive` with its content. */
int contents_deliver(struct contents *contents, const struct listing *listing,
                     contents_receiver *receive, void *context, struct error *err);

int contents_upload(struct contents *contents, const struct blob_store_item *items, size_t count,
                    int64_t keep_ms, struct error *err);
