/* A pipelined connection to Redis on the loop's thread, with one script loaded. It reconnects by
 * itself, and follows the master that Sentinels name. All the commands of a turn of the loop leave
 * in one write, and so share one fsync. */
#pragma once

#include "shared/redis/connection.h"
#include "worker/loop/loop.h"

struct pipeline;

/* All of it is borrowed. */
struct pipeline_options {
    struct loop *loop;
    const struct redis_address *address;
    const char *script;
    const char *consequence; /* Of an outage, for the log. */
};

/* `reply` is NULL if the command may or may not have been carried out. That call may come from
 * within pipeline_send(), so a handler only notes the reply and posts a task. */
typedef void pipeline_handler(void *context, struct redis_reply *reply);

/* Blocks until Redis answers. */
int pipeline_open(const struct pipeline_options *options, struct pipeline **ret_pipeline,
                  struct error *err);
/* Calls no more handlers. Waits for a connection attempt that is under way. */
void pipeline_free(struct pipeline *pipeline);

/* Handlers are called in the order of their commands. `handler` may be NULL. */
void pipeline_send(struct pipeline *pipeline, const struct slice *command, size_t count,
                   pipeline_handler *handler, void *context);
/* What EVALSHA takes. */
struct slice pipeline_script(const struct pipeline *pipeline);
/* Posts `task` once there is a connection. */
void pipeline_await(struct pipeline *pipeline, struct task *task);
/* Starts afresh, as after an outage. `cause` is for the log. */
void pipeline_reconnect(struct pipeline *pipeline, const char *cause);
/* From now on `task` is run, not posted, before anything is sent on a new connection. */
void pipeline_notify(struct pipeline *pipeline, struct task *task);
