/* Whether a run is run again. No I/O happens here. */
#pragma once

#include "producer/client/rerun/candidates.h"

enum rerun_step {
    RERUN_IGNORE, /* The operator has not chosen the run. */
    RERUN_SEND,
    RERUN_SKIP,   /* The run needs no rerun. */
    RERUN_REFUSE, /* The operator wants a rerun, and gets none. */
};

struct rerun_decision {
    enum rerun_step step;
    const char *why; /* Static. For a skip or a refusal. */
    int64_t starts;  /* For the copy; see struct rerun. */
};

/* `receipt` is what receipt_read() gives for a guarded candidate, and otherwise NULL. */
struct rerun_decision rerun_decide(const struct candidates *candidates,
                                   const struct candidate *candidate, const struct json *receipt);
/* Gives why the candidate's record must not be sent, or NULL. The text is static. */
const char *rerun_objection(const struct kafka_record *record, bool ignores_deadline,
                            int64_t now_ms);
