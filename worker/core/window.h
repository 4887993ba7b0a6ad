/* The window holds the records that have been read and are not finished. It decides which record
 * runs next, which offset may be committed, and which partition must pause.
 *
 * Each unfinished record has an entry in its partition's ledger, and a ticket while its bytes are
 * in memory or on their way. A ticket is "ready" when no earlier record of its key is in the way,
 * and "out" while a run has it. So records that share a key in a partition run one at a time, in
 * order. All others are handed out as they come, and topics and their partitions take turns.
 *
 * A record that waits for more than a slot does not fill the window, so reading goes on past it.
 * It keeps its ticket only if budget.h has room to spare, and else refill.h fetches it again. */
#pragma once

#include "shared/base/list.h"
#include "shared/base/map.h"
#include "shared/record/pause.h"
#include "worker/core/ages.h"
#include "worker/core/due.h"
#include "worker/core/handover.h"
#include "worker/core/heap.h"
#include "worker/core/ledger.h"
#include "worker/core/log_check.h"
#include "worker/loop/task.h"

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

struct holding {
    size_t tickets, bytes;
};

/* What the partitions of one topic hold. */
struct account {
    char *topic;
    size_t bytes;    /* Its active tickets, and its credit: room for records to come. */
    size_t stock;    /* The part of that for tickets that are ready, or will be. */
    size_t refilled; /* Of the tickets that were fetched again for their turn, and still wait. */
    struct holding waiting; /* Its tickets with CHARGE_WAITING. */
    size_t sleeping_firsts; /* Its sleepers that are the first of a line. */
    size_t partitions, entries;
    struct list turns; /* Its partitions that have a ticket ready. */
    struct link in_turn;
    struct topic_queue *queue; /* The scheduler keeps this. */
};

/* What the memory of a ticket counts against; see budget.h. */
enum charge {
    CHARGE_NONE,
    CHARGE_ACTIVE,  /* It is ready, or its run is under way. */
    CHARGE_WAITING, /* Its run waits, without a slot. */
    CHARGE_SPARE,   /* It is blocked or parked, and could be fetched again instead. */
    CHARGE_COUNT,
};

/* Others may read the first group of fields. */
struct partition {
    char *topic;
    int32_t number;
    enum partition_state state;
    int64_t next_offset;  /* After the last record that came; -1 if unknown. */
    bool is_full;         /* From when it reaches a limit until it is down to half. */
    bool is_stocked;      /* The same for its share of the stock. */
    bool is_halted;       /* Its topic is paused, and it has read enough. */
    bool may_repeat_keys; /* A next owner may have to run a record with a key again. */
    size_t tickets_out, tickets_publishing;
    size_t tickets_batched; /* Only their bytes fill the window, as a batch may be larger. */
    int64_t noteworthy_end; /* After the last record that is finished, or has had attempts. */
    struct list kept;       /* Tickets whose records an earlier owner is still running. */
    struct ledger ledger;
    struct ages ages;
    struct copies copies; /* Of its delayed requests. */
    struct list tickets;  /* Those that have their records, in no order. */
    struct list wanted;   /* Those whose records are to be fetched again. */
    struct map fanouts;   /* By the offsets of their parents; see fanout.h. */
    size_t open_elements; /* Those of the ledger's entries that are elements. */

    /* budget.h keeps these. */
    struct account *account;
    size_t credit, awaited_bytes;
    int64_t credited_ms;
    bool credit_is_stock;
    struct holding held[CHARGE_COUNT];
    size_t shed_bytes; /* Of the last ticket that found no room. */

    /* line.h keeps these. */
    struct heap sleepers; /* Ranked by their time, and tagged with their line if they have one. */
    size_t woken;         /* Sleepers that are due, and not taken yet. */

    /* The rest of this group belongs to the adapters for Kafka and Redis. */
    struct handover handover;   /* Filled in before the first record. */
    struct json *pending_notes; /* They wait until their first offset is committed. */
    struct check check;
    int64_t notes_due_ms; /* Long notes are written less often. */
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
    struct list ready;
    struct link in_all, in_turn, in_changed, in_aside, in_wanting, in_sleepy;
};

