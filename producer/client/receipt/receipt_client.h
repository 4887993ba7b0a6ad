/* Reading and resolving the receipts in Redis. Everything here blocks. */
#pragma once

#include "shared/format/json.h"
#include "shared/redis/connection.h"

/* Zeroed, it is not open. */
struct receipt_client {
    struct redis *redis;
    const char *fleet;
};

int receipt_client_open(const struct settings *settings, struct receipt_client *receipts,
                        struct error *err);
void receipt_client_done(struct receipt_client *receipts);

/* Gives {"operation_key", "state", "run_id", "tenant", "kind", "unit_id", "idempotency_key",
 * "worker", "source", "sent_at", "starts", "request_hash", "updated_at", "lease_until",
 * "expires_at", "status", "reason", "result"}, or NULL if there is none. A start whose lease is
 * over shows as ambiguous. */
int receipt_read(const struct receipt_client *receipts, const char *operation_key,
                 struct json **ret_receipt, struct error *err);
/* Hands each to `take`, once and in no order. */
int receipt_read_all(const struct receipt_client *receipts,
                     void (*take)(struct json *receipt, void *context), void *context,
                     struct error *err);

/* Stores `result`, or with NULL for that permits one more start. Fails with ERR_MALFORMED, and
 * changes nothing, if the receipt is no longer as it was read. */
int receipt_resolve(const struct receipt_client *receipts, const struct json *receipt,
                    const struct json *result, struct error *err);
