/* The records of the epoch topic, and what they add up to. No I/O happens here.
 *
 * An epoch names one generation of the receipts in one Redis. Whoever mends a Redis begins a new
 * epoch, and must first be sure that no worker still starts runs on another server. So it writes a
 * notice and waits. A worker whose Redis is sound answers with an objection, which voids the
 * notice. A worker that does not hear the notice stops starting runs within EPOCH_LEASE_MS. */
#pragma once

#include "shared/crypto/digest.h"

/* A worker may start guarded runs for this long after it has found no notice on the topic. */
#define EPOCH_LEASE_MS 3000

/* Its text starts with the version of its form. "" stands for none. */
struct epoch {
    char text[40];
};

/* Zeroed, it is that of an empty topic. */
struct epoch_log {
    struct epoch current;
    bool has_bookmark;   /* The Redis of the current epoch was given one. */
    struct token notice; /* The notice in force, or "". */
    char *objector;      /* Who voided the last notice, and on which Redis; or NULL. */
    struct strings known;
};

bool epoch_equal(const struct epoch *a, const struct epoch *b);
struct epoch epoch_of(const char *text);
struct epoch epoch_new(void);

/* Takes the topic's next record. Records of an unknown kind are skipped. */
void epoch_log_add(struct epoch_log *log, struct slice bytes);
/* Whether the fleet has ever had that epoch. */
bool epoch_log_knows(const struct epoch_log *log, const struct epoch *epoch);
void epoch_log_done(struct epoch_log *log);

/* A record that makes `next` the epoch, provided that `current` is still the epoch and `notice`,
 * unless NULL, is still in force. */
struct json *epoch_record_new(const struct epoch *current, const struct epoch *next,
                              const struct token *notice, int64_t unix_ms);
/* `who` names the writer and its Redis, for people. */
struct json *epoch_notice_new(const struct token *notice, const char *who, int64_t unix_ms);
struct json *epoch_objection_new(const struct token *notice, const char *who, int64_t unix_ms);
