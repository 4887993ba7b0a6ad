#include "worker/core/window.h"

#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/worker/core/take.h"

#define AUTO_WINDOW DONE(window_done)
#define WINDOW 6
#define LANES 3
#define MOVES 600

static void offer(struct partition *partition, int64_t offset, const char *key)
{
    struct kafka_record record = { .topic = "t", .offset = offset, .key = slice_of(key) };
    partition_offer(partition, kafka_record_copy(&record), 0);
}

static struct ticket *take(struct window *window, int64_t offset)
{
    struct ticket *ticket = window_take(window);
    ck_assert_ptr_nonnull(ticket);
    ck_assert_int_eq(ticket->record->offset, offset);
    return ticket;
}

TEST(a_record_waits_only_for_its_own_key)
{
    AUTO_WINDOW struct window window = { .size = WINDOW };
    struct partition *partition = window_add(&window, "t", 0, 0);
    offer(partition, 0, "a");
    offer(partition, 1, "a");
    offer(partition, 2, "b");
    struct ticket *first = take(&window, 0);
    ticket_finish(take(&window, 2));
    ck_assert_ptr_null(window_take(&window));

    ticket_release_key(first);
    ticket_finish(take(&window, 1));
    ck_assert_int_eq(partition_commit_offset(partition), 0);
    ticket_finish(first);
    ck_assert_int_eq(partition_commit_offset(partition), 3);
}

TEST_LOOP(a_ticket_that_is_taken_early_leaves_the_others_of_its_key_in_order, 3, NULL)
{
    AUTO_WINDOW struct window window = { .size = WINDOW };
    struct partition *partition = window_add(&window, "t", 0, 0);
    for (int64_t offset = 0; offset < 3; offset++)
        offer(partition, offset, "a");
    LIST_FOR_EACH(ticket, &partition->tickets, struct ticket, in_partition) {
        if (ticket->record->offset == _i) {
            ticket_take_now(ticket);
            ticket_finish(ticket);
        }
    }
    offer(partition, 3, "a");
    for (int64_t offset = 0; offset < 4; offset++) {
        struct ticket *ticket = offset == _i ? NULL : take(&window, offset);
        if (ticket) {
            ck_assert_ptr_null(window_take(&window));
            ticket_finish(ticket);
        }
    }
    ck_assert_int_eq(partition_commit_offset(partition), 4);
}

TEST(a_ticket_that_is_taken_early_holds_back_the_later_ones_until_it_ends)
{
    AUTO_WINDOW struct window window = { .size = WINDOW };
    struct partition *partition = window_add(&window, "t", 0, 0);
    for (int64_t offset = 0; offset < 3; offset++)
        offer(partition, offset, "a");
    struct ticket *early = ledger_find(&partition->ledger, 1)->ticket;
    ticket_take_now(early);
    ticket_finish(take(&window, 0));
    ck_assert_ptr_null(window_take(&window));
    ticket_finish(early);
    ticket_finish(take(&window, 2));
}

TEST(partitions_take_turns)
{
    AUTO_WINDOW struct window window = { .size = WINDOW };
    struct partition *busy = window_add(&window, "t", 0, 0);
    struct partition *quiet = window_add(&window, "u", 0, 0);
    ck_assert_ptr_eq(window_find(&window, "u", 0), quiet);
    offer(busy, 0, NULL);
    offer(busy, 1, NULL);
    offer(quiet, 50, NULL);
    ticket_finish(take(&window, 0));
    ticket_finish(take(&window, 50));
    ticket_finish(take(&window, 1));
}

