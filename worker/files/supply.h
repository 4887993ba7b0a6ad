/* The content of one run's files, by digest: what is at hand, and else the blob store's. Everything
 * here blocks. ERR_UNREACHABLE means that it is worth another try. */
#pragma once

#include "shared/store/blob_store.h"
#include "worker/files/transfers.h"

/* Its owner sets the first two, and zeroes the rest. */
struct supply {
    const struct transfers *transfers;
    const char *tenant;
    struct map at_hand;
    struct blob_store blob_store;
    int64_t fetched_bytes;
};

/* Connects, if it has not yet. Without Redis it fails with ERR_NOT_SUPPORTED. */
int supply_blob_store(struct supply *supply, struct blob_store **ret_blob_store, struct error *err);
void supply_hang_up(struct supply *supply);
void supply_done(struct supply *supply);

/* Content that lies in a descriptor, which stays open, or with a `path` in that folder under its
 * digest. Gives false if it had that already. */
bool supply_add(struct supply *supply, const struct blob_store_item *item);
/* NULL unless it is at hand. */
const struct blob_store_item *supply_find(const struct supply *supply, const char *digest);
/* Takes the bytes. */
const struct blob_store_item *supply_add_bytes(struct supply *supply, struct buffer *bytes);

/* A part of an entry. Each has at least one, which is empty unless it is a file. */
struct portion {
    const struct entry *entry;
    struct slice bytes;
    bool is_first, is_last;
};

/* Passes on the entries of a listing, which need not be sealed, in their order. */
typedef int supply_receiver(const struct portion *portion, void *context, struct error *err);
int supply_deliver(struct supply *supply, const struct listing *listing, supply_receiver *receive,
                   void *context, struct error *err);

int supply_upload(struct supply *supply, const struct blob_store_item *items, size_t count,
                  int64_t keep_ms, struct error *err);
