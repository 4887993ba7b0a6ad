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
    const char *consequence; /* What an outage means, for the log. */
};

/* `reply` is NULL if it is unknown whether the command was carried out. That may happen inside
 * pipeline_send(), so a handler should only note the reply and post a task. */
typedef void pipeline_handler(void *context, struct redis_reply *reply);

/* Blocks until Redis answers. */
int pipeline_open(const struct pipeline_options *options, struct pipeline **ret_pipeline,
                  struct error *err);
/* Calls no more handlers. Waits for a connection attempt that is under way. */
void pipeline_free(struct pipeline *pipeline);

/* Handlers are called in the order of their commands. `handler` may be NULL. */
void pipeline_send(struct pipeline *pipeline, const struct slice *command, size_t count,
                   pipeline_handler *handler, void *context);
/* The script's digest, for EVALSHA. */
const char *pipeline_script(const struct pipeline *pipeline);
/* Posts `task` once there is a connection. */
void pipeline_await(struct pipeline *pipeline, struct task *task);
/* Drops the connection and makes a new one, as after an outage. `cause` is for the log. */
void pipeline_reconnect(struct pipeline *pipeline, const char *cause);
/* After each reconnection, runs `task` directly, before anything is sent. */
void pipeline_notify(struct pipeline *pipeline, struct task *task);
