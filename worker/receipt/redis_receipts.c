/* Receipts in Redis, on one pipelined connection that carries nothing else. All the calls of a turn
 * of the loop leave in one write, and so share one fsync. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/embed.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/redis/connection.h"
#include "worker/receipt/receipts.h"

#define RECONNECT_DELAY_MS 500

EMBED_TEXT(receipt_script, "worker/receipt/receipt.lua");

static const char *const action_names[] = {
    "peek", "claim", "reclaim", "start", "renew", "complete", "release", "forsake",
};
static const char *const answer_names[] = {
    "yours", "absent", "busy", "completed", "ambiguous", "conflict", "not_yours", NULL,
};

struct pending {
    struct link link;
    struct receipt_reply *reply;
    struct task *done;
};

struct redis_receipts {
    struct receipts receipts;
    struct receipts_options options;
    struct loop *loop;
    struct pool *pool;

    struct redis *redis; /* NULL while there is no connection. */
    struct watch socket;
    struct list pending; /* In the order of their replies. */
    struct list waiters;
    struct task flush;
    struct task silence;
    bool watches_output;
    bool is_down;

    struct task retry;
    struct chore connect; /* Owns the next three while it is under way. */
    struct redis *fresh;
    char *script_sha;
    struct error connect_error;
    struct task connected;
};

static void answer(struct redis_receipts *self, struct pending *pending, struct redis_reply *from)
{
    int known = from ? text_choice(redis_reply_text(from, 0), answer_names) : -1;
    struct receipt_reply *reply = pending->reply;
    if (reply) {
        buffer_done(&reply->result);
        reply->answer = known < 0 ? ANSWER_UNAVAILABLE : (enum receipt_answer)known;
    }
    if (reply && known >= 0) {
        text_to_integer(redis_reply_text(from, 1), &reply->starts);
        if (from->count > 2)
            reply->result = buffer_take(&from->items[2]);
    }
    loop_post(self->loop, pending->done);
    free(pending);
}

static void hang_up(struct redis_receipts *self, const char *cause)
{
    if (!self->is_down)
        log_warning("%s. Guarded runs wait until Redis is back; the others go on", cause);
    self->is_down = true;
    redis_free(TAKE(self->redis));
    task_cancel(&self->flush);
    task_cancel(&self->silence);
    for (struct pending *pending; (pending = LIST_POP(&self->pending, struct pending, link));)
        answer(self, pending, NULL);
    loop_post_after(self->loop, &self->retry, RECONNECT_DELAY_MS);
}

static void flush(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, flush);
    struct error err;
    if (redis_flush(self->redis, &err) < 0) {
        hang_up(self, err.message);
    } else if (self->watches_output != redis_has_unsent(self->redis)) {
        self->watches_output = !self->watches_output;
        loop_watch(self->loop, &self->socket, self->watches_output ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
}

/* An error reply (full, read-only, script forgotten) is met like an outage: by starting afresh. */
static int take_reply(struct redis_receipts *self, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    int status = redis_receive(self->redis, &reply, err);
    if (status <= 0)
        return status;
    if (reply.is_error || self->pending.count == 0)
        return error_set(err, ERR_UNREACHABLE, "Redis at %s refuses: %s",
                         self->options.address->label, redis_reply_text(&reply, 0));

    if (self->is_down)
        log_info("Redis at %s is back", self->options.address->label);
    self->is_down = false;
    answer(self, LIST_POP(&self->pending, struct pending, link), &reply);
    task_cancel(&self->silence);
    return 1;
}

static void on_socket(struct watch *watch)
{
    struct redis_receipts *self = CONTAINER_OF(watch, struct redis_receipts, socket);
    if (!self->redis)
        return;
    struct error err;
    int status;
    while ((status = take_reply(self, &err)) > 0)
        continue;
    if (status < 0) {
        hang_up(self, err.message);
        return;
    }
    if (self->watches_output)
        loop_post(self->loop, &self->flush);
    if (self->pending.count > 0 && !task_is_waiting(&self->silence))
        loop_post_after(self->loop, &self->silence, REDIS_PATIENCE_MS);
}

static void on_silence(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, silence);
    AUTO_FREE char *cause =
        string_format("Redis at %s does not answer", self->options.address->label);
    hang_up(self, cause);
}

