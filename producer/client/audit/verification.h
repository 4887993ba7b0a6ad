/* Verifying the whole trail, for the commands that rest on it. It blocks. */
#pragma once

#include "producer/client/audit/filter.h"
#include "shared/audit/verify.h"

#define VERIFICATION_SETTINGS SETTING_PUBLIC_KEY, SETTING_CHECKPOINT

/* The caller zeroes it, and may set the first group of fields. */
struct verification {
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
int verification_prepare(const struct settings *settings, struct verification *verification,
                         struct error *err);
int verification_run(const struct settings *settings, struct verification *verification,
                     struct error *err);
void verification_done(struct verification *verification);

/* Whether it has found a sealed record and no fault, with keys or without. */
bool verification_is_clean(const struct verification *verification);
/* One sentence. The caller frees it. */
char *verification_verdict(const struct verification *verification);
