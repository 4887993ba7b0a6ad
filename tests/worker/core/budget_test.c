#include "worker/core/budget.h"

#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/worker/core/take.h"

#define BUDGET (16 * MIB)
#define LARGEST 1000000

static char content[LARGEST];

static bool deliver(struct partition *partition, size_t size)
{
    const struct kafka_record record = { partition->topic, .offset = partition->next_offset,
                                         .value = { content, size } };
    if (partition_wants_pause(partition) || !budget_admit(partition, &record))
        return false;
    partition_offer(partition, kafka_record_copy(&record), 0);
    return true;
}

static void add_topic(struct window *window, const char *topic, int32_t partitions)
{
    for (int32_t number = 0; number < partitions; number++)
        window_add(window, topic, number, 0);
}

/* Every partition has a backlog, and delivers until it pauses. */
static void fetch(struct window *window, size_t size)
{
    budget_serve(window, 0);
    LIST_FOR_EACH(partition, &window->all, struct partition, in_all) {
        while (deliver(partition, size))
            continue;
        partition_set_credit(partition, 0, false);
    }
}

/* Takes tickets, and finishes none, until no more come. */
static void hold_all(struct window *window, size_t size)
{
    for (bool has_taken = true; has_taken;) {
        fetch(window, size);
        for (has_taken = false; window_take(window);)
            has_taken = true;
    }
}

static void finish_and_end(struct window *window)
{
    LIST_FOR_EACH(partition, &window->all, struct partition, in_all)
        LIST_FOR_EACH(ticket, &partition->tickets, struct ticket, in_partition)
            if (ticket->is_out)
                ticket_finish(ticket);
    window_done(window);
    ck_assert_uint_eq(window->bytes, 0);
    ck_assert_uint_eq(window->accounts.count, 0);
}

static const size_t sizes[] = { 100, 80000, LARGEST };

TEST_ROWS(every_partition_of_a_backlog_has_its_turns_within_the_budget, sizes)
{
    struct window window = { .size = 1024, .budget = BUDGET };
    add_topic(&window, "t", 100);
    for (size_t finished = 0; finished < 3000; finished++) {
        fetch(&window, *row);
        ck_assert_uint_le(window.bytes, BUDGET / 2 + LARGEST);
        ticket_finish(window_take(&window));
    }
    LIST_FOR_EACH(partition, &window.all, struct partition, in_all)
        ck_assert_int_gt(partition_commit_offset(partition), 1);
    finish_and_end(&window);
}

TEST_ROWS(topics_whose_records_are_held_leave_room_for_another, sizes)
{
    static const char *const topics[] = { "a", "b", "c", "d", "e", "f", "g", "h" };
    struct window window = { .size = 1024, .budget = BUDGET };
    for (size_t i = 0; i < ARRAY_LENGTH(topics); i++) {
        add_topic(&window, topics[i], 50);
        hold_all(&window, *row);
        ck_assert_uint_gt(window_find(&window, topics[i], 0)->ledger.unfinished, 0);
        ck_assert_uint_le(window.bytes, BUDGET + (i + 1) * LARGEST);
    }
    finish_and_end(&window);
}

TEST(partitions_whose_records_are_held_leave_room_for_the_others_of_their_topic)
{
    struct window window = { .size = 1024, .budget = BUDGET };
    add_topic(&window, "t", 40);
    LIST_FOR_EACH(partition, &window.all, struct partition, in_all) {
        for (bool has_grown = true; has_grown; window_take(&window)) {
            budget_serve(&window, 0);
            has_grown = deliver(partition, 80000);
        }
        ck_assert_uint_gt(partition->ledger.unfinished, 0);
    }
    finish_and_end(&window);
}

TEST(credit_that_goes_unused_does_not_hold_up_the_queue)
{
    struct window window = { .size = 1024, .budget = BUDGET };
    add_topic(&window, "t", 6);
    const struct kafka_record like = { "t", .value = { content, 80000 } };
    LIST_FOR_EACH(partition, &window.all, struct partition, in_all)
        budget_enqueue(partition, &like);
    budget_serve(&window, 0);
    ck_assert_uint_gt(window.queue.count, 0);

    LIST_FOR_EACH(partition, &window.all, struct partition, in_all)
        budget_expire(partition, 1000);
    budget_serve(&window, 1000);
    ck_assert_uint_eq(window.queue.count, 0);
    finish_and_end(&window);
}
