/* Whose turn it is when a slot is free. For scheduler.c alone.
 *
 * The tenant that is furthest behind its share goes first, and of its topics the one that is
 * furthest behind. Within a topic, runs that have asked for a slot go first, then runs that start
 * again, and then new records. A run that does not fit into memory is passed over until it is due,
 * as memory_budget.h describes. */
#pragma once

#include <stdbool.h>

/* No record of a topic begins while so many of its runs ask for memory; nor, once the topic has
 * one such run, while so many of the worker's do. */
#define TOPIC_MEMORY_WAITS_MAX 16
#define MEMORY_WAITS_MAX 256

struct engine;
struct run;

/* At most one of `run` and `account` is set. */
struct choice {
    struct topic_queue *queue; /* NULL unless somebody gets a slot. */
    struct run *run;           /* It is in one of the queue's lists. */
    struct account *account;   /* Its next record begins. */
};

/* Also notes who is waiting, which the shares need to know until the next call. */
struct choice choice_make(struct engine *engine);
/* Whether the run, which is asking, may have its memory now. */
bool choice_grants_memory(struct engine *engine, const struct run *run);
