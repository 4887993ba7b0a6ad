/* A lease in Redis that lets one rerun of a fleet send at a time, so that each sees the copies of
 * the others. Unguarded runs have no receipt, and would otherwise run once for each copy.
 * Everything here blocks. */
#pragma once

#include "producer/client/receipt/receipt_client.h"

/* How long the lock outlasts a command that has died. */
#define RERUN_LEASE_MS 10000

/* Zeroed, it is not held. */
struct rerun_lock {
    struct redis *redis;
    char *key;
    struct token owner;
    int64_t renewed_ms;
};

/* Waits for as long as another command holds the lock. Borrows the connection. */
int rerun_lock_take(const struct fleet *fleet, struct redis *redis, struct rerun_lock *lock,
                    struct error *err);
/* Cheap enough to call for every record. Fails if the lease has run out. Does nothing if the lock
 * is not held. */
int rerun_lock_keep(struct rerun_lock *lock, struct error *err);
void rerun_lock_done(struct rerun_lock *lock);
