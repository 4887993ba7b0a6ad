/* The fifth stage: turns an outcome or a refusal into a result, and decides what follows. */
#pragma once

#include "shared/base/buffer.h"
#include "shared/format/json.h"
#include "worker/core/step.h"

enum sequel {
    SEQUEL_NONE, /* The run has not concluded. */
    SEQUEL_PUBLISH,
    SEQUEL_RETRY,
    SEQUEL_HOLD, /* It never started, by an operator's fault, and gets no result; see hold.h. */
};

struct conclusion {
    bool has_begun; /* From then on a cancellation comes too late. */
    enum sequel sequel;
    int64_t finished_ms;
    int64_t retry_wait_ms;
    bool is_dead_letter;
    struct buffer result; /* Only its bytes are kept, as the tree may take forty times as much. */
    struct json *event;   /* The `finished` audit record. */
};

/* Makes the result, and leads to guard_settle(). */
run_step conclude_begin;
/* The same once more, for a run whose changes to its workspace have come too late. */
run_step conclude_without_workspace;
/* For a run that owes its receipt nothing more. Leads to what the `sequel` names. */
run_step conclude_end;
/* Cuts the result to `limit` bytes, and makes its audit record again. */
void conclude_within(struct run *run, size_t limit);
/* Call it once the sink has the `event`. Keeps only the members that the log, the meter and the
 * result's headers need, as thousands of runs may wait for Kafka. */
void conclude_shed_event(struct run *run);
void conclude_done(struct run *run);
