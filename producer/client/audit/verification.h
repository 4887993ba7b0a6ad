/* Verifies the chains and seals of the whole audit trail. It blocks. */
#pragma once

#include "producer/client/audit/trail.h"
#include "shared/audit/verify.h"

/* Every member is borrowed. */
struct verification_options {
    struct strings public_keys;  /* Paths. With none, any seal passes. */
    const char *checkpoint_path; /* May be NULL. */
    struct line_source export;   /* Without a name, the topic is verified. */
};

/* The caller sets what it needs of the first group of fields, and zeroes the rest. */
struct verification {
    struct verification_options options;
    const struct key *own_key; /* Trusted besides the public keys. */
    verifier_witness *witness; /* Is shown every record. */
    void *context;
    const struct period *needed; /* The period that `has_expired` is about. NULL is all time. */

    struct keyring keys;
    struct verifier *verifier;
    struct json *report;
    bool has_expired;
};

/* Only makes `keys` and `verifier`, for a caller that reads the trail itself. */
int verification_prepare(struct verification *verification, struct error *err);
int verification_run(const struct fleet *fleet, struct verification *verification,
                     struct error *err);
void verification_done(struct verification *verification);

/* The rest is for a verification that has run. */

/* Whether it has found a sealed record and no fault, with keys or without. */
bool verification_is_clean(const struct verification *verification);
/* Its outcome in one sentence, which the caller frees. */
char *verification_verdict(const struct verification *verification);
/* Adds the head of every chain to `text`, as a line of JSON. Fails if no chain has a good seal. */
int verification_checkpoint(const struct verification *verification, struct buffer *text,
                            struct error *err);