static void connect_and_load(struct chore *chore)
{
    struct redis_receipts *self = CONTAINER_OF(chore, struct redis_receipts, connect);
    AUTO(redis_free) struct redis *redis = NULL;
    DONE(redis_reply_done) struct redis_reply sha = { 0 };
    if (redis_connect(self->options.address, &redis, &self->connect_error) < 0 ||
        redis_call(redis,
                   REDIS_COMMAND(slice_of("SCRIPT"), slice_of("LOAD"), slice_of(receipt_script)),
                   &sha, &self->connect_error) < 0)
        return;
    free(self->script_sha);
    self->script_sha = string_copy(redis_reply_text(&sha, 0));
    self->fresh = TAKE(redis);
}

static void retry(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, retry);
    pool_submit(self->pool, &self->connect);
}

static void on_connected(struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(task, struct redis_receipts, connected);
    if (!self->fresh) {
        hang_up(self, self->connect_error.message);
        return;
    }
    self->redis = TAKE(self->fresh);
    self->socket.fd = redis_fd(self->redis);
    self->watches_output = false;
    loop_watch(self->loop, &self->socket, EPOLLIN);
    loop_post_all(self->loop, &self->waiters);
}

static void call(struct receipts *receipts, const struct receipt_request *request,
                 struct receipt_reply *reply, struct task *done)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){ .reply = reply, .done = done };
    if (!self->redis) {
        answer(self, pending, NULL);
        return;
    }

    AUTO_FREE char *key =
        string_format("%s:receipt:%s", self->options.fleet, request->operation_key);
    AUTO_FREE char *lease = string_format("%" PRId64, self->options.lease_ms);
    AUTO_FREE char *lifetime = string_format("%" PRId64, self->options.lifetime_ms);
    redis_queue(self->redis,
                REDIS_COMMAND(slice_of("EVALSHA"), slice_of(self->script_sha), slice_of("1"),
                              slice_of(key), slice_of(action_names[request->action]),
                              slice_of(request->request_hash), slice_of(request->owner),
                              slice_of(request->run_id), slice_of(lease), slice_of(lifetime),
                              request->result));
    list_append(&self->pending, &pending->link);
    loop_post(self->loop, &self->flush);
    if (!task_is_waiting(&self->silence))
        loop_post_after(self->loop, &self->silence, REDIS_PATIENCE_MS);
}

static void await(struct receipts *receipts, struct task *task)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    if (self->redis)
        loop_post(self->loop, task);
    else
        list_append(&self->waiters, &task->link);
}

static void destroy(struct receipts *receipts)
{
    struct redis_receipts *self = CONTAINER_OF(receipts, struct redis_receipts, receipts);
    struct task *tasks[] = { &self->flush, &self->silence, &self->retry, &self->connected };
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        task_cancel(tasks[i]);
    while (self->pending.first)
        free(LIST_POP(&self->pending, struct pending, link));
    redis_free(self->redis);
    redis_free(self->fresh);
    free(self->script_sha);
    free(self);
}

int receipts_open_redis(struct loop *loop, struct pool *pool,
                        const struct receipts_options *options, struct receipts **ret_receipts,
                        struct error *err)
{
    struct redis_receipts *self = NEW(struct redis_receipts);
    *self = (struct redis_receipts){
        .receipts = { call, await, destroy, options->lease_ms },
        .options = *options,
        .loop = loop,
        .pool = pool,
        .socket.ready = on_socket,
        .flush.run = flush,
        .silence.run = on_silence,
        .retry.run = retry,
        .connect = { connect_and_load, &self->connected },
        .connected.run = on_connected,
    };
    connect_and_load(&self->connect);
    if (!self->fresh) {
        *err = self->connect_error;
        if (err->code == ERR_SYSTEM)
            error_append(err, ". Receipts need Redis 7, and a user who may run scripts");
        destroy(&self->receipts);
        return -1;
    }
    on_connected(&self->connected);
    *ret_receipts = &self->receipts;
    return 0;
}
