/* Queues a live run's output and events until they are sent to Redis. No I/O happens here. */
#pragma once

#include "shared/base/list.h"
#include "worker/plan/secrets.h"

/* Past either limit, the oldest output is dropped. */
#define OUTBOX_BYTES_MAX MIB
#define OUTBOX_ENTRIES_MAX 2048
/* If the run has secrets, a longer line is dropped. */
#define OUTBOX_LINE_BYTES_MAX (128 * KIB)

/* A kind and its data, as live.lua takes them. */
struct outbox_entry {
    struct link link;
    const char *kind;
    struct buffer data;
    bool is_output;
};

/* A zeroed struct is empty. */
struct outbox {
    const struct secrets *secrets; /* With secrets, output is redacted line by line. */
    struct list waiting;
    size_t bytes, dropped_bytes;
    struct open_line {
        struct buffer text;
        bool is_overlong;
    } lines[2];
};

void outbox_add_event(struct outbox *outbox, const char *kind, const char *data);
void outbox_add_output(struct outbox *outbox, bool is_errors, struct slice bytes);
/* Queues the unfinished lines, and forgets the secrets. */
void outbox_end_output(struct outbox *outbox);

/* Moves all that waits to `batch`. */
void outbox_take(struct outbox *outbox, struct list *batch);
void outbox_done(struct outbox *outbox);
void outbox_entries_free(struct list *entries);
