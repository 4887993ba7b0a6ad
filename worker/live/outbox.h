/* What a live run has to tell its watchers, until that is sent. No I/O happens here. */
#pragma once

#include "shared/base/list.h"
#include "worker/plan/secrets.h"

/* Past either, the oldest output is dropped. */
#define OUTBOX_BYTES_MAX MIB
#define OUTBOX_DISPATCHES_MAX 2048
/* With secrets, a longer line is dropped. */
#define OUTBOX_LINE_BYTES_MAX (128 * KIB)

/* A kind and its data, as live.lua takes them. */
struct outbox_entry {
    struct link link;
    const char *kind;
    struct buffer data;
    bool is_output;
};

/* Zeroed, it is empty. */
struct outbox {
    const struct secrets *secrets; /* If it has any, output passes by whole lines. */
    struct list waiting;
    size_t bytes, dropped_bytes;
    struct open_line {
        struct buffer text;
        bool is_overlong;
    } lines[2];
};

void outbox_add_event(struct outbox *outbox, const char *kind, const char *data);
void outbox_add_output(struct outbox *outbox, bool is_errors, struct slice bytes);
/* Lets out the unfinished lines, and forgets the secrets. */
void outbox_end_output(struct outbox *outbox);

/* Moves all that waits to `batch`. */
void outbox_take(struct outbox *outbox, struct list *batch);
void outbox_done(struct outbox *outbox);
void outbox_entries_free(struct list *entries);