TEST(partitions_with_a_backlog_share_one_window_of_ready_tickets)
{
    AUTO_WINDOW struct window window = { .size = 4 * STOCK_LEAST };
    static const size_t shares[] = { 512, 256, 171, STOCK_LEAST, STOCK_LEAST };
    struct partition *last = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(shares); i++) {
        last = window_add(&window, "t", (int32_t)i, 0);
        while (!partition_wants_pause(last))
            offer(last, last->next_offset, NULL);
        ck_assert_uint_eq(last->ready.count, shares[i]);
    }

    /* Tickets that are out may wait for long, and must not hold back the records behind them. */
    AUTO_FREE struct ticket **out = memory_zeroed(window.size, sizeof(struct ticket *));
    size_t count = 0;
    while (partition_wants_pause(last))
        out[count++] = window_take(&window);
    ck_assert_uint_eq(last->ready.count, STOCK_LEAST / 2 - 1);
    while (count > 0)
        ticket_finish(out[--count]);
}

TEST(records_that_wait_for_their_key_are_no_stock)
{
    AUTO_WINDOW struct window window = { .size = 4 * STOCK_LEAST };
    for (int32_t number = 0; number < 5; number++) {
        struct partition *partition = window_add(&window, "t", number, 0);
        while (!partition_wants_pause(partition))
            offer(partition, partition->next_offset, "a");
        ck_assert_uint_eq(partition->ledger.unfinished, window.size);
    }
}

TEST(large_records_fill_a_window_by_their_bytes)
{
    AUTO_WINDOW struct window window = { .size = WINDOW };
    struct partition *partition = window_add(&window, "t", 0, 0);
    AUTO_FREE char *value = memory_zeroed(WINDOW_BYTES_MAX / 2, 1);
    struct kafka_record record = { .topic = "t", .value = { value, WINDOW_BYTES_MAX / 2 } };
    for (; record.offset < 2; record.offset++) {
        ck_assert(!partition->is_full);
        partition_offer(partition, kafka_record_copy(&record), 0);
    }
    for (int64_t offset = 0; offset < 2; offset++) {
        ck_assert(partition->is_full);
        ticket_finish(take(&window, offset));
    }
    ck_assert(!partition->is_full);
}

/* The model keeps every record ever offered, and answers each question by reading them all. */
enum fate {
    WAITING,
    OUT,
    GIVEN_UP,
    FINISHED
};

struct entry {
    struct lane *lane; /* NULL once its partition is removed. */
    int64_t offset;
    const char *key;
    struct ticket *ticket;
    enum fate fate;
    bool released;
};

struct lane {
    struct partition *partition;
    int64_t start, next, committed;
    bool draining, full, changed;
};

struct model {
    struct window window;
    struct lane lanes[LANES];
    struct entry entries[MOVES];
    size_t count;
    uint64_t seed;
};

static bool may_run(const struct model *model, const struct entry *entry)
{
    if (!entry->lane || entry->lane->draining || entry->fate != WAITING)
        return false;
    for (const struct entry *older = model->entries; older < entry; older++)
        if (entry->key && *entry->key && older->lane == entry->lane && older->key == entry->key &&
            !older->released)
            return false;
    return true;
}

static void move_assign(struct model *model, int32_t number)
{
    struct lane *lane = &model->lanes[number];
    if (lane->partition)
        partition_remove(lane->partition);
    ck_assert_ptr_null(window_find(&model->window, "t", number));
    for (size_t i = 0; i < model->count; i++)
        if (model->entries[i].lane == lane)
            model->entries[i].lane = NULL;
    int64_t start = (int64_t)test_random(&model->seed, 3) - 1;
    *lane = (struct lane){ .partition = window_add(&model->window, "t", number, start),
                           .start = start,
                           .next = start,
                           .committed = start };
}

/* The offset is one that came before, the next, or one past a hole. */
static void move_offer(struct model *model, struct lane *lane)
{
    static const char *const keys[] = { NULL, "", "a", "b", "c" };
    const char *key = keys[test_random(&model->seed, ARRAY_LENGTH(keys))];
    int64_t offset = llabs(lane->next - 1 + (int64_t)test_random(&model->seed, 4));
    offer(lane->partition, offset, key);
    if (offset < lane->next)
        return;
    model->entries[model->count++] = (struct entry){ .lane = lane, .offset = offset, .key = key };
    lane->next = offset + 1;
    lane->changed = true;
}

