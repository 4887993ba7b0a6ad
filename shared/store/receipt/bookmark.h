/* The bookmark: how much of the audit trail the receipts in Redis reflect, and on which server. It
 * lies in Redis, so it goes back in time with the receipts, and then tells where a mend must start
 * to read. bookmark.lua describes its fields. Everything here blocks. */
#pragma once

#include "shared/crypto/key.h"
#include "shared/store/receipt/epoch.h"

/* A script whose `body` may call what continuity.lua defines. The caller frees it. */
char *bookmark_script_with(const char *body);

/* What the calling worker knows. */
struct bookmark_terms {
    struct epoch epoch;  /* Of the Redis that it uses. */
    int64_t starts_seen; /* In that epoch. */
    int64_t interval_ms; /* Between moves. */
};

struct bookmark_state {
    bool is_continuous;   /* Redis has lost nothing since the bookmark was set. */
    bool is_due;          /* It is time to move the bookmark. */
    bool was_mended;      /* By workers, since an operator last did. */
    int64_t starts;       /* Guarded starts that Redis has counted. */
    struct error trouble; /* Why the last mend failed; its code is ERR_NONE if none has. */
};

int bookmark_look(const struct epoch_homes *homes, const struct bookmark_terms *terms,
                  struct bookmark_state *ret_state, struct error *err);
/* Stores the public half of `key`, so that a mend can verify its seals. A server that hides its
 * identity may have been replaced, so a new connection to it calls for a mend. */
int bookmark_greet(const struct epoch_homes *homes, const struct key *key, bool is_new_connection,
                   struct error *err);
int bookmark_read_keys(const struct epoch_homes *homes, struct keyring *keys, struct error *err);
/* Gives NULL if the bookmark has no offsets. */
int bookmark_read_offsets(const struct epoch_homes *homes, struct json **ret_offsets,
                          struct error *err);
/* Stops guarded runs on this Redis until it is mended. */
int bookmark_doubt(const struct epoch_homes *homes, struct error *err);

/* `ends` are those of the audit topic, noted before the call. */
/* Sets the first bookmark. Redis gets `*epoch` unless it has one, and `*epoch` becomes Redis's. */
int bookmark_begin(const struct epoch_homes *homes, const struct json *ends, struct epoch *epoch,
                   struct error *err);
int bookmark_move(const struct epoch_homes *homes, const struct bookmark_terms *terms,
                  const struct json *ends, struct error *err);

/* The lease to mend. From the moment that it is taken, no guarded run starts on this Redis. */
struct mend_lease {
    struct token mender;
    bool is_operator;     /* Takes the lease from any holder. */
    struct json *offsets; /* Filled in: the bookmark's, or NULL if any receipt may be lost. */
};

/* Returns 1, or 0 if another has the lease or Redis no longer has the epoch `seen`. */
int bookmark_lock(const struct epoch_homes *homes, const struct epoch *seen,
                  struct mend_lease *lease, struct error *err);
/* These two fail if the lease is lost. */
int bookmark_renew(const struct epoch_homes *homes, const struct mend_lease *lease,
                   struct error *err);
int bookmark_finish(const struct epoch_homes *homes, const struct mend_lease *lease,
                    const struct epoch *next, const struct json *ends, struct error *err);
/* Gives the lease up. With a `trouble`, the next mend waits: the longer, the more have failed. */
void bookmark_unlock(const struct epoch_homes *homes, const struct mend_lease *lease,
                     const char *trouble);
