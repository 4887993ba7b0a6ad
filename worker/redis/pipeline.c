#include "worker/redis/pipeline.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "worker/loop/pool.h"

#define RECONNECT_DELAY_MS 500
#define SENTINEL_OUTAGE_INTERVAL_MS 10000

struct pending {
    struct link link;
    pipeline_handler *handler;
    void *context;
};

struct pipeline {
    struct pipeline_options options;
    struct pool *pool; /* Not shared, as connecting to a silent host blocks for seconds. */
    char *script_sha;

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
    char *fresh_sha;
    struct error connect_error;
    struct task connected;
    struct task *on_reconnect;

    struct task ask, asked; /* For asking the Sentinels, if there are any. */
    struct chore locate;    /* Owns `master` while it is under way. */
    char *master;
};

static void answer_oldest(struct pipeline *pipeline, struct redis_reply *reply)
{
    AUTO_FREE struct pending *pending = LIST_POP(&pipeline->pending, struct pending, link);
    if (pending->handler)
        pending->handler(pending->context, reply);
}

static void hang_up(struct pipeline *pipeline, const char *cause)
{
    if (!pipeline->is_down)
        log_warning("%s%s %s", cause, cause[strlen(cause) - 1] == '.' ? "" : ".",
                    pipeline->options.consequence);
    pipeline->is_down = true;
    redis_free(TAKE(pipeline->redis));
    task_cancel(&pipeline->flush);
    task_cancel(&pipeline->silence);
    while (pipeline->pending.first)
        answer_oldest(pipeline, NULL);
    loop_post_after(pipeline->options.loop, &pipeline->retry, RECONNECT_DELAY_MS);
}

static void flush(struct task *task)
{
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, flush);
    struct error err;
    if (redis_flush(pipeline->redis, &err) < 0) {
        hang_up(pipeline, err.message);
    } else if (pipeline->watches_output != redis_has_unsent(pipeline->redis)) {
        pipeline->watches_output = !pipeline->watches_output;
        loop_watch(pipeline->options.loop, &pipeline->socket,
                   pipeline->watches_output ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
}

/* An error reply (full, read-only, script forgotten) is handled like an outage: by reconnecting. */
static int take_reply(struct pipeline *pipeline, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    int status = redis_receive(pipeline->redis, &reply, err);
    if (status <= 0)
        return status;
    if (reply.is_error || pipeline->pending.count == 0)
        return redis_explain(pipeline->redis, &reply, err);

    if (pipeline->is_down)
        log_info("Redis at %s is back", redis_label(pipeline->redis));
    pipeline->is_down = false;
    task_cancel(&pipeline->silence);
    answer_oldest(pipeline, &reply);
    return 1;
}

static void expect_reply(struct pipeline *pipeline)
{
    if (pipeline->pending.count > 0 && !task_is_waiting(&pipeline->silence))
        loop_post_after(pipeline->options.loop, &pipeline->silence, REDIS_PATIENCE_MS);
}

static void on_socket(struct watch *watch)
{
    struct pipeline *pipeline = CONTAINER_OF(watch, struct pipeline, socket);
    if (!pipeline->redis)
        return;

    struct error err;
    int status;
    while ((status = take_reply(pipeline, &err)) > 0)
        continue;
    if (status < 0) {
        hang_up(pipeline, err.message);
        return;
    }
    if (pipeline->watches_output)
        loop_post(pipeline->options.loop, &pipeline->flush);
    expect_reply(pipeline);
}

static void on_silence(struct task *task)
{
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, silence);
    AUTO_FREE char *cause =
        string_format("Redis at %s does not answer", redis_label(pipeline->redis));
    hang_up(pipeline, cause);
}

static void connect_and_load(struct chore *chore)
{
    struct pipeline *pipeline = CONTAINER_OF(chore, struct pipeline, connect);
    AUTO(redis_free) struct redis *redis = NULL;
    DONE(redis_reply_done) struct redis_reply sha = { 0 };
    if (redis_connect(pipeline->options.address, &redis, &pipeline->connect_error) < 0 ||
        redis_call(redis, REDIS_WORDS("SCRIPT", "LOAD", pipeline->options.script), &sha,
                   &pipeline->connect_error) < 0)
        return;
    pipeline->fresh_sha = string_copy(redis_reply_text(&sha, 0));
    pipeline->fresh = TAKE(redis);
}

static void retry(struct task *task)
{
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, retry);
    pool_submit(pipeline->pool, &pipeline->connect);
}

