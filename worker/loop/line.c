#include "worker/loop/line.h"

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
    line_handler *handler;
    void *context;
};

struct line {
    struct line_options options;
    struct pool *pool; /* Its own, as connecting to a silent host blocks for seconds. */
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

    struct task ask, asked; /* The Sentinels, if there are any. */
    struct chore locate;    /* Owns the next while it is under way. */
    char *master;
};

static void answer_oldest(struct line *line, struct redis_reply *reply)
{
    AUTO_FREE struct pending *pending = LIST_POP(&line->pending, struct pending, link);
    if (pending->handler)
        pending->handler(pending->context, reply);
}

static void hang_up(struct line *line, const char *cause)
{
    if (!line->is_down)
        log_warning("%s%s %s", cause, cause[strlen(cause) - 1] == '.' ? "" : ".",
                    line->options.consequence);
    line->is_down = true;
    redis_free(TAKE(line->redis));
    task_cancel(&line->flush);
    task_cancel(&line->silence);
    while (line->pending.first)
        answer_oldest(line, NULL);
    loop_post_after(line->options.loop, &line->retry, RECONNECT_DELAY_MS);
}

static void flush(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, flush);
    struct error err;
    if (redis_flush(line->redis, &err) < 0) {
        hang_up(line, err.message);
    } else if (line->watches_output != redis_has_unsent(line->redis)) {
        line->watches_output = !line->watches_output;
        loop_watch(line->options.loop, &line->socket,
                   line->watches_output ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
}

/* An error reply (full, read-only, script forgotten) is met like an outage: by starting afresh. */
static int take_reply(struct line *line, struct error *err)
{
    DONE(redis_reply_done) struct redis_reply reply = { 0 };
    int status = redis_receive(line->redis, &reply, err);
    if (status <= 0)
        return status;
    if (reply.is_error || line->pending.count == 0)
        return redis_explain(line->redis, &reply, err);

    if (line->is_down)
        log_info("Redis at %s is back", redis_label(line->redis));
    line->is_down = false;
    task_cancel(&line->silence);
    answer_oldest(line, &reply);
    return 1;
}

static void expect_reply(struct line *line)
{
    if (line->pending.count > 0 && !task_is_waiting(&line->silence))
        loop_post_after(line->options.loop, &line->silence, REDIS_PATIENCE_MS);
}

static void on_socket(struct watch *watch)
{
    struct line *line = CONTAINER_OF(watch, struct line, socket);
    if (!line->redis)
        return;

    struct error err;
    int status;
    while ((status = take_reply(line, &err)) > 0)
        continue;
    if (status < 0) {
        hang_up(line, err.message);
        return;
    }
    if (line->watches_output)
        loop_post(line->options.loop, &line->flush);
    expect_reply(line);
}

static void on_silence(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, silence);
    AUTO_FREE char *cause = string_format("Redis at %s does not answer", redis_label(line->redis));
    hang_up(line, cause);
}

static void connect_and_load(struct chore *chore)
{
    struct line *line = CONTAINER_OF(chore, struct line, connect);
    AUTO(redis_free) struct redis *redis = NULL;
    DONE(redis_reply_done) struct redis_reply sha = { 0 };
    if (redis_connect(line->options.address, &redis, &line->connect_error) < 0 ||
        redis_call(redis, REDIS_WORDS("SCRIPT", "LOAD", line->options.script), &sha,
                   &line->connect_error) < 0)
        return;
    line->fresh_sha = string_copy(redis_reply_text(&sha, 0));
    line->fresh = TAKE(redis);
}

static void retry(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, retry);
    pool_submit(line->pool, &line->connect);
}

static void on_connected(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, connected);
    if (!line->fresh) {
        hang_up(line, line->connect_error.message);
        return;
    }
    if (line->on_reconnect)
        line->on_reconnect->run(line->on_reconnect);
    free(line->script_sha);
    line->script_sha = TAKE(line->fresh_sha);
    line->redis = TAKE(line->fresh);
    line->socket.fd = redis_fd(line->redis);
    line->watches_output = false;
    loop_watch(line->options.loop, &line->socket, EPOLLIN);
    loop_post_all(line->options.loop, &line->waiters);
}

static void locate_master(struct chore *chore)
{
    struct line *line = CONTAINER_OF(chore, struct line, locate);
    struct error err;
    if (redis_locate_master(line->options.address, &line->master, &err) < 0)
        log_debug("%s", err.message);
}

static void ask_sentinels(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, ask);
    pool_submit(line->pool, &line->locate);
}

/* A master that has been replaced goes on taking writes until it is told, which takes Sentinel ten
 * seconds or more, and then drops them all. */
static void on_asked(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, asked);
    AUTO_FREE char *master = TAKE(line->master);
    if (master && line->redis && !text_equal(master, redis_label(line->redis))) {
        AUTO_FREE char *cause = string_format("Redis at %s has been replaced by the one at %s",
                                              redis_label(line->redis), master);
        hang_up(line, cause);
    }
    loop_post_after(line->options.loop, &line->ask,
                    master ? REDIS_SENTINEL_TRUST_MS : SENTINEL_OUTAGE_INTERVAL_MS);
}

int line_open(const struct line_options *options, struct line **ret_line, struct error *err)
{
    struct line *line = NEW(struct line);
    *line = (struct line){
        .options = *options,
        .socket.ready = on_socket,
        .flush.run = flush,
        .silence.run = on_silence,
        .retry.run = retry,
        .connect = { connect_and_load, &line->connected },
        .connected.run = on_connected,
        .ask.run = ask_sentinels,
        .locate = { locate_master, &line->asked },
        .asked.run = on_asked,
    };
    if (pool_new(options->loop, options->address->master ? 2 : 1, &line->pool, err) < 0) {
        line_free(line);
        return -1;
    }
    connect_and_load(&line->connect);
    if (!line->fresh) {
        *err = line->connect_error;
        if (err->code == ERR_SYSTEM)
            error_append(err, ". Runfleet needs Redis 7, and a user who may run scripts");
        line_free(line);
        return -1;
    }
    on_connected(&line->connected);
    if (options->address->master)
        loop_post_after(options->loop, &line->ask, REDIS_SENTINEL_TRUST_MS);
    *ret_line = line;
    return 0;
}

void line_free(struct line *line)
{
    if (!line)
        return;
    pool_free(line->pool);
    struct task *tasks[] = { &line->flush,     &line->silence, &line->retry,
                             &line->connected, &line->ask,     &line->asked };
    for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++)
        task_cancel(tasks[i]);
    while (line->pending.first)
        free(LIST_POP(&line->pending, struct pending, link));
    redis_free(line->redis);
    redis_free(line->fresh);
    free(line->script_sha);
    free(line->fresh_sha);
    free(line->master);
    free(line);
}

void line_send(struct line *line, const struct slice *command, size_t count, line_handler *handler,
               void *context)
{
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){ .handler = handler, .context = context };
    list_append(&line->pending, &pending->link);
    if (!line->redis) {
        answer_oldest(line, NULL);
        return;
    }
    redis_queue(line->redis, command, count);
    loop_post(line->options.loop, &line->flush);
    expect_reply(line);
}

struct slice line_script(const struct line *line)
{
    return slice_of(line->script_sha);
}

void line_await(struct line *line, struct task *task)
{
    if (line->redis)
        loop_post(line->options.loop, task);
    else
        list_append(&line->waiters, &task->link);
}

void line_reconnect(struct line *line, const char *cause)
{
    if (line->redis)
        hang_up(line, cause);
}

void line_notify(struct line *line, struct task *task)
{
    line->on_reconnect = task;
}
