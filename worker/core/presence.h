/* Shows operators the runs that a worker has in hand, for `status` and `top`. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/format/json.h"
#include "worker/loop/task.h"

struct engine;

struct presence {
    struct task task;
    struct digest shown; /* Of the last list. */
    int64_t shown_ms;
};

/* Keeps the list fresh for as long as there are runs, and that of survey.h too. */
void presence_update_soon(struct engine *engine);
/* Gives the "holds" of a list. */
struct json *presence_describe_holds(const struct engine *engine);
