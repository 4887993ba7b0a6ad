/* Checking an audit trail with public keys alone. Records come one at a time, each chain's in its
 * order. It keeps 24 bytes for each, to know a repeat from a fork. No I/O happens here. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/format/json.h"

#define VERIFY_FINDINGS_MAX 1000

struct verifier;

/* Borrows `trusted`. */
struct verifier *verifier_new(const struct keyring *trusted);
void verifier_free(struct verifier *verifier);
DEFINE_AUTO(struct verifier *, verifier_free)

/* `place` says where the record lies, such as "partition 0, offset 7". */
void verifier_add(struct verifier *verifier, struct slice bytes, const char *place);

/* Gives {"verified", "chains", "records", "sealed_records", "repeats", "faults", "findings"}. A
 * finding is {"severity", "finding", "chain", "seq", "place", "message"}; a "fault" is evidence of
 * change, and "unproven" marks what retention or a crash also explains. A trail is verified when it
 * has a sealed record and no fault. */
struct json *verifier_report(struct verifier *verifier);
