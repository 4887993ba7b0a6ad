/* Checking an audit trail with public keys alone, in memory that grows with the number of chains
 * and hardly with their lengths. Records come one at a time, each chain's in the order of the
 * trail. */
#pragma once

#include "shared/audit/entry.h"
#include "shared/crypto/key.h"

#define VERIFY_FINDINGS_MAX 1000
#define CHECKPOINT_SCHEMA "runfleet.checkpoint/1"

struct verifier;

/* A callback for each record that fits into its chain. `is_evidence` says whether a valid seal
 * covers the record. Seals themselves are left out. */
typedef void verifier_witness(const struct audit_entry *entry, bool is_evidence, void *context);

/* Borrows `trusted`. With NULL for it, every seal passes for good, and nothing is "verified". */
struct verifier *verifier_new(const struct keyring *trusted);
void verifier_free(struct verifier *verifier);
DEFINE_AUTO(struct verifier *, verifier_free)

/* These come before the first record. */
void verifier_set_witness(struct verifier *verifier, verifier_witness *witness, void *context);
/* A seal by a key that is not trusted then makes no evidence, but is no fault. */
void verifier_excuse_unknown_keys(struct verifier *verifier);
/* Fails with ERR_MALFORMED. */
int verifier_expect(struct verifier *verifier, const struct json *checkpoint, struct error *err);

void verifier_add(struct verifier *verifier, struct slice bytes, struct place place);

/* Ends the trail. Gives {"verified", "chains", "records", "sealed_records", "repeats", "faults",
 * "unproven", "starts_missing", "findings"}. A finding is {"severity", "finding", "chain", "seq",
 * "message"} and its place; a "fault" is evidence of change, and "unproven" marks what retention or
 * a crash also explains. A trail is verified when it has a sealed record and no fault. */
struct json *verifier_report(struct verifier *verifier);
/* After verifier_report(): each chain's first number, and its last good seal. */
struct json *verifier_checkpoint(const struct verifier *verifier, int64_t unix_ms);
