#include "worker/stdio/memory_limiter.h"

#include <stdlib.h>

#include "shared/base/map.h"

/* A quota, a counter or a place. Each lies in its parent, and goes when it has no children left. */
struct node {
    struct node *parent;
    char *name;
    struct map children;
    /* For a place. */
    struct task expiry;
    int64_t free_ms;
};

struct memory_limiter {
    struct limiter limiter;
    const struct engine *engine;
    struct node root;
};

static struct node *find(const struct node *parent, const char *name)
{
    return parent ? map_get(&parent->children, slice_of(name)) : NULL;
}

static void node_free(void *value)
{
    struct node *node = value;
    map_clear(&node->children, node_free);
    task_cancel(&node->expiry);
    free(node->name);
    free(node);
}

static void prune(struct node *node)
{
    while (node->parent && node->children.count == 0) {
        struct node *parent = node->parent;
        node_free(map_remove(&parent->children, slice_of(node->name)));
        node = parent;
    }
}

static void expire(struct task *task)
{
    prune(CONTAINER_OF(task, struct node, expiry));
}

static struct node *find_or_add(struct node *parent, const char *name)
{
    struct node *node = find(parent, name);
    if (!node) {
        node = NEW(struct node);
        *node = (struct node){ parent, string_copy(name), .expiry.run = expire };
        map_put(&parent->children, slice_of(name), node);
    }
    return node;
}

static void hold(struct memory_limiter *self, const char *holder, const struct counter_call *call)
{
    struct node *place =
        find_or_add(find_or_add(find_or_add(&self->root, call->scope), call->key), holder);
    if (call->hold_ms <= 0) {
        prune(place);
        return;
    }
    int64_t delay_ms = call->hold_ms + 1; /* A timer may fire up to a millisecond early. */
    place->free_ms = engine_now_ms(self->engine) + delay_ms;
    engine_post_after(self->engine, &place->expiry, delay_ms);
}

static int64_t wait_for(const struct node *counter, int64_t now_ms, int64_t longest_ms)
{
    int64_t wait_ms = longest_ms;
    MAP_FOR_EACH(place, &counter->children, struct node)
        if (place->free_ms - now_ms < wait_ms)
            wait_ms = place->free_ms - now_ms;
    return wait_ms;
}

static struct limiter_reply look(const struct memory_limiter *self,
                                 const struct limiter_request *request)
{
    struct limiter_reply reply = { .answer = LIMITER_GRANTED };
    for (size_t i = 0; i < request->count; i++) {
        const struct counter_call *call = &request->counters[i];
        const struct node *quota = find(&self->root, call->scope);
        const struct node *counter = find(quota, call->key);
        if (!counter && quota && quota->children.count >= QUOTA_KEYS_MAX)
            return (struct limiter_reply){ LIMITER_TOO_MANY_KEYS, .refusers = 1U << i };
        if (!counter || (int64_t)counter->children.count < call->limit ||
            find(counter, request->holder))
            continue;
        int64_t wait_ms = wait_for(counter, engine_now_ms(self->engine), call->poll_ms);
        reply.answer = LIMITER_FULL;
        reply.refusers |= 1U << i;
        reply.wait_ms = wait_ms > reply.wait_ms ? wait_ms : reply.wait_ms;
    }
    return reply;
}

static void call(struct limiter *limiter, const struct limiter_request *request,
                 struct limiter_reply *reply, struct task *done)
{
    struct memory_limiter *self = CONTAINER_OF(limiter, struct memory_limiter, limiter);
    if (reply) {
        *reply = look(self, request);
        engine_post(self->engine, done);
    }
    if (!reply || (request->action == LIMITER_TAKE && reply->answer == LIMITER_GRANTED))
        for (size_t i = 0; i < request->count; i++)
            hold(self, request->holder, &request->counters[i]);
}

/* Every call is answered at once. */
static void forget(struct limiter *limiter, const struct task *done)
{
    (void)limiter, (void)done;
}

static void await(struct limiter *limiter, struct task *task)
{
    engine_post(CONTAINER_OF(limiter, struct memory_limiter, limiter)->engine, task);
}

static void destroy(struct limiter *limiter)
{
    struct memory_limiter *self = CONTAINER_OF(limiter, struct memory_limiter, limiter);
    map_clear(&self->root.children, node_free);
    free(self);
}

struct limiter *limiter_new_in_memory(const struct engine *engine)
{
    struct memory_limiter *self = NEW(struct memory_limiter);
    *self = (struct memory_limiter){ { call, forget, await, destroy }, .engine = engine };
    return &self->limiter;
}
