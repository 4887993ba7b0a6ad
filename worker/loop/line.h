/* A pipelined connection to Redis on the loop's thread, with one script loaded. It reconnects by
 * itself, and follows the master that Sentinels name. All the commands of a turn of the loop leave
 * in one write, and so share one fsync. */
#pragma once

#include "shared/redis/connection.h"
#include "worker/loop/loop.h"

struct line;

/* All of it is borrowed. */
struct line_options {
    struct loop *loop;
    const struct redis_address *address;
    const char *script;
    const char *consequence; /* Of an outage, for the log. */
};

/* `reply` is NULL if the command may or may not have been carried out. That call may come from
 * within line_send(), so a handler only notes the reply and posts a task. */
typedef void line_handler(void *context, struct redis_reply *reply);

/* Blocks until Redis answers. */
int line_open(const struct line_options *options, struct line **ret_line, struct error *err);
/* Calls no more handlers. Waits for a connection attempt that is under way. */
void line_free(struct line *line);

/* Handlers are called in the order of their commands. `handler` may be NULL. */
void line_send(struct line *line, const struct slice *command, size_t count, line_handler *handler,
               void *context);
/* What EVALSHA takes. */
struct slice line_script(const struct line *line);
/* Posts `task` once there is a connection. */
void line_await(struct line *line, struct task *task);
/* Starts afresh, as after an outage. `cause` is for the log. */
void line_reconnect(struct line *line, const char *cause);
/* From now on `task` is run, not posted, before anything is sent on a new connection. */
void line_notify(struct line *line, struct task *task);
