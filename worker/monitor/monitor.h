/* Shows how a serving worker is doing: over HTTP, and as a pulse in Redis. It lives on the loop's
 * thread. */
#pragma once

#include "worker/kafka/group.h"
#include "worker/monitor/endpoint.h"

/* Zeroed, it is not open. It must not move. */
struct monitor {
    struct engine *engine;
    struct group *group;
    struct endpoint *endpoint;
    struct task beat;
    int64_t started_ms;
    int64_t beat_ms, beat_runs; /* At the last pulse. */
};

/* `address` may be NULL. */
int monitor_open(struct monitor *monitor, struct engine *engine, const char *address,
                 struct error *err);
/* Before the loop runs. */
void monitor_start(struct monitor *monitor, struct group *group);
/* Takes the pulse away, as the worker is about to end. */
void monitor_sign_off(struct monitor *monitor);
void monitor_done(struct monitor *monitor);
