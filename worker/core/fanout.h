/* A record whose `for_each` list is under way, as the window keeps it. element.h has the runs'
 * side.
 *
 * The record is the parent. Its entry stays unfinished and keeps its key until every element has
 * ended, but it has no run. An element that is "open" has a ticket and a ledger entry of its own,
 * at a place beyond all offsets and without a key. So the scheduler, lines and parking treat an
 * element as they treat a record. Elements open in order, a few at a time, as earlier ones are
 * taken.
 *
 * An element's ticket borrows the parent's record while it is ready or out. While all open elements
 * are parked, the parent gives up its decoded form, and is kept or shed like any parked record. */
#pragma once

#include "shared/policy/bound_record.h"
#include "worker/core/generation.h"
#include "worker/core/window.h"

/* The open elements of one record, and those among them that wait. */
#define OPEN_ELEMENTS_MAX 512
#define WAITING_ELEMENTS_MAX 256
/* In a partition that has this many open elements, only a few of each record may wait. */
#define PARTITION_ELEMENTS_MAX 4096

/* A decoded record, which the runs of its elements share. Any thread may read `record`. */
struct decoded_list {
    struct bound_record record;
    struct generation *generation; /* It has the binding. NULL until the list is shared. */
    size_t holders;
};

/* For the loop's thread. Both accept NULL. */
struct decoded_list *decoded_list_hold(struct decoded_list *list);
void decoded_list_release(struct decoded_list *list);

/* An element that an earlier owner of the partition has opened, and has not finished. */
struct left_element {
    size_t index;
    int64_t attempts;
};

struct fanout {
    /* These never change, so the thread of any run that has an element may read them. */
    char *run_id;
    char *pointer; /* Of the list. */
    size_t count;
    struct digest record_digest;
    int64_t due_ms;   /* As in struct delay. */
    int64_t delay_ms; /* As in struct request. */
    bool is_watched;  /* As in struct past. */

    struct decoded_list *decoded; /* NULL until the run of an element decodes the record again. */

    /* The rest is fanout.c's. */
    struct partition *partition;
    int64_t offset;   /* Of the parent's entry. */
    struct list open; /* The tickets of its elements, by index. */
    size_t next;      /* No element from this index on has been opened. */
    struct left_element *left;
    size_t left_count, left_opened;
    char *progress_field;
    size_t decoded_bytes;        /* What it adds to the window's count. */
    struct kafka_record *record; /* The parent's, once its partition is removed. */
    struct link in_stirred;
};

/* Takes back the parent's ticket, and takes over `terms`, which has the fields up to `decoded`. */
void fanout_begin(struct ticket *parent, struct fanout terms);
/* NULL unless the entry awaits its elements. */
struct fanout *fanout_of(const struct partition *partition, const struct ledger_entry *entry);
/* The ticket of its first open element, or NULL. */
struct ticket *fanout_first_open(const struct fanout *self);

/* Has fanouts_review() look at it. Call it when one of its tickets has changed. */
void fanout_stir(struct fanout *self);
/* Opens elements, and lends them their records. Hands out the ticket of a parent whose elements
 * have all ended, for which fanout_end() has to follow at once. Call it until it gives NULL. */
struct ticket *fanouts_review(struct window *window);
/* Frees it, and makes the parent an ordinary entry again. If Kafka no longer has the record, some
 * elements are still open. None of those is out, and they are dropped. */
void fanout_end(struct fanout *self);

/* Corrects a ledger's counts of what waits: a parent counts as its elements that are not open. */
void fanouts_count_waits(const struct partition *partition, int64_t waits[WAIT_COUNT]);

/* The value of `progress_field` for the partition's next owner, which kept.h describes; or NULL if
 * there is nothing to tell. The caller frees it. */
char *fanout_print_progress(const struct fanout *self);

/* The rest is for this folder's files that keep the window's state. */

/* Call it when an element's ticket is freed. */
void fanout_forget_element(struct ticket *element);
/* Call it when any entry is finished. */
void fanouts_note_finish(const struct partition *partition);
/* Call it before a partition's waiting tickets are dropped. The elements that are out go on. */
void fanouts_abandon(struct partition *partition);
/* Call it when the partition has no ticket left. */
void fanouts_done(struct partition *partition);
