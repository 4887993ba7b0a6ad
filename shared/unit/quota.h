/* Quotas are the limits that hold across the fleet: `concurrency` and `throttle`. A unit states
 * them in `metadata.runfleet`, and a topic in its policy, in the same form. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/format/shape.h"

#define QUOTA_LIMIT_MAX 100000
#define QUOTA_SECONDS_MAX 86400
/* The values of `key_from` that one quota counts at the same time. */
#define QUOTA_KEYS_MAX 100000

enum quota_kind {
    QUOTA_CONCURRENCY,
    QUOTA_THROTTLE,
    QUOTA_KIND_COUNT
};
extern const char *const quota_kind_names[];

struct quota {
    enum quota_kind kind;
    int64_t limit;
    int64_t window_ms;  /* 0 for concurrency. */
    int64_t startup_ms; /* How long after its start a run may make the call that is throttled. */
};

extern const struct shape concurrency_members[], throttle_members[];

/* `owner` is a unit's extras or a policy, which has its shape and stands at `pointer`. Adds a
 * problem for each fault that the shape cannot see. Returns whether there is none. */
bool quotas_review(const struct json *owner, const char *file, const char *pointer,
                   struct problems *problems);

/* False if `owner` states no quota of that kind. */
bool quota_read(const struct json *owner, enum quota_kind kind, struct quota *ret_quota);
/* NULL unless the quota counts each value at that JSON Pointer by itself. */
const char *quota_key_from(const struct json *owner, enum quota_kind kind);
/* A hash of the value at `key_from`. A missing value counts as null, and 17, 17.0 and "17" are one
 * key. */
struct digest quota_key(const struct json *input, const char *key_from);
