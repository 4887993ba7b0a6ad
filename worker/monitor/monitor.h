/* Shows how a serving worker is doing: over HTTP, and as a pulse, which is a status record that it
 * keeps refreshing in Redis. For the loop's thread only. */
#pragma once

#include "worker/kafka/group.h"
#include "worker/monitor/endpoint.h"

/* A zeroed struct is not open. It must not move. */
struct monitor {
    struct engine *engine;
    struct group *group;
    struct endpoint *endpoint;
    struct task beat;
    int64_t started_ms;
    int64_t beat_ms, beat_runs; /* At the last pulse. */
};

/* `address` is that of the HTTP server, or NULL for none. */
int monitor_open(struct monitor *monitor, struct engine *engine, const char *address,
                 struct error *err);
/* Call it before the loop runs. */
void monitor_start(struct monitor *monitor, struct group *group);
/* Removes the pulse, as the worker is about to end. */
void monitor_sign_off(struct monitor *monitor);
void monitor_done(struct monitor *monitor);
