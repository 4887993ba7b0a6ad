/* A unit's build: its name in the cache, its plan, and what came of it. No I/O happens here. */
#pragma once

#include "shared/policy/policy.h"
#include "shared/unit/unit.h"
#include "worker/plan/plan.h"

#define CACHE_KEY_PREFIX "sandbox-env:"

struct cache_key {
    char text[sizeof CACHE_KEY_PREFIX + DIGEST_DIGITS];
};

/* A build belongs to no request, so nothing that a request says has a part in it. */
struct build_spec {
    const struct unit *unit;
    const struct policy *policy;
    const char *python;
    const struct strings *variables; /* The worker's own. */
    int64_t budget_mb; /* The worker's memory, which caps that of a build that states none. */
};

/* Zeroth's formula, over an object with up to its six parts. */
struct cache_key cache_key_of(const struct json *parts);
struct cache_key build_cache_key(const struct build_spec *spec, const char *toolchain,
                                 const char *architecture);

struct limits build_limits(const struct build_spec *spec);
/* The plan's last step prints the workspace as the build leaves it, as a pack. */
void build_compile(const struct build_spec *spec, struct plan *plan);

/* Fails if any step of the build failed, and then gives the index of that step. */
int build_judge(const struct plan *plan, const struct outcome *outcome, size_t *ret_step,
                struct error *err);
