/* Reading and resolving the receipts in Redis. Everything here blocks. */
#pragma once

#include "shared/format/json.h"
#include "shared/redis/connection.h"

/* Zeroed, it is not open. */
struct receipt_desk {
    struct redis *redis;
    const char *fleet;
    size_t unconfirmed;
};

int receipt_desk_open(const struct settings *settings, struct receipt_desk *desk,
                      struct error *err);
void receipt_desk_done(struct receipt_desk *desk);

/* Gives {"operation_key", "state", "run_id", "tenant", "kind", "unit_id", "idempotency_key",
 * "worker", "source", "sent_at", "starts", "request_hash", "updated_at", "lease_until",
 * "expires_at", "status", "reason", "result"}, or NULL if there is none. A start whose lease is
 * over shows as ambiguous. */
int receipt_read(const struct receipt_desk *desk, const char *operation_key,
                 struct json **ret_receipt, struct error *err);
/* Hands each to `take`, in no order. One that is written meanwhile may come twice. */
int receipt_read_all(const struct receipt_desk *desk,
                     void (*take)(struct json *receipt, void *context), void *context,
                     struct error *err);

/* Stores `result`, or with NULL for that permits one more start. Fails with ERR_MALFORMED, and
 * changes nothing, if the receipt is no longer as it was read. */
int receipt_resolve(const struct receipt_desk *desk, const struct json *receipt,
                    const struct json *result, struct error *err);

/* Writes what history_conclude() gave, unless Redis knows more. A `result` that is not empty
 * replaces the one in it. Writes are batched, and only receipt_desk_flush() confirms the last. */
int receipt_restore(struct receipt_desk *desk, const struct json *receipt, struct slice result,
                    struct error *err);
int receipt_desk_flush(struct receipt_desk *desk, struct error *err);
