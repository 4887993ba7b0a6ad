#include "worker/core/drain.h"

static void enter(struct drain *drain, enum drain_phase phase, int64_t now_ms)
{
    drain->phase = phase;
    drain->ends_ms = now_ms + (phase == DRAIN_OVER ? 0 : drain->patience_ms[phase]);
}

void drain_begin(struct drain *drain, int64_t now_ms)
{
    enter(drain, DRAIN_RUNS, now_ms);
}

void drain_extend(struct drain *drain, int64_t now_ms)
{
    enter(drain, drain->phase, now_ms);
}

void drain_hurry(struct drain *drain)
{
    drain->ends_ms = INT64_MIN;
}

bool drain_step(struct drain *drain, const struct drain_load *load, int64_t now_ms)
{
    if (drain->phase == DRAIN_NONE || drain->phase == DRAIN_OVER ||
        (load->left[drain->phase] > 0 && now_ms < drain->ends_ms))
        return false;
    enter(drain, drain->phase + 1, now_ms);
    return true;
}
