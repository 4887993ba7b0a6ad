#include "worker/stdio/memory_receipts.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/crypto/digest.h"
#include "worker/loop/loop.h"

/* Past this, the oldest completed receipts are forgotten. */
#define KEPT_BYTES_MAX (64 * MIB)
#define LEASE_MS 3600000

struct receipt {
    struct link link;
    struct digest key;
    struct digest request_hash;
    enum receipt_answer state; /* What another request is told. */
    int64_t starts;
    bool has_started; /* Under the present claim. */
    struct buffer result;
};

struct memory_receipts {
    struct receipts receipts;
    struct loop *loop;
    struct map by_key;
    struct list completed;
    size_t kept_bytes;
};

static void receipt_free(void *value)
{
    struct receipt *receipt = value;
    link_remove(&receipt->link);
    buffer_done(&receipt->result);
    free(receipt);
}

static void forget(struct memory_receipts *self, struct receipt *receipt)
{
    receipt_free(map_remove(&self->by_key, slice_of(receipt->key.text)));
}

static void complete(struct memory_receipts *self, struct receipt *receipt, struct slice result)
{
    while (self->kept_bytes > KEPT_BYTES_MAX) {
        struct receipt *oldest = LIST_FIRST(&self->completed, struct receipt, link);
        self->kept_bytes -= sizeof *oldest + oldest->result.size;
        forget(self, oldest);
    }
    receipt->state = ANSWER_COMPLETED;
    buffer_add_slice(&receipt->result, result);
    self->kept_bytes += sizeof *receipt + result.size;
    list_append(&self->completed, &receipt->link);
}

static enum receipt_answer inspect(struct memory_receipts *self, struct receipt *receipt,
                                   const struct receipt_request *request)
{
    if (receipt && strcmp(receipt->request_hash.text, request->request_hash) != 0)
        return receipt->state == ANSWER_BUSY ? ANSWER_BUSY : ANSWER_CONFLICT;
    bool is_free = !receipt || receipt->state == ANSWER_ABSENT ||
                   (receipt->state == ANSWER_AMBIGUOUS && request->action == RECEIPT_RECLAIM);
    if (!is_free)
        return receipt->state;
    if (request->action == RECEIPT_PEEK)
        return ANSWER_ABSENT;

    if (!receipt) {
        receipt = NEW(struct receipt);
        memcpy(receipt->key.text, request->operation_key, DIGEST_DIGITS);
        memcpy(receipt->request_hash.text, request->request_hash, DIGEST_DIGITS);
        map_put(&self->by_key, slice_of(receipt->key.text), receipt);
    }
    receipt->state = ANSWER_BUSY;
    receipt->has_started = false;
    return ANSWER_YOURS;
}

static enum receipt_answer apply(struct memory_receipts *self,
                                 const struct receipt_request *request)
{
    struct receipt *receipt = map_get(&self->by_key, slice_of(request->operation_key));
    switch (request->action) {
    case RECEIPT_PEEK:
    case RECEIPT_CLAIM:
    case RECEIPT_RECLAIM:
        return inspect(self, receipt, request);
    case RECEIPT_START:
        receipt->starts++;
        receipt->has_started = true;
        break;
    case RECEIPT_RENEW:
        break;
    case RECEIPT_COMPLETE:
        complete(self, receipt, request->payload);
        break;
    case RECEIPT_DEFER:
        receipt->state = ANSWER_ABSENT;
        break;
    case RECEIPT_RELEASE:
        receipt->starts -= receipt->has_started;
        receipt->state = ANSWER_ABSENT;
        if (receipt->starts == 0) /* Otherwise it still counts the earlier attempts. */
            forget(self, receipt);
        break;
    case RECEIPT_FORSAKE:
        receipt->state = ANSWER_AMBIGUOUS;
        break;
    }
    return ANSWER_YOURS;
}

static void call(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done)
{
    struct memory_receipts *self = CONTAINER_OF(receipts, struct memory_receipts, receipts);
    enum receipt_answer answer = apply(self, request);
    const struct receipt *receipt = map_get(&self->by_key, slice_of(request->operation_key));
    if (reply) {
        buffer_done(&reply->result);
        reply->answer = answer;
        reply->starts = receipt ? receipt->starts : 0;
        if (receipt && answer == ANSWER_COMPLETED)
            buffer_add_slice(&reply->result, buffer_slice(&receipt->result));
    }
    loop_post(self->loop, done);
}

static void await(struct receipts *receipts, enum receipt_action action, struct task *task)
{
    (void)action;
    loop_post(CONTAINER_OF(receipts, struct memory_receipts, receipts)->loop, task);
}

static void destroy(struct receipts *receipts)
{
    struct memory_receipts *self = CONTAINER_OF(receipts, struct memory_receipts, receipts);
    map_clear(&self->by_key, receipt_free);
    free(self);
}

struct receipts *receipts_new_in_memory(struct loop *loop)
{
    struct memory_receipts *self = NEW(struct memory_receipts);
    self->receipts = (struct receipts){ call, await, destroy, .lease_ms = LEASE_MS };
    self->loop = loop;
    return &self->receipts;
}
