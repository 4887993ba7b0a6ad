/* Writing a hash chain of audit records. No I/O happens here. */
#pragma once

#include "shared/crypto/digest.h"
#include "shared/crypto/key.h"

#define AUDIT_SCHEMA "runfleet.audit/1"

/* Ended by NULL. */
extern const char *const audit_event_names[];

/* A chain up to its newest record. It is plain data, so a copy remembers that point. */
struct chain {
    struct token id;
    int64_t length;
    struct digest head; /* Of the newest record's bytes; "" while there is none. */
};

struct chain chain_new(void);

/* An event to fill with fields: an object that so far holds "event" and "time". */
struct json *audit_event_new(const char *name, int64_t unix_ms);

/* Both give the bytes of the chain's next record. `event` is such an object's compact text. */
struct buffer chain_add(struct chain *chain, struct slice event);
struct buffer chain_seal(struct chain *chain, const struct key *key, int64_t unix_ms);

/* Says, for the "abandons" list of a later chain, that nothing past this point counts. */
struct json *chain_describe(const struct chain *chain);
