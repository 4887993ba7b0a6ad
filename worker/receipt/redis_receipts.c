/* Receipts in Redis, on a line that carries nothing else. */
#include <inttypes.h>
#include <stdlib.h>

#include "shared/base/embed.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/receipt/key.h"
#include "worker/loop/line.h"
#include "worker/receipt/receipts.h"

#define RECHECK_DELAY_MS 1000
/* WAIT holds up the line, so it may take only this share of a lease, and of the line's patience. */
#define WAITS_PER_LEASE 5

EMBED_TEXT(receipt_script, "worker/receipt/receipt.lua");

static const char *const action_names[] = {
    "peek", "claim", "reclaim", "start", "renew", "complete", "defer", "release", "forsake",
};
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
};

struct redis_receipts {
    struct receipts receipts;
    struct receipts_options options;
    struct loop *loop;
    struct pool *pool;
    struct line *line;
    char *epoch_key, *evictions_key;
    struct list unanswered;

    struct list unreplicated, replicating; /* Starts that need a WAIT, and those that it covers. */
    struct task replicate;
    bool lacks_replicas;

    struct epoch epoch;
    struct list waiters; /* For trust. */
    struct error logged;
    struct task recheck, checked;
    struct chore check; /* Owns the next two while it is under way. */
    struct epoch checked_epoch;
    struct error distrust;
};

static void check_trust(struct chore *chore)
{
    struct redis_receipts *self = CONTAINER_OF(chore, struct redis_receipts, check);
    struct error err;
    self->distrust.code = ERR_NONE;
    if (trust_check(&self->options.trust, &self->checked_epoch, &err) < 0)
        self->distrust = err;
}

static void recheck(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, recheck);
    pool_submit(self->pool, &self->check);
}

static void on_checked(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, checked);
    self->epoch = self->checked_epoch;
    self->receipts.is_trusted = self->distrust.code == ERR_NONE;
    if (self->receipts.is_trusted && self->logged.code != ERR_NONE)
        log_info("Redis can be trusted again, and guarded runs go on");
    if (!self->receipts.is_trusted && (self->logged.code == ERR_NONE ||
                                       !text_equal(self->logged.message, self->distrust.message)))
        log_error("%s. Guarded runs wait; the others go on", self->distrust.message);
    self->logged = self->distrust;

    if (self->receipts.is_trusted)
        loop_post_all(self->loop, &self->waiters);
    else
        loop_post_after(self->loop, &self->recheck, RECHECK_DELAY_MS);
}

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

/* WAIT covers all earlier writes of its connection. A line that has lost the one that carried these
 * starts has no other yet, as this comes before it reconnects. */
static void replicate(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, replicate);
    if (self->replicating.first || !self->unreplicated.first)
        return;
    while (self->unreplicated.first)
        list_append(&self->replicating, self->unreplicated.first);
    int64_t span_ms =
        self->options.lease_ms < REDIS_PATIENCE_MS ? self->options.lease_ms : REDIS_PATIENCE_MS;
    AUTO_FREE char *count = string_format("%" PRId64, self->options.replicas);
    AUTO_FREE char *patience = string_format("%" PRId64, span_ms / WAITS_PER_LEASE);
    line_send(self->line, REDIS_WORDS("WAIT", count, patience), on_replicated, self);
}

static void on_reply(void *context, struct redis_reply *from)
{
    struct pending *pending = context;
    struct redis_receipts *self = pending->self;
    const char *word = from ? redis_reply_text(from, 0) : "";
    if (self->receipts.is_trusted && text_equal(word, "untrusted")) {
        self->receipts.is_trusted = false;
        loop_post(self->loop, &self->recheck);
    }

    int known = text_choice(word, answer_names);
    struct receipt_reply *reply = pending->reply;
    if (reply) {
        buffer_done(&reply->result);
        reply->answer = known < 0 ? ANSWER_UNAVAILABLE : (enum receipt_answer)known;
    }
    if (reply && from && known >= 0) {
        reply->starts = redis_reply_integer(from, 1);
        if (from->count > 2)
            reply->result = buffer_take(&from->items[2]);
    }

    if (pending->action == RECEIPT_START && known == ANSWER_YOURS && self->options.replicas > 0) {
        list_append(&self->unreplicated, &pending->link);
        loop_post(self->loop, &self->replicate);
    } else {
        finish(pending);
    }
}

