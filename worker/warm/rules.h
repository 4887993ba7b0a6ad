/* When a step may start warm, and when a slot has a warm parent. Nothing here does I/O. */
#pragma once

#include "shared/base/clock.h"
#include "worker/sandbox/protocol.h"

/* A parent's children share its hash seed and its address layout. */
#define WARM_FORKS_MAX 1000
/* Then its seat is of more use to another slot. */
#define WARM_UNUSED_MS_MAX (600 * MS_PER_SECOND)
#define WARM_RETRY_MS (60 * MS_PER_SECOND)

/* Whether a fork of `python -I` would behave as the step's own command. `prefixes` are the folders
 * outside /usr that the interpreter reads. */
bool warm_suits(const char *python, const struct strings *prefixes,
                const struct sandbox_spec *sandbox, const struct step_spec *step);

enum warm_phase {
    WARM_ABSENT,
    WARM_STARTING,
    WARM_READY,
    WARM_BROKEN,
};

/* Zeroed, a slot has no parent and wants none. */
struct warm_state {
    enum warm_phase phase;
    bool is_wanted; /* The last run had a step that suits. */
    int64_t forks;
    int64_t used_ms;  /* When the parent was last forked, or else started. */
    int64_t retry_ms; /* None starts before this. */
};

bool warm_should_stop(const struct warm_state *state, int64_t now_ms);
bool warm_should_start(const struct warm_state *state, int64_t now_ms);
