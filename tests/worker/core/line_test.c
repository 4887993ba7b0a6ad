#include "worker/core/line.h"

#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/worker/core/take.h"
#include "worker/core/refill.h"

#define WINDOW 8
#define RECORDS 100

static struct kafka_record *record_at(int64_t offset, const char *value)
{
    return kafka_record_copy(
        &(struct kafka_record){ .topic = "t", .offset = offset, .value = slice_of(value) });
}

static struct ticket *arrive(struct partition *partition)
{
    partition_offer(partition, record_at(partition->next_offset, "first"), 0);
    return window_take(partition->window);
}

static void wait_in(struct ticket *ticket, const char *name)
{
    static struct task waiter;
    if (line_join(ticket, name))
        ticket_note_wait(ticket, WAIT_THROTTLE, &waiter, true);
    else
        line_park(ticket, WAIT_THROTTLE);
}

/* Gives whether the log was as before. */
static bool move_up(struct window *window, const char *value)
{
    while (window_next_stirred(window))
        continue;
    struct list busy = { 0 };
    struct refill refill;
    struct partition *partition = refill_begin(window, &busy, &refill);
    bool is_same = true;
    for (size_t i = 0; partition && i < refill.count; i++)
        is_same &= refill_take(partition, record_at(refill.offsets[i], value), 0);
    if (partition) {
        free(refill.offsets);
        refill_end(partition);
    }
    return is_same;
}

static struct partition *fill_line(struct window *window, int32_t number)
{
    struct partition *partition = window_add(window, "t", number, 0);
    for (int i = 0; i < RECORDS; i++) {
        wait_in(arrive(partition), "line");
        ck_assert(!partition_wants_pause(partition));
    }
    return partition;
}

static void finish_front(struct window *window)
{
    LIST_FOR_EACH(ticket, &line_find(window, "line")->front, struct ticket, in_line)
        if (ticket->is_out)
            ticket_finish(ticket);
}

TEST(a_line_fills_no_window_and_moves_up_in_order)
{
    DONE(window_done) struct window window = { .size = WINDOW, .budget = MIB, .parks = true };
    struct partition *partition = fill_line(&window, 0);
    ck_assert_uint_eq(partition->ledger.waiting[WAIT_THROTTLE], RECORDS);
    ck_assert_uint_le(partition->tickets.count, 2 * WINDOW);

    for (int64_t offset = 0; offset < RECORDS; offset++) {
        struct ticket *first = line_first(line_find(&window, "line"));
        ck_assert_int_eq(first->offset, offset);
        ticket_finish(first);
        ck_assert(move_up(&window, "first"));
        for (struct ticket *ticket; (ticket = window_take(&window));)
            wait_in(ticket, "line");
    }
    ck_assert_int_eq(partition_commit_offset(partition), RECORDS);
    ck_assert_uint_eq(window.lines.count + window.entries + window.bytes, 0);
}

TEST(another_record_at_a_parked_offset_is_noticed)
{
    DONE(window_done) struct window window = { .size = WINDOW, .budget = MIB, .parks = true };
    fill_line(&window, 0);
    do {
        for (struct ticket *ticket; (ticket = window_take(&window));)
            ck_assert(slice_equal(ticket->record->value, slice_of("first")));
        finish_front(&window);
    } while (move_up(&window, "other"));
}

TEST(a_line_goes_on_when_the_partition_at_its_front_is_given_up)
{
    DONE(window_done) struct window window = { .size = WINDOW, .budget = MIB, .parks = true };
    struct partition *leaving = fill_line(&window, 0);
    struct partition *staying = fill_line(&window, 1);
    finish_front(&window);
    move_up(&window, "first");
    partition_remove(leaving);
    move_up(&window, "first");

    struct ticket *next = window_take(&window);
    ck_assert(next->partition == staying && next->offset == 0);
    ticket_finish(next);
}

TEST(sleepers_wake_at_their_time_and_only_some_at_once)
{
    DONE(window_done) struct window window = { .size = WINDOW, .budget = MIB, .parks = true };
    struct partition *partition = window_add(&window, "t", 0, 0);
    for (int i = 0; i < RECORDS; i++)
        line_sleep(arrive(partition), WAIT_RETRY, i == 0 ? 2000 : 1000);
    ck_assert_int_eq(window_wake_sleepers(&window, 999), 1000);
    ck_assert_uint_eq(partition->ledger.waiting[WAIT_RETRY], RECORDS);

    window_wake_sleepers(&window, 1000);
    ck_assert_uint_lt(partition->ledger.waiting[WAIT_SLOT], STOCK_LEAST / 2);
    while (partition->ledger.unfinished > 1) {
        move_up(&window, "first");
        ticket_finish(window_take(&window));
        window_wake_sleepers(&window, 1000);
    }
    ck_assert_int_eq(window_wake_sleepers(&window, 1999), 2000);
    ck_assert_int_eq(partition_commit_offset(partition), 0);
}