static bool move_take(struct model *model)
{
    struct ticket *ticket = window_take(&model->window);
    for (struct entry *entry = model->entries; entry < model->entries + model->count; entry++) {
        if (!may_run(model, entry))
            continue;
        ck_assert_msg(ticket, "a record that may run is held back");
        if (ticket->partition == entry->lane->partition &&
            ticket->record->offset == entry->offset) {
            entry->ticket = ticket;
            entry->fate = OUT;
            return true;
        }
    }
    ck_assert_msg(!ticket, "a record is handed out twice, or before its time");
    return false;
}

static struct entry *any_out(struct model *model)
{
    size_t first = test_random(&model->seed, model->count + 1);
    for (size_t i = 0; i < model->count; i++)
        if (model->entries[(first + i) % model->count].fate == OUT)
            return &model->entries[(first + i) % model->count];
    return NULL;
}

static bool move_return(struct model *model)
{
    struct entry *entry = any_out(model);
    if (!entry)
        return false;
    size_t way = test_random(&model->seed, 4);
    if (way == 0) {
        ticket_release_key(entry->ticket);
        entry->released = true;
        return true;
    }
    if (way == 1 && (!entry->lane || entry->lane->draining)) {
        ticket_give_up(entry->ticket);
        entry->fate = GIVEN_UP;
    } else {
        ticket_finish(entry->ticket);
        entry->fate = FINISHED;
        entry->released = true;
    }
    if (entry->lane)
        entry->lane->changed = true;
    return true;
}

static void check_lane(const struct model *model, struct lane *lane)
{
    size_t unfinished = 0, out = 0;
    int64_t commit = lane->start;
    for (const struct entry *entry = model->entries; entry < model->entries + model->count;
         entry++) {
        if (entry->lane != lane)
            continue;
        if (unfinished == 0)
            commit = entry->offset + (entry->fate == FINISHED);
        unfinished += entry->fate != FINISHED;
        out += entry->fate == OUT;
    }
    lane->full = unfinished >= (lane->full ? WINDOW / 2 : WINDOW);
    int64_t got = partition_commit_offset(lane->partition);
    /* One assertion, as Check writes to a file for each that passes. */
    ck_assert_msg(got == commit && got >= lane->committed && !lane->changed &&
                      lane->partition->is_full == lane->full && lane->partition->tickets_out == out,
                  "commit %lld for %lld, full %d for %d, %zu out for %zu, change unreported %d",
                  (long long)got, (long long)commit, lane->partition->is_full, lane->full,
                  lane->partition->tickets_out, out, lane->changed);
    lane->committed = got;
}

static void check(struct model *model)
{
    for (struct partition *changed; (changed = window_next_changed(&model->window));)
        model->lanes[changed->number].changed = false;
    for (size_t i = 0; i < LANES; i++)
        check_lane(model, &model->lanes[i]);
}

TEST_LOOP(any_history_agrees_with_a_simple_model, 25, NULL)
{
    struct model model = { .window = { .size = WINDOW }, .seed = (uint64_t)_i };
    for (int32_t number = 0; number < LANES; number++)
        move_assign(&model, number);

    for (size_t i = 0; i < MOVES; i++) {
        size_t roll = test_random(&model.seed, 100);
        struct lane *lane = &model.lanes[test_random(&model.seed, LANES)];
        if (roll < 35) {
            move_offer(&model, lane);
        } else if (roll < 65) {
            move_take(&model);
        } else if (roll < 97) {
            move_return(&model);
        } else if (roll < 98) {
            partition_drain(lane->partition);
            lane->draining = true;
        } else {
            move_assign(&model, lane->partition->number);
        }
        check(&model);
    }

    while (move_take(&model) || move_return(&model))
        check(&model);
    for (const struct lane *lane = model.lanes; lane < model.lanes + LANES; lane++)
        if (!lane->draining)
            ck_assert_int_eq(partition_commit_offset(lane->partition), lane->next);
    window_done(&model.window);
}
