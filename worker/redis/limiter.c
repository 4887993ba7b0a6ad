#include "worker/redis/limiter.h"

#include <stdlib.h>

#include "shared/base/clock.h"
#include "shared/base/embed.h"
#include "shared/base/text.h"
#include "shared/store/keys.h"
#include "shared/store/receipt/bookmark.h"
#include "worker/redis/pipeline.h"

#define KEYS_PER_COUNTER 4
#define WORDS_PER_COUNTER 6
#define COMMAND_WORDS (9 + COUNTERS_PER_RUN * (KEYS_PER_COUNTER + WORDS_PER_COUNTER))
/* The history in Redis expires a day after its last use, which must not look like a loss. */
#define HISTORY_MEMORY_MS MS_PER_HOUR

EMBED_TEXT(limiter_script, "worker/redis/limiter.lua");

static const char *const action_names[] = {
    [LIMITER_LOOK] = "look",
    [LIMITER_TAKE] = "take",
    [LIMITER_HOLD] = "hold",
    [LIMITER_RELEASE] = "hold",
};
static const char *const answer_names[] = { "granted", "full", "too_many_keys", "recovering",
                                            NULL };

struct pending {
    struct link link;
    struct redis_limiter *self;
    struct strings words; /* The command, from its count of keys on. */
    int64_t repeats_until_ms;
    struct limiter_reply *reply;
    struct task *done;
};

struct redis_limiter {
    struct limiter limiter;
    struct limiter_options options;
    char *script;
    struct pipeline *pipeline;
    struct list unanswered;
    struct list to_repeat; /* Releases that Redis may have missed. */
    struct task repeat;
    int64_t history, history_seen_ms; /* The history's `since` in the last reply, or 0. */
};

static void pending_free(struct pending *pending)
{
    link_remove(&pending->link);
    strings_done(&pending->words);
    free(pending);
}

static void on_reply(void *context, struct redis_reply *from)
{
    struct pending *pending = context;
    struct redis_limiter *self = pending->self;
    if (!from && clock_monotonic_ms() < pending->repeats_until_ms) {
        list_append(&self->to_repeat, &pending->link);
        pipeline_await(self->pipeline, &self->repeat);
        return;
    }

    struct limiter_reply reply = { .answer = LIMITER_UNAVAILABLE };
    int known = from ? text_choice(redis_reply_text(from, 0), answer_names) : -1;
    if (known >= 0) {
        reply.answer = (enum limiter_answer)known;
        reply.refusers = (unsigned)redis_reply_integer(from, 1);
        reply.wait_ms = redis_reply_integer(from, 2);
        self->history = redis_reply_integer(from, 3);
        self->history_seen_ms = clock_monotonic_ms();
    }
    if (pending->reply)
        *pending->reply = reply;
    loop_post(self->options.loop, pending->done);
    pending_free(pending);
}

static void send_call(struct pending *pending)
{
    struct redis_limiter *self = pending->self;
    struct slice command[COMMAND_WORDS] = { slice_of("EVALSHA"),
                                            slice_of(pipeline_script(self->pipeline)) };
    for (size_t i = 0; i < pending->words.count; i++)
        command[2 + i] = slice_of(pending->words.items[i]);
    list_append(&self->unanswered, &pending->link);
    pipeline_send(self->pipeline, command, 2 + pending->words.count, on_reply, pending);
}

static void repeat(struct task *task)
{
    struct redis_limiter *self = CONTAINER_OF(task, struct redis_limiter, repeat);
    for (size_t left = self->to_repeat.count; left > 0; left--)
        send_call(LIST_FIRST(&self->to_repeat, struct pending, link));
}

static void add_integer(struct strings *words, int64_t integer)
{
    strings_add(words, text_of_integer(integer).text);
}

static void add_keys(struct strings *words, const char *fleet,
                     const struct limiter_request *request)
{
    add_integer(words, 1 + KEYS_PER_COUNTER * (int64_t)request->count);
    strings_add_owned(words, quota_history_key(fleet));
    for (size_t i = 0; i < request->count; i++) {
        const struct counter_call *counter = &request->counters[i];
        strings_add_owned(words, quota_places_key(fleet, counter->scope, counter->key));
        strings_add_owned(words, quota_widest_key(fleet, counter->scope, counter->key));
        strings_add_owned(words, quota_senior_key(fleet, counter->scope, counter->key,
                                                  counter->limit, counter->window_ms));
        strings_add_owned(words, quota_index_key(fleet, counter->scope));
    }
}

static void add_arguments(struct strings *words, const struct redis_limiter *self,
                          const struct limiter_request *request)
{
    bool knows_history =
        self->history && clock_monotonic_ms() - self->history_seen_ms < HISTORY_MEMORY_MS;
    strings_add(words, action_names[request->action]);
    strings_add(words, request->holder);
    strings_add(words, knows_history ? text_of_integer(self->history).text : "");
    add_integer(words, request->waited_ms);
    add_integer(words, QUOTA_KEYS_MAX);
    for (size_t i = 0; i < request->count; i++) {
        const struct counter_call *counter = &request->counters[i];
        strings_add(words, counter->key);
        add_integer(words, counter->limit);
        add_integer(words, counter->window_ms);
        add_integer(words, counter->hold_ms);
        add_integer(words, counter->poll_ms);
        add_integer(words, counter->recovery_ms);
    }
}

static void call(struct limiter *limiter, const struct limiter_request *request,
                 struct limiter_reply *reply, struct task *done)
{
    struct redis_limiter *self = CONTAINER_OF(limiter, struct redis_limiter, limiter);
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){ .self = self, .reply = reply, .done = done };
    if (request->action == LIMITER_RELEASE) /* After a lease, the places come back by themselves. */
        pending->repeats_until_ms = clock_monotonic_ms() + self->options.lease_ms;
    add_keys(&pending->words, self->options.fleet, request);
    add_arguments(&pending->words, self, request);
    send_call(pending);
}

static void forget(struct limiter *limiter, const struct task *done)
{
    struct redis_limiter *self = CONTAINER_OF(limiter, struct redis_limiter, limiter);
    LIST_FOR_EACH(pending, &self->unanswered, struct pending, link) {
        if (pending->done == done) {
            pending->reply = NULL;
            pending->done = NULL;
        }
    }
}

static void await(struct limiter *limiter, struct task *task)
{
    pipeline_await(CONTAINER_OF(limiter, struct redis_limiter, limiter)->pipeline, task);
}

static void destroy(struct limiter *limiter)
{
    struct redis_limiter *self = CONTAINER_OF(limiter, struct redis_limiter, limiter);
    task_cancel(&self->repeat);
    pipeline_free(self->pipeline);
    LIST_FOR_EACH(pending, &self->unanswered, struct pending, link)
        pending_free(pending);
    LIST_FOR_EACH(pending, &self->to_repeat, struct pending, link)
        pending_free(pending);
    free(self->script);
    free(self);
}

int limiter_open_redis(const struct limiter_options *options, struct limiter **ret_limiter,
                       struct error *err)
{
    struct redis_limiter *self = NEW(struct redis_limiter);
    *self = (struct redis_limiter){
        .limiter = { call, forget, await, destroy },
        .options = *options,
        .script = bookmark_script_with(limiter_script),
        .repeat.run = repeat,
    };
    const struct pipeline_options pipeline = {
        options->loop, options->address, self->script,
        "Runs with a `concurrency` or a `throttle` wait until Redis is back"
    };
    if (pipeline_open(&pipeline, &self->pipeline, err) < 0) {
        destroy(&self->limiter);
        return -1;
    }
    *ret_limiter = &self->limiter;
    return 0;
}
