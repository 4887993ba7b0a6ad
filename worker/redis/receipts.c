/* Receipts in Redis, on a pipeline that carries nothing else. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/store/keys.h"
#include "shared/store/receipt/bookmark.h"
#include "worker/redis/pipeline.h"
#include "worker/redis/receipt_batch.h"
#include "worker/redis/trust_watch.h"

#define RETRY_DELAY_MS 1000
#define COMPLAINT_INTERVAL_MS 60000
/* WAIT blocks the pipeline, so it may take only a fifth of a lease, or of the pipeline's
 * timeout. */
#define WAITS_PER_LEASE 5

EMBED_TEXT(receipt_script, "worker/redis/receipt.lua");

static const char *const answer_names[] = {
    "yours",     "overdue",  "absent",    "retrying", "busy", "completed",
    "ambiguous", "conflict", "not_yours", "outdated", NULL,
};

struct pending {
    struct link link;
    struct redis_receipts *self;
    enum receipt_action action;
    struct receipt_reply *reply;
    struct task *done;
    bool ends_batch;
    struct epoch epoch; /* With `ends_batch`: the epoch that the batch was sent under. */
};

struct redis_receipts {
    struct receipts receipts;
    struct receipts_options options;
    struct loop *loop;
    char *script;
    struct pipeline *pipeline;
    char *epoch_key, *evictions_key, *bookmark_key;
    struct list unanswered; /* In order. The last ones are still in `batch`. */
    struct receipt_batch batch;
    struct task send;
    int64_t next_complaint_ms;

    struct list unreplicated, replicating; /* Starts that need a WAIT, and those that it covers. */
    struct task replicate;
    bool lacks_replicas;

    struct trust_watch trust;
};

static void finish(struct pending *pending)
{
    loop_post(pending->self->loop, pending->done);
    link_remove(&pending->link);
    free(pending);
}

static void on_replicated(void *context, struct redis_reply *reply)
{
    struct redis_receipts *self = context;
    int64_t count = reply ? redis_reply_integer(reply, 0) : 0;
    bool falls_short = count < self->options.replicas;
    if (reply && falls_short && !self->lacks_replicas)
        log_warning("only %" PRId64 " of %" PRId64 " --redis-replicas confirm receipts. Guarded "
                    "runs wait; the others go on",
                    count, self->options.replicas);
    self->lacks_replicas = reply && falls_short;

    LIST_FOR_EACH(pending, &self->replicating, struct pending, link) {
        if (falls_short)
            pending->reply->answer = ANSWER_UNAVAILABLE;
        finish(pending);
    }
    loop_post(self->loop, &self->replicate);
}

/* WAIT covers all earlier writes on its connection. It cannot go to a newer connection than the
 * starts did, because this task runs before the pipeline reconnects. */
static void replicate(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, replicate);
    if (self->replicating.first || !self->unreplicated.first)
        return;
    while (self->unreplicated.first)
        list_append(&self->replicating, self->unreplicated.first);
    int64_t span_ms =
        self->options.lease_ms < REDIS_PATIENCE_MS ? self->options.lease_ms : REDIS_PATIENCE_MS;
    struct digits count = text_of_integer(self->options.replicas);
    struct digits patience = text_of_integer(span_ms / WAITS_PER_LEASE);
    pipeline_send(self->pipeline, REDIS_WORDS("WAIT", count.text, patience.text), on_replicated,
                  self);
}

/* Handles a receipt that Redis cannot use. Only its run waits: before the start as if another run
 * had the receipt, and after the start with its outcome in hand. */
static void put_off(struct pending *pending, const char *cause)
{
    struct redis_receipts *self = pending->self;
    if (clock_monotonic_ms() >= self->next_complaint_ms) {
        self->next_complaint_ms = clock_monotonic_ms() + COMPLAINT_INTERVAL_MS;
        log_warning("Redis cannot use the receipt %s. Its run waits until that key, or the ACL "
                    "of the user in --redis-url, is put right",
                    cause);
    }
    bool is_before_start = receipt_needs_trust(pending->action);
    if (pending->reply)
        pending->reply->answer = is_before_start ? ANSWER_BUSY : ANSWER_UNAVAILABLE;
    if (pending->done && !is_before_start)
        loop_post_after(self->loop, TAKE(pending->done), RETRY_DELAY_MS);
    finish(pending);
}

/* The answer's items begin at index `at`. `from` is NULL if Redis has not answered. */
static void take_answer(struct pending *pending, struct redis_reply *from, size_t at)
{
    struct redis_receipts *self = pending->self;
    const char *word = from ? redis_reply_text(from, at) : "";
    if (from && text_equal(word, "failed")) {
        put_off(pending, redis_reply_text(from, at + 2));
        return;
    }

    int known = text_choice(word, answer_names);
    struct receipt_reply *reply = pending->reply;
    if (reply) {
        buffer_done(&reply->result);
        reply->answer = known < 0 ? ANSWER_UNAVAILABLE : (enum receipt_answer)known;
    }
    if (reply && from && known >= 0) {
        reply->starts = redis_reply_integer(from, at + 1);
        if (from->count > at + 2)
            reply->result = buffer_take(&from->items[at + 2]);
    }

    if (pending->action == RECEIPT_START && known == ANSWER_YOURS && self->options.replicas > 0) {
        list_append(&self->unreplicated, &pending->link);
        loop_post(self->loop, &self->replicate);
    } else {
        finish(pending);
    }
}

