/* What a run may consume. Units, requests and policies all state limits under the same names. */
#pragma once

#include "shared/format/shape.h"

enum limit {
    LIMIT_TIMEOUT_SECONDS,
    LIMIT_MEMORY_MB,
    LIMIT_CPU_CORES,
    LIMIT_MAX_PROCESSES,
    LIMIT_DISK_MB,
    LIMIT_COUNT,
};

struct limits {
    double amount[LIMIT_COUNT]; /* 0 where none is stated. */
};

/* The members of a shape that states limits. */
extern const struct shape limits_members[];

struct limits limits_read(const struct json *object);
/* Leaves out those that are not stated. */
struct json *limits_to_json(const struct limits *limits);

/* What a run gets: the tighter of the unit's and the request's, a default where neither states
 * one, and never more than the ceiling. */
struct limits limits_resolve(const struct limits *unit, const struct limits *request,
                             const struct limits *ceilings);
