/* When a step may start warm, and when a slot has a warm parent. Nothing here does I/O. */
#pragma once

#include "shared/base/clock.h"
#include "shared/record/request.h"
#include "worker/sandbox/protocol.h"

/* A parent's children share its hash seed and its address layout, so it serves one tenant, and only
 * so often. */
#define WARM_FORKS_MAX 1000
#define WARM_PARENTS_PER_SLOT 4
/* A parent makes room for another tenant's once its slot has run so many scripts without it. To
 * start one costs several cold starts, so tenants that take turns must not push each other out. */
#define WARM_PASSED_BY_MAX 64
/* A parent that is unused for so long is stopped, which frees its seat for another slot. */
#define WARM_UNUSED_MS_MAX (600 * MS_PER_SECOND)
#define WARM_RETRY_MS (60 * MS_PER_SECOND)

/* Whether a fork of `python -Iu` would behave as the step's own command. `prefixes` are the folders
 * outside /usr that the interpreter reads. */
bool warm_suits(const char *python, const struct strings *prefixes,
                const struct sandbox_spec *sandbox, const struct step_spec *step);

enum warm_phase {
    WARM_ABSENT,
    WARM_STARTING,
    WARM_READY,
    WARM_BROKEN,
};

struct warm_state {
    enum warm_phase phase;
    char tenant[REQUEST_ID_BYTES_MAX + 1];
    int64_t forks;
    int64_t used_ms;     /* When the parent was last forked, or else started. */
    int64_t used_script; /* The slot's count of `scripts` at that time. */
};

/* Zeroed, a slot has no parent and wants none. */
struct warm_slot {
    struct warm_state parents[WARM_PARENTS_PER_SLOT];
    char tenant[REQUEST_ID_BYTES_MAX + 1]; /* Of the present run, or else the last. */
    bool is_wanted;                        /* That run had a step that can start warm. */
    int64_t scripts;                       /* How many steps could have started warm. */
    int64_t retry_ms;                      /* No parent starts before this. */
};

size_t warm_count(const struct warm_slot *slot);
/* The index of the parent that serves the slot's present tenant, or -1. */
int warm_find(const struct warm_slot *slot);
bool warm_should_stop(const struct warm_state *state, int64_t now_ms);
/* The index at which to start a parent for the slot's present tenant now, or -1. The caller first
 * stops any parent that is there. */
int warm_place_to_start(const struct warm_slot *slot, int64_t now_ms);
