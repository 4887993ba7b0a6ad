/* Reads and changes the receipts in Redis, for an operator. Everything here blocks. */
#pragma once

#include "producer/client/fleet/fleet.h"
#include "producer/client/fleet/route.h"

/* Zeroed, it is not open. */
struct receipt_client {
    struct redis *redis;
    const char *fleet;
};

int receipt_client_open(const struct fleet *fleet, struct receipt_client *receipts,
                        struct error *err);
void receipt_client_done(struct receipt_client *receipts);

/* Gives {"operation_key", "state", "run_id", "tenant", "kind", "unit_id", "idempotency_key",
 * "worker", "source", "sent_at", "starts", "request_hash", "updated_at", "lease_until",
 * "expires_at", "status", "reason", "result"}, or NULL if there is none. That of an element also
 * has "parent". A start whose lease is
 * over shows as ambiguous. */
int receipt_read(const struct receipt_client *receipts, const char *operation_key,
                 struct json **ret_receipt, struct error *err);

/* The two halves of receipt_read(), to have many reads under way. Await them in the same order. */
void receipt_ask(const struct receipt_client *receipts, const char *operation_key);
int receipt_await(const struct receipt_client *receipts, const char *operation_key,
                  struct json **ret_receipt, struct error *err);

/* Names one receipt: by its operation key, or else by its idempotency key and unit. */
struct receipt_name {
    const char *operation_key;
    const char *idempotency_key;
    const char *unit; /* ID or ID@VERSION. NULL stands for the route's bound unit, or none. */
    const struct route *route; /* Gives the tenant. */
    bool checks_tenant;        /* Refuses an operation key of another tenant. */
};

/* Opens `receipts`, and reads the named receipt. Fails if there is none. */
int receipt_find(const struct fleet *fleet, const struct receipt_name *name,
                 struct receipt_client *receipts, struct json **ret_receipt, struct error *err);

/* NULL matches anything. */
struct receipt_selection {
    const char *state, *unit, *tenant;
};

/* Hands each selected receipt to `take`, without its "result", once and in no order. */
int receipt_list(const struct fleet *fleet, const struct receipt_selection *selection,
                 row_handler *take, void *context, struct error *err);

/* Stores `result`, or if that is NULL permits one more start. Fails with ERR_MALFORMED, and
 * changes nothing, if the receipt is no longer as it was read. */
int receipt_store_resolution(const struct receipt_client *receipts, const struct json *receipt,
                             const struct json *result, struct error *err);