static void on_connected(struct task *task)
{
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, connected);
    if (!pipeline->fresh) {
        hang_up(pipeline, pipeline->connect_error.message);
        return;
    }
    if (pipeline->on_reconnect)
        pipeline->on_reconnect->run(pipeline->on_reconnect);
    free(pipeline->script_sha);
    pipeline->script_sha = TAKE(pipeline->fresh_sha);
    pipeline->redis = TAKE(pipeline->fresh);
    pipeline->socket.fd = redis_fd(pipeline->redis);
    pipeline->watches_output = false;
    loop_watch(pipeline->options.loop, &pipeline->socket, EPOLLIN);
    loop_post_all(pipeline->options.loop, &pipeline->waiters);
}

static void locate_master(struct chore *chore)
{
    struct pipeline *pipeline = CONTAINER_OF(chore, struct pipeline, locate);
    struct error err;
    if (redis_locate_master(pipeline->options.address, &pipeline->master, &err) < 0)
        log_debug("%s", err.message);
}

static void ask_sentinels(struct task *task)
{
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, ask);
    pool_submit(pipeline->pool, &pipeline->locate);
}

/* A replaced master keeps taking writes until Sentinel tells it, ten seconds or more later, and
 * then drops them all. So the pipeline leaves it as soon as a Sentinel names another. */
static void on_asked(struct task *task)
{
    struct pipeline *pipeline = CONTAINER_OF(task, struct pipeline, asked);
    AUTO_FREE char *master = TAKE(pipeline->master);
    if (master && pipeline->redis && !text_equal(master, redis_label(pipeline->redis))) {
        AUTO_FREE char *cause = string_format("Redis at %s has been replaced by the one at %s",
                                              redis_label(pipeline->redis), master);
        hang_up(pipeline, cause);
    }
    loop_post_after(pipeline->options.loop, &pipeline->ask,
                    master ? REDIS_SENTINEL_TRUST_MS : SENTINEL_OUTAGE_INTERVAL_MS);
}

int pipeline_open(const struct pipeline_options *options, struct pipeline **ret_pipeline,
                  struct error *err)
{
    struct pipeline *pipeline = NEW(struct pipeline);
    *pipeline = (struct pipeline){
        .options = *options,
        .socket.ready = on_socket,
        .flush.run = flush,
        .silence.run = on_silence,
        .retry.run = retry,
        .connect = { connect_and_load, &pipeline->connected },
        .connected.run = on_connected,
        .ask.run = ask_sentinels,
        .locate = { locate_master, &pipeline->asked },
        .asked.run = on_asked,
    };
    if (pool_new(options->loop, options->address->master ? 2 : 1, &pipeline->pool, err) < 0) {
        pipeline_free(pipeline);
        return -1;
    }
    connect_and_load(&pipeline->connect);
    if (!pipeline->fresh) {
        *err = pipeline->connect_error;
        if (err->code == ERR_SYSTEM)
            error_append(err, ". Runfleet needs Redis 7, and a user who may run scripts");
        pipeline_free(pipeline);
        return -1;
    }
    on_connected(&pipeline->connected);
    if (options->address->master)
        loop_post_after(options->loop, &pipeline->ask, REDIS_SENTINEL_TRUST_MS);
    *ret_pipeline = pipeline;
    return 0;
}

void pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    pool_free(pipeline->pool);
    struct task *tasks[] = { &pipeline->flush,     &pipeline->silence, &pipeline->retry,
                             &pipeline->connected, &pipeline->ask,     &pipeline->asked };
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        task_cancel(tasks[i]);
    while (pipeline->pending.first)
        free(LIST_POP(&pipeline->pending, struct pending, link));
    redis_free(pipeline->redis);
    redis_free(pipeline->fresh);
    free(pipeline->script_sha);
    free(pipeline->fresh_sha);
    free(pipeline->master);
    free(pipeline);
}

void pipeline_send(struct pipeline *pipeline, const struct slice *command, size_t count,
                   pipeline_handler *handler, void *context)
{
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){ .handler = handler, .context = context };
    list_append(&pipeline->pending, &pending->link);
    if (!pipeline->redis) {
        answer_oldest(pipeline, NULL);
        return;
    }
    redis_queue(pipeline->redis, command, count);
    loop_post(pipeline->options.loop, &pipeline->flush);
    expect_reply(pipeline);
}

const char *pipeline_script(const struct pipeline *pipeline)
{
    return pipeline->script_sha;
}

void pipeline_await(struct pipeline *pipeline, struct task *task)
{
    if (pipeline->redis)
        loop_post(pipeline->options.loop, task);
    else
        list_append(&pipeline->waiters, &task->link);
}

void pipeline_reconnect(struct pipeline *pipeline, const char *cause)
{
    if (pipeline->redis)
        hang_up(pipeline, cause);
}

void pipeline_notify(struct pipeline *pipeline, struct task *task)
{
    pipeline->on_reconnect = task;
}
