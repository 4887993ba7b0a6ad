/* Verifying the whole trail, for the commands that rest on it. It blocks. */
#pragma once

#include "producer/audit/filter.h"
#include "shared/audit/verify.h"

#define EXAMINATION_SETTINGS SETTING_PUBLIC_KEY, SETTING_CHECKPOINT

/* The caller zeroes it, and may set the first group of fields. */
struct examination {
    const struct key *own_key; /* Trusted besides those of --key. */
    verifier_witness *witness;
    void *context;
    const struct period *needed; /* All time unless given. */

    struct keyring keys; /* With none, seals are taken on trust. */
    struct verifier *verifier;
    struct json *report;
    bool has_expired;
};

/* Only makes `keys` and `verifier`, for a caller that reads the trail itself. */
int examination_prepare(const struct settings *settings, struct examination *examination,
                        struct error *err);
int examination_run(const struct settings *settings, struct examination *examination,
                    struct error *err);
void examination_done(struct examination *examination);

/* Whether it has found a sealed record and no fault, with keys or without. */
bool examination_is_clean(const struct examination *examination);
/* One sentence. The caller frees it. */
char *examination_verdict(const struct examination *examination);
