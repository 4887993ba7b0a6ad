/* The window holds the records that have been read and are not finished. It decides which record
 * runs next, which offset may be committed, and which partition must pause.
 *
 * Each unfinished record has a ticket. A ticket is "ready" when no earlier record of its key is in
 * the way, and "out" while a run has it. So records that share a key in a partition run one at a
 * time, in order. All others are handed out as they come, and the partitions take turns. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "worker/core/handover.h"
#include "worker/core/log_check.h"

#define WINDOW_BYTES_MAX (8 * MIB)
/* Ready tickets lack only a slot, and are called stock. All partitions together stop reading at
 * `size` of them, but each partition may have this many. */
#define STOCK_LEAST 128

enum partition_state {
    PARTITION_ACTIVE,
    PARTITION_DRAINING, /* No new run begins. What finishes is still committed. */
    PARTITION_DETACHED, /* Given up, but the tickets that are out still publish their results. */
    PARTITION_CLOSED,   /* Only the results that are on their way may still be published. */
    PARTITION_GONE,     /* Lives on only until its last ticket is back. */
};

/* What the partitions of one topic hold, in bytes. */
struct account {
    size_t bytes; /* Its tickets, and its credit: room for records to come. */
    size_t stock; /* The part of that for tickets that are ready, or will be. */
    size_t partitions;
};

/* Others may read the first group of fields. */
struct partition {
    char *topic;
    int32_t number;
    enum partition_state state;
    int64_t next_offset; /* After the last record that came; -1 if unknown. */
    bool is_full;        /* From when it reaches a limit until it is down to half. */
    bool is_stocked;     /* The same for its share of the stock. */
    size_t tickets_out, tickets_publishing;
    int64_t noteworthy_end; /* After the last record that is finished, or has had attempts. */
    struct list kept;       /* Tickets whose records an earlier owner is still running. */

    /* budget.h keeps these. */
    struct account *account;
    size_t credit, awaited_bytes;
    int64_t credited_ms;
    bool credit_is_stock;

    /* The rest of this group belongs to the adapters for Kafka and Redis. */
    struct handover handover;   /* Filled in before the first record. */
    struct json *pending_notes; /* They wait until their first offset is committed. */
    struct check check;
    int64_t stored_offset;
    int64_t recalled_offset;         /* The commit offset that Redis had, or -1. */
    int64_t noted_end, noted_offset; /* The position's end and the commit offset, as in Redis. */
    bool is_paused, is_at_end;
    bool is_heard;    /* It has delivered a record, or the news that it has none. */
    bool has_changed; /* Its log has changed, and the search has yet to say from where on. */
    int64_t taken_ms; /* When this worker became its owner. */
    bool is_held;     /* The journal names this worker as its owner. */
    bool awaits_handover, has_notes;
    bool has_stale_notes; /* Redis may still have notes from before its log changed. */
    bool has_news;        /* Its notes in Redis are out of date. */

    struct window *window;
    struct list unfinished; /* In order of offset. */
    struct list ready;
    struct map last_of_key;
    size_t bytes;
    struct link in_all, in_turn, in_changed, in_aside;
};

/* A record that is not finished. Others may read the first group of fields. */
struct ticket {
    struct kafka_record *record;
    struct partition *partition;
    int64_t arrived_us; /* On the monotonic clock. */
    struct past past;
    bool is_out, is_publishing;

    /* Caches, for notes.c and cancel.c. */
    struct fingerprint fingerprint;
    char *run_id;
    size_t swept; /* The edition of the cancellations that it was last checked against. */

    int64_t resume_offset; /* The offset to commit while it is the oldest. */
    struct link in_unfinished, in_ready;
    struct ticket *previous_of_key, *next_of_key;
    bool holds_key;
};

/* Its owner sets `size` and `budget`, and zeroes the rest. */
struct window {
    size_t size;   /* Unfinished records at which a partition is full. */
    size_t budget; /* In bytes, as budget.h shares it out. */
    struct list all;
    struct list turns;    /* Partitions that have a ticket ready. */
    struct list changed;  /* Partitions that the source has to look at again. */
    struct list queue;    /* Partitions that are set aside until their turn to fetch. */
    struct list detached; /* No longer in `all`. */
    struct map accounts;  /* By topic. */
    size_t bytes;         /* Of all accounts. */

    /* If set, it is told of each ticket that comes back to a detached partition. */
    void (*on_late_return)(const struct ticket *ticket, bool is_finished, void *context);
    void *context;
};

struct partition *window_add(struct window *window, const char *topic, int32_t number,
                             int64_t next_offset);
struct partition *window_find(const struct window *window, const char *topic, int32_t number);

/* NULL if no ticket is ready. Each goes back through ticket_finish() or ticket_give_up(). */
struct ticket *window_take(struct window *window);
/* Gives a partition whose commit offset, fullness or tickets out may have changed, or NULL. */
struct partition *window_next_changed(struct window *window);
/* Removes every partition. */
void window_done(struct window *window);

/* Takes over `record`. Drops a record that has come before, as after a rewind, or that an earlier
 * owner of the partition has finished. */
void partition_offer(struct partition *partition, struct kafka_record *record, int64_t now_us);
/* Notes that all records before `offset` have come. */
void partition_skip_to(struct partition *partition, int64_t offset);
bool partition_wants_pause(const struct partition *partition);
/* A partition in `list` wants to pause, and loses its credit. A `list` of NULL takes it out. */
void partition_set_aside(struct partition *partition, struct list *list);
/* Counts room for records that have not come yet against its topic's account. */
void partition_set_credit(struct partition *partition, size_t credit, bool is_stock);
/* Everything before this offset is finished; -1 if that is unknown. */
int64_t partition_commit_offset(const struct partition *partition);
/* These four move a partition to DRAINING, CLOSED, GONE and DETACHED. */
void partition_drain(struct partition *partition);
void partition_close(struct partition *partition);
void partition_remove(struct partition *partition);
void partition_detach(struct partition *partition);

/* What a ticket for `record` counts against the budget. */
size_t ticket_bytes(const struct kafka_record *record);
/* For a ticket in `kept`: the earlier owner has finished it, or has left it to this worker. */
void ticket_end_keeping(struct ticket *ticket, bool is_finished);
/* Hands out a waiting ticket ahead of its turn, for a record that will not run. */
void ticket_take_now(struct ticket *ticket);
/* Notes for the next owner how often its run has failed. */
void ticket_count_attempts(struct ticket *ticket, int64_t attempts);
/* Sets `is_publishing`, unless the partition is closed. */
void ticket_begin_publishing(struct ticket *ticket);
/* Lets the next record of the same key go ahead, before this one is finished. */
void ticket_release_key(struct ticket *ticket);
void ticket_finish(struct ticket *ticket);
/* Leaves the record to the partition's next owner. The partition is not active. */
void ticket_give_up(struct ticket *ticket);
