/* Decides which record runs next, which offset may be committed, and which partition must pause.
 * No I/O happens here.
 *
 * Records that share a key in a partition are handed out one at a time, in order. All others are
 * handed out as they come, and the partitions take turns. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "worker/core/handover.h"
#include "worker/core/log_check.h"

#define WINDOW_BYTES_MAX (8 * MIB)
/* Partitions that have tickets ready share one window for those, but each may have this many. */
#define STOCK_LEAST 128

enum partition_state {
    PARTITION_ACTIVE,
    PARTITION_DRAINING, /* Hands out no more. What finishes still counts. */
    PARTITION_DETACHED, /* Given up, but the tickets that are out still publish their results. */
    PARTITION_CLOSED,   /* Only the results that are on their way may still be published. */
    PARTITION_GONE,     /* Lives on only until its last ticket is back. */
};

/* What the partitions of one topic hold, in bytes. */
struct account {
    size_t bytes; /* Tickets and credit. */
    size_t stock; /* Tickets that are ready, and credit that is about to bring such. */
    size_t partitions;
};

/* Others may read the first group of fields. */
struct partition {
    char *topic;
    int32_t number;
    enum partition_state state;
    int64_t next_offset; /* After the last record that came; -1 if unknown. */
    bool is_full;        /* From when its window fills until it is half empty. */
    bool is_stocked;     /* The same for its share of ready tickets: more would only wait. */
    size_t tickets_out, tickets_publishing;
    int64_t noteworthy_end; /* After the last record that is finished, or has had attempts. */
    struct list kept;       /* Tickets whose records an earlier owner is still running. */

    /* budget.h keeps these. */
    struct account *account;
    size_t credit, awaited_bytes;
    int64_t credited_ms;
    bool credit_is_stock;

    /* The source keeps these. */
    struct handover handover; /* Filled in before the first record. */
    struct json *draft_notes; /* Until the offset that they start from is committed. */
    struct check check;
    int64_t stored_offset;
    int64_t recalled_offset;         /* The commit offset that Redis had, or -1. */
    int64_t noted_end, noted_offset; /* The position's end and the commit offset, as in Redis. */
    bool is_paused, is_heard, is_at_end;
    bool has_changed; /* Its log is known to have, and the search has yet to say where. */
    bool is_held, awaits_handover, has_notes; /* As the journal has it. */
    bool has_news;                            /* Set here, when its notes would change. */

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

    /* Others keep these, to spare themselves work. */
    struct fingerprint fingerprint;
    char *run_id;
    size_t swept;

    int64_t resume_offset; /* After the record before it. */
    struct link in_unfinished, in_ready;
    struct ticket *previous_of_key, *next_of_key;
    bool holds_key;
};

/* Zeroed but for `size` and `budget`, it is empty. */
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

/* Owns `record`. One that came before, as after a rewind, or that an earlier owner finished, is
 * dropped. */
void partition_offer(struct partition *partition, struct kafka_record *record, int64_t now_us);
/* Notes that no record lies before `offset` that has not come yet. */
void partition_skip_to(struct partition *partition, int64_t offset);
bool partition_wants_pause(const struct partition *partition);
/* It wants to pause for as long as it is in `list`, and loses its credit. NULL takes it out. */
void partition_set_aside(struct partition *partition, struct list *list);
/* Counts room for records that have not come yet against its topic's account. */
void partition_set_credit(struct partition *partition, size_t credit, bool is_stock);
/* Everything before this offset is finished; -1 if that is unknown. */
int64_t partition_commit_offset(const struct partition *partition);
void partition_drain(struct partition *partition);
void partition_close(struct partition *partition);
void partition_remove(struct partition *partition);
/* Removes it too, but lets the runs of the tickets that are out go on to their results. */
void partition_detach(struct partition *partition);

/* What a ticket for `record` counts against the budget. */
size_t ticket_bytes(const struct kafka_record *record);
/* For a ticket in `kept`: its earlier owner has finished it, or else has left it to this one. */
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
