/* The worker's end of a resident's standard streams: waits for it to load, passes it calls one at a
 * time, and takes their answers. It keeps the time limits of both, as the backend sees only one
 * long command. For this folder alone.
 *
 * The backend measures the resident after its load and after each answer. It also does so before a
 * call that follows a pause, so that what the resident did meanwhile counts for no run. */
#pragma once

#include "worker/core/ports.h"
#include "worker/plan/answers.h"

enum resident_phase {
    RESIDENT_ABSENT, /* The slot runs no resident. */
    RESIDENT_LOADING,
    RESIDENT_LOADED, /* It waits for the measure of its load. */
    RESIDENT_IDLE,
    RESIDENT_CHOSEN, /* It has a call, which waits for the measure of the pause. */
    RESIDENT_CALLED,
    RESIDENT_ANSWERED, /* It waits for the measure of the call. */
};

/* A slot's. Zeroed, it has no resident. */
struct calls {
    enum resident_phase phase;
    /* The call in hand: an execution that joins the holder, or the slot's own. Or NULL. */
    struct execution *call;
    struct answer_reader reader;
    struct task deadline;
    int64_t called_us, answered_us, measured_us;
    int64_t measured_cpu_us, measured_oom_kills; /* The sums of all measures. */
    int64_t limits_met; /* By the call in hand, as far as it has been measured. */
    bool is_measuring;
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
/* For a MEASURED that comes while the slot's calls are measuring. */
void calls_take_measure(struct slot *slot, const struct sandbox_end *used);
void calls_done(struct calls *calls);

/* For an execution that joins a resident. */
void calls_join(struct loop *loop, struct execution *call);
/* Whether sandbox_stop() is done with this: an idle resident is given a moment to exit. */
bool calls_dismiss(struct slot *slot);
/* Ends a holder's resident if grants matter to it, once the call in hand is over. */
void calls_heed_grants(struct slot *slot);
