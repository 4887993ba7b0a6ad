/* Reads a live run's output from Redis, and sends it input. Each call blocks for one round trip. */
#pragma once

#include "producer/client/files/blob_client.h"
#include "shared/store/live.h"

enum feed_kind {
    FEED_STDOUT,
    FEED_STDERR,
    FEED_START,
    FEED_END, /* Its data is the verdict. */
};
extern const char *const feed_kind_names[];

struct feed_entry {
    enum feed_kind kind;
    int64_t offset;  /* Of its data. */
    int64_t dropped; /* The bytes just before that which are gone. */
    struct slice data;
};

/* Zeroed, it is not open. */
struct feed {
    struct redis *redis;
    struct live_keys keys;
    char *script;
    char *last_id;
    int64_t offset; /* Output before it is passed over. May be set before the first read. */

    /* As the last read found the run. */
    bool is_known, has_started, has_ended, has_stdin, has_terminal;
    int64_t size;      /* Of its output. */
    int64_t silent_ms; /* Since its worker was last heard of. */
};

int feed_open(const struct fleet *fleet, const char *tenant, const char *run_id, struct feed *feed,
              struct error *err);
void feed_done(struct feed *feed);

/* For whoever is about to send the run's request. Drops the rejection of an earlier request with
 * that id, which watchers would take for this one's. */
int feed_expect(struct feed *feed, struct error *err);
/* The same for runs that the sender does not watch, with a round trip for each. Sending needs no
 * Redis, so this does nothing if the blob store's Redis is not there, and never fails. */
void feed_expect_all(const struct blob_client *blobs, const struct strings *run_ids);
/* Notes the state of the run. */
int feed_look(struct feed *feed, struct error *err);
/* Notes the state too, and then visits some of the entries that are new. Gives how many there were.
 */
typedef int feed_visitor(const struct feed_entry *entry, void *context, struct error *err);
int feed_read(struct feed *feed, feed_visitor *visit, void *context, struct error *err);

/* These give 1 if the run has taken it, and 0 if the run has ended or has too much input waiting.
 * feed_type() takes at most LIVE_CHUNK_BYTES. */
int feed_type(struct feed *feed, struct slice bytes, struct error *err);
int feed_close_input(struct feed *feed, struct error *err);
int feed_resize(struct feed *feed, int rows, int columns, struct error *err);
int feed_terminate(struct feed *feed, int64_t grace_ms, struct error *err);