static void on_reply(void *context, struct redis_reply *from)
{
    struct redis_receipts *self = context;
    size_t at = 0;
    bool was_refused = false;
    LIST_FOR_EACH(pending, &self->unanswered, struct pending, link) {
        bool is_last = pending->ends_batch;
        was_refused |= from && text_equal(redis_reply_text(from, at), "untrusted");
        if (is_last && from)
            trust_watch_note_reply(&self->trust, &pending->epoch, was_refused,
                                   redis_reply_integer(from, at + RECEIPT_BATCH_ITEMS_PER_ANSWER));
        take_answer(pending, from, at);
        if (is_last)
            break;
        at += RECEIPT_BATCH_ITEMS_PER_ANSWER;
    }
}

static void send_batch(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, send);
    struct pending *last = CONTAINER_OF(self->unanswered.last, struct pending, link);
    last->ends_batch = true;
    last->epoch = trust_watch_epoch(&self->trust);
    const struct receipt_batch_terms terms = {
        .script = slice_of(pipeline_script(self->pipeline)),
        .epoch_key = self->epoch_key,
        .evictions_key = self->evictions_key,
        .bookmark_key = self->bookmark_key,
        .epoch = last->epoch.text,
        .minds_eviction = !self->options.trust.allows_eviction,
        .lifetime_ms = self->receipts.lifetime_ms,
        .starts_seen = self->trust.starts_seen,
    };
    struct slice command[RECEIPT_BATCH_COMMAND_WORDS];
    size_t count = receipt_batch_command(&self->batch, &terms, command);
    pipeline_send(self->pipeline, command, count, on_reply, self);
    receipt_batch_done(&self->batch);
    task_cancel(task);
}

static void call(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){ .self = self, request->action, reply, done };
    if (receipt_needs_trust(request->action) && !trust_watch_allows(&self->trust)) {
        take_answer(pending, NULL, 0);
        return;
    }

    int64_t lease_ms = request->action == RECEIPT_DEFER ? request->wait_ms : self->options.lease_ms;
    AUTO_FREE char *key = receipt_key(self->options.trust.fleet, request->operation_key);
    list_append(&self->unanswered, &pending->link);
    receipt_batch_add(&self->batch, key, request, lease_ms);
    if (receipt_batch_is_full(&self->batch))
        send_batch(&self->send);
    else
        loop_post_after(self->loop, &self->send, 0); /* With all the calls of this turn. */
}

static void await(struct receipts *receipts, enum receipt_action action, struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    if (receipt_needs_trust(action) && !trust_watch_allows(&self->trust))
        trust_watch_await(&self->trust, task);
    else
        pipeline_await(self->pipeline, task);
}

static void destroy(struct receipts *receipts)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    trust_watch_done(&self->trust);
    task_cancel(&self->send);
    task_cancel(&self->replicate);
    pipeline_free(self->pipeline);
    struct list *lists[] = { &self->unanswered, &self->unreplicated, &self->replicating };
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
        while (lists[i]->first)
            free(LIST_POP(lists[i], struct pending, link));
    receipt_batch_done(&self->batch);
    free(self->epoch_key);
    free(self->evictions_key);
    free(self->bookmark_key);
    free(self->script);
    free(self);
}

static int begin(struct redis_receipts *self, struct error *err)
{
    const struct pipeline_options pipeline = {
        self->loop, self->options.trust.address, self->script,
        "Guarded runs wait until Redis is back; the others go on"
    };
    if (pipeline_open(&pipeline, &self->pipeline, err) < 0)
        return -1;
    self->trust = (struct trust_watch){ self->loop, &self->options, &self->receipts,
                                        .pipeline = self->pipeline };
    return trust_watch_start(&self->trust, err);
}

int receipts_open_redis(struct loop *loop, const struct receipts_options *options,
                        struct receipts **ret_receipts, struct error *err)
{
    struct redis_receipts *self = NEW(struct redis_receipts);
    *self = (struct redis_receipts){
        .receipts = { call, await, destroy, options->lease_ms, options->lifetime_ms, false },
        .options = *options,
        .loop = loop,
        .script = bookmark_script_with(receipt_script),
        .bookmark_key = bookmark_key(options->trust.fleet),
        .epoch_key = epoch_key(options->trust.fleet),
        .evictions_key = epoch_evictions_key(options->trust.fleet),
        .send.run = send_batch,
        .replicate.run = replicate,
    };
    if (begin(self, err) < 0) {
        destroy(&self->receipts);
        return -1;
    }
    *ret_receipts = &self->receipts;
    return 0;
}
