/* Keeps runs that have a network from the fleet's servers, as those come and move. It learns of an
 * address when the worker connects to it, and from a periodic survey on a thread of its own, which
 * asks Kafka and Redis for their members and looks every name up anew. Sandboxes get only
 * addresses, as a URL may hold a password. */
#pragma once

#include "shared/kafka/inspector.h"
#include "shared/redis/address.h"
#include "worker/executor/sandbox.h"
#include "worker/loop/pool.h"

#define SERVER_SURVEY_INTERVAL_MS 5000

/* The servers that a survey asks. All members are borrowed. `once` has none of them, and only looks
 * names up. */
struct server_sources {
    const struct kafka_options *kafka;
    const char *group;
    const struct redis_address *redis[3]; /* Of receipts, blobs and builds. */
};

struct server_watch;

/* Looks up the servers that the settings name, and fails with ERR_UNREACHABLE if one has no
 * address. Blocks, and starts no thread. A process has one watch at most. */
int server_watch_open(const struct settings *settings, struct server_watch **ret_watch,
                      struct error *err);
/* Blocks for the first survey, so that no run begins before it. With a NULL watch it does nothing.
 */
int server_watch_start(struct server_watch *watch, struct loop *loop, struct sandboxes *sandboxes,
                       const struct server_sources *sources, struct error *err);
/* The two halves of server_watch_start(). The first blocks, and any thread may call it. The second
 * is for the loop's thread, and takes the `sources` of all later surveys. */
int server_watch_survey(struct server_watch *watch, struct loop *loop,
                        const struct server_sources *sources, struct error *err);
void server_watch_follow(struct server_watch *watch, struct sandboxes *sandboxes,
                         const struct server_sources *sources);
/* Waits for the question or the look-up that is under way. */
void server_watch_free(struct server_watch *watch);