/* A record that is not finished. Others may read the first group of fields. */
struct ticket {
    struct kafka_record *record; /* NULL while the ticket is in its partition's `wanted`. */
    struct partition *partition;
    int64_t offset;     /* That of its record; but for the copy of a delayed request, a place. */
    int64_t arrived_us; /* On the monotonic clock. */
    struct past past;
    bool is_out, is_publishing, is_batched;
    int excused_attempts; /* They ended between two halves of a batch, and use up no retries. */
    bool goes_alone;      /* It has been in a batch that failed, and joins no other; see batch.h. */

    /* fanout.h keeps these. */
    struct fanout *fanout; /* NULL unless it is an element's. Then `record` is borrowed, or NULL. */
    size_t index;
    struct link in_fanout;

    /* cancel.c keeps these. */
    char *run_id;
    size_t swept;          /* The edition of the cancellations that it was last checked against. */
    bool may_be_cancelled; /* It is fetched again only to find that out. */

    /* line.h and parking.h keep these. */
    struct line *line; /* NULL unless it is at the front of one. */
    struct link in_line;
    int64_t rank;
    struct task *waiter; /* Its run's, while that waits without a slot. */
    bool awaits_turn;    /* `waiter` is posted once it is first in its line. */

    struct fingerprint fingerprint;
    size_t bytes;
    enum charge charge;
    bool was_refilled, was_woken;
    struct link in_partition, in_ready;
};

/* Its owner sets the first group of fields, and zeroes the rest. */
struct window {
    size_t size;    /* Active tickets at which a partition is full. */
    size_t budget;  /* In bytes, as budget.h shares it out. */
    bool parks;     /* Records can be fetched again. Otherwise all tickets stay, and are active. */
    bool has_ended; /* No more records will come. */
    uint64_t seed;  /* Random. */
    uint32_t (*hash_run_id)(struct ticket *ticket); /* For a ledger's entry. May be NULL. */
    const struct pauses *pauses;                    /* May be NULL. */

    struct list all;
    struct list turns;     /* Accounts that have a ticket ready. */
    struct list wanting;   /* Partitions that may have records to fetch again. */
    struct list sleepy;    /* Partitions that have sleepers. */
    struct list changed;   /* Partitions that the source has to look at again. */
    struct list queue;     /* Partitions that are set aside until their turn to fetch. */
    struct list detached;  /* No longer in `all`. */
    struct map accounts;   /* By topic. */
    size_t bytes, entries; /* Of all accounts. */
    size_t ready_partitions;
    struct holding held[CHARGE_COUNT];

    /* line.h keeps these. */
    struct map lines; /* By name. */
    struct list stirred;
    int64_t last_rank;

    /* fanout.h keeps these. */
    struct list stirred_fanouts;
    size_t decoded_bytes; /* Of the parents that have an element ready or under way. */

    /* If set, it is told of each ticket that comes back to a detached partition. */
    void (*on_late_return)(const struct ticket *ticket, bool is_finished, void *context);
    void *context;
};

struct partition *window_add(struct window *window, const char *topic, int32_t number,
                             int64_t next_offset);
struct partition *window_find(const struct window *window, const char *topic, int32_t number);

/* Hands out the next ticket of an account in `turns`. Each goes back through ticket_finish(),
 * ticket_give_up() or line.h. */
struct ticket *account_take(struct account *account);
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
/* The notes for its next owner; NULL if the commit offset says all that there is to say. */
struct json *partition_write_notes(struct partition *partition);
/* These four move a partition to DRAINING, CLOSED, GONE and DETACHED. */
void partition_drain(struct partition *partition);
void partition_close(struct partition *partition);
void partition_remove(struct partition *partition);
void partition_detach(struct partition *partition);