/* The script parts it at the spaces. */
static char *spell_commit(const struct commit *commit)
{
    const struct workspace *head = commit->head;
    return string_format("%s %" PRId64 " %" PRId64 " %" PRId64 " %s", commit->owner, head->revision,
                         head->bytes, head->entries, head->listing.text);
}

static void call(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){ .self = self, request->action, reply, done };
    list_append(&self->unanswered, &pending->link);
    if (!self->receipts.is_trusted && receipt_needs_trust(request->action)) {
        on_reply(pending, NULL);
        return;
    }

    int64_t lease_ms = request->action == RECEIPT_DEFER ? request->wait_ms : self->options.lease_ms;
    AUTO_FREE char *key = receipt_key(self->options.trust.fleet, request->operation_key);
    AUTO_FREE char *lease = string_format("%" PRId64, lease_ms);
    AUTO_FREE char *lifetime = string_format("%" PRId64, self->options.lifetime_ms);
    const char *minds_eviction = self->options.trust.allows_eviction ? "0" : "1";
    AUTO_FREE char *commit = request->commit.key ? spell_commit(&request->commit) : NULL;
    line_send(self->line,
              REDIS_COMMAND(slice_of("EVALSHA"), line_script(self->line), slice_of("4"),
                            slice_of(key), slice_of(self->epoch_key), slice_of(self->evictions_key),
                            slice_of(commit ? request->commit.key : key),
                            slice_of(action_names[request->action]),
                            slice_of(request->request_hash), slice_of(request->owner),
                            slice_of(request->run_id), slice_of(lease), slice_of(lifetime),
                            request->payload, slice_of(self->epoch.text), slice_of(minds_eviction),
                            slice_of(commit)),
              on_reply, pending);
}

static void await(struct receipts *receipts, enum receipt_action action, struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    if (!self->receipts.is_trusted && receipt_needs_trust(action))
        list_append(&self->waiters, &task->link);
    else
        line_await(self->line, task);
}

static void destroy(struct receipts *receipts)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    task_cancel(&self->replicate);
    task_cancel(&self->recheck);
    task_cancel(&self->checked);
    line_free(self->line);
    struct list *lists[] = { &self->unanswered, &self->unreplicated, &self->replicating };
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
        while (lists[i]->first)
            free(LIST_POP(lists[i], struct pending, link));
    free(self->epoch_key);
    free(self->evictions_key);
    free(self);
}

/* A Redis that is not to be trusted is no reason not to serve the runs that need none. */
static int begin(struct redis_receipts *self, struct error *err)
{
    const struct line_options line = {
        self->loop,
        self->pool,
        self->options.trust.address,
        receipt_script,
        "Guarded runs wait until Redis is back; the others go on",
    };
    if (line_open(&line, &self->line, err) < 0)
        return -1;
    check_trust(&self->check);
    *err = self->distrust;
    if (err->code != ERR_NONE && err->code != ERR_MALFORMED)
        return -1;
    on_checked(&self->checked);
    trust_review_durability(line.address);
    return 0;
}

int receipts_open_redis(struct loop *loop, struct pool *pool,
                        const struct receipts_options *options, struct receipts **ret_receipts,
                        struct error *err)
{
    struct redis_receipts *self = NEW(struct redis_receipts);
    *self = (struct redis_receipts){
        .receipts = { call, await, destroy, options->lease_ms, options->lifetime_ms, false },
        .options = *options,
        .loop = loop,
        .pool = pool,
        .epoch_key = epoch_key(options->trust.fleet),
        .evictions_key = epoch_evictions_key(options->trust.fleet),
        .replicate.run = replicate,
        .recheck.run = recheck,
        .checked.run = on_checked,
        .check = { check_trust, &self->checked },
    };
    if (begin(self, err) < 0) {
        destroy(&self->receipts);
        return -1;
    }
    *ret_receipts = &self->receipts;
    return 0;
}
