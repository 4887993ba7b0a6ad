/* Which records the window has room for, and whose turn it is to fetch.
 *
 * One budget bounds the bytes of all active tickets. A topic's allowance is half of what the other
 * topics leave, so one whose runs are stuck stops no other. Half of an allowance goes to whichever
 * partitions come first. The rest is kept for those that hold little or nothing.
 *
 * Records that lack only a slot are stock, and more of them would only wait. So a topic's stock may
 * take a quarter of its allowance.
 *
 * Records that wait for something else have three bounds of their own: on the runs that wait, on
 * the spare tickets that save a fetch, and on the entries of all ledgers.
 *
 * A partition whose record finds no room pauses, and joins a queue. In its turn it gets credit:
 * room that is set aside for its next few records. */
#pragma once

#include "worker/core/window.h"

/* For the window and librdkafka's queue together. Many slots raise it, so that all can be filled.
 */
#define BUDGET_BYTES_LEAST (64 * MIB)
#define BUDGET_BYTES_PER_SLOT (2 * MIB)

#define WAITING_RUNS_BYTES_MAX (8 * MIB)
#define SPARE_BYTES_MAX (16 * MIB)
/* A topic may have half of the entries that the other topics leave. */
#define LEDGER_ENTRIES_MAX 4000000

/* A topic's runs may wait in so many quarters of the room that the other topics leave. The more a
 * run would lose by being parked, the more it gets. */
enum waiter {
    WAITER_FOR_TIME = 1,
    WAITER_IN_LINE = 2,
    WAITER_FIRST_IN_LINE = 3,
};

/* Whether the partition may be offered `record`. If not, it joins the queue. */
bool budget_admit(struct partition *partition, const struct kafka_record *record);
/* Ends a partition's turn, and puts it last in the queue, for records of about this size. */
void budget_enqueue(struct partition *partition, const struct kafka_record *like);
/* Gives credit to the partitions in the queue for which there is room now, in their order. */
void budget_serve(struct window *window, int64_t now_ms);
/* Call it about every second. Credit that has long gone unused, as when a broker is down, then no
 * longer counts as stock. */
void budget_expire(struct partition *partition, int64_t now_ms);

/* The books. */
void budget_charge(struct ticket *ticket, enum charge charge);
void budget_replace_bytes(struct partition *partition, size_t before, size_t after);
void budget_count_entries(struct partition *partition, int64_t change);

bool budget_has_room_for_entries(const struct partition *partition);
/* Whether the ticket's run may wait as a run. A topic may always have one first of a line. */
bool budget_has_room_to_wait(const struct ticket *ticket, enum waiter waiter);
/* Whether so many more runs of the partition's topic could wait behind the first of a line. */
bool budget_has_room_for_runs(const struct partition *partition, size_t count, size_t bytes);
/* Whether a ticket that is blocked or parked may keep its record. Most of the room is kept for
 * records that were fetched again, because their turn `is_due_soon`. */
bool budget_has_spare_room(const struct ticket *ticket, bool is_due_soon);
/* How many more of those there is room for. */
size_t budget_count_look_ahead(const struct partition *partition);