/* What a ticket for `record` counts against the budget. */
size_t ticket_bytes(const struct kafka_record *record);
/* Whether its record came from the delayed topic. That record is the copy's origin. */
static inline bool ticket_is_copy(const struct ticket *ticket)
{
    return ticket->offset >= COPY_PLACES && !ticket->fanout;
}
/* Its index if it is an element's, and otherwise WHOLE_RECORD. */
static inline size_t ticket_element(const struct ticket *ticket)
{
    return ticket->fanout ? ticket->index : WHOLE_RECORD;
}
/* Its record, as a handover knows it; see handover_name_copy(). */
struct kafka_record ticket_handover_record(const struct ticket *ticket);
struct ledger_entry *ticket_entry(const struct ticket *ticket);
const struct fingerprint *ticket_fingerprint(struct ticket *ticket);
/* Ends each wait for an earlier owner that is over, by what Redis says now. */
void partition_review_kept(struct partition *partition, const struct kept *present);
/* For a ticket in `kept`: the earlier owner has finished it, or has left it to this worker. */
void ticket_end_keeping(struct ticket *ticket, bool is_finished);
/* Hands out a waiting ticket ahead of its turn, for a record that will not run. */
void ticket_take_now(struct ticket *ticket);
/* Takes back a ticket that was handed out ahead of its turn at its key. This may free it. */
void ticket_return_to_key(struct ticket *ticket);
void ticket_note_batched(struct ticket *ticket, bool is_batched);
/* Notes for the next owner how often its run has failed. */
void ticket_count_attempts(struct ticket *ticket, int64_t attempts);
/* Sets `is_publishing`, unless the partition is closed. */
void ticket_begin_publishing(struct ticket *ticket);
/* Lets the next record of the same key go ahead, before this one is finished. */
void ticket_release_key(struct ticket *ticket);
void ticket_finish(struct ticket *ticket);
/* Leaves the record to the partition's next owner. The partition is not active. */
void ticket_give_up(struct ticket *ticket);

/* The rest is for this folder's files that keep the window's state. */

void partition_note_change(struct partition *partition);
void partition_note_progress(struct partition *partition, int64_t offset);
/* Puts the partition and its account into their `turns`, or takes them out. */
void partition_review_turn(struct partition *partition);
bool partition_is_removed(const struct partition *partition);
void partition_free_if_unused(struct partition *partition);
void partition_ask_for_refill(struct partition *partition);
/* Gives the entry's ticket. If it had none, its record is fetched again. */
struct ticket *partition_want(struct partition *partition, struct ledger_entry *entry);
/* Gives a parked record its turn. NULL if it is not parked any more. */
struct ticket *partition_unpark(struct partition *partition, int64_t offset);

/* Both take over `record`, unless the ticket is an element's. */
void ticket_add(struct partition *partition, struct kafka_record *record, struct past past,
                int64_t now_us);
void ticket_refill(struct ticket *ticket, struct kafka_record *record, int64_t now_us);
/* Gives a ticket that is due and lacks its record, for the caller to make an element's. */
struct ticket *ticket_add_element(struct partition *partition, struct past past);
/* Takes back a parent's ticket, which keeps its record and its key. */
void ticket_await_elements(struct ticket *ticket);
/* For a ticket that has its record, and no use for it for now. This may free the ticket. */
void ticket_keep_or_shed(struct ticket *ticket);
/* For a ticket that `may_be_cancelled`, and is not. This may free it. */
void ticket_put_back(struct ticket *ticket);
/* Its run waits without a slot. If it `is_set_aside`, it does not fill the window meanwhile. */
void ticket_note_wait(struct ticket *ticket, enum wait wait, struct task *waiter,
                      bool is_set_aside);
void ticket_end_wait(struct ticket *ticket);
/* Takes back a ticket that is out, until partition_unpark(). This may free it. */
void ticket_park(struct ticket *ticket, enum wait wait);
/* Leaves its entry to the caller. */
void ticket_free(struct ticket *ticket);
