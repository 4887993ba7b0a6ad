/* The worker's end of a resident's standard streams: waits for it to load, passes it calls one at a
 * time, and takes their answers. It keeps the time limits of both, as the backend sees only one
 * long command. For this folder alone. */
#pragma once

#include "worker/core/ports.h"
#include "worker/plan/answers.h"

enum resident_phase {
    RESIDENT_ABSENT, /* The slot runs no resident. */
    RESIDENT_LOADING,
    RESIDENT_IDLE,
    RESIDENT_CALLED,
};

/* A slot's. Zeroed, it has no resident. */
struct calls {
    enum resident_phase phase;
    /* The call in hand: an execution that joins the holder, or the slot's own. Or NULL. */
    struct execution *call;
    struct answer_reader reader;
    struct task deadline;
    int64_t called_us;
    bool is_ending; /* It takes no call any more, and the one in hand ends with the sandbox. */
    bool has_timed_out;
};

/* Call it just before the slot's execution spawns its resident as `step`. */
void calls_begin(struct slot *slot, struct step_spec *step);
/* Call it when that step has exited, or with NULL when the sandbox is lost. It corrects `exit` to
 * what the call in hand has come to. Does nothing without a resident. */
void calls_end(struct slot *slot, struct step_exit *exit);
/* Call it when the sandbox has ended. Ends a call that has joined it. */
void calls_finish(struct slot *slot);
void calls_done(struct calls *calls);

/* For an execution that joins a resident. */
void calls_join(struct loop *loop, struct execution *call);
/* Whether sandbox_stop() is done with this: an idle resident is given a moment to exit. */
bool calls_dismiss(struct slot *slot);
/* Ends a holder's resident if grants matter to it, once the call in hand is over. */
void calls_heed_grants(struct slot *slot);
