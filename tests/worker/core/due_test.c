#include "worker/core/due.h"

#include "tests/support/test.h"
#include "tests/worker/core/take.h"
#include "worker/core/line.h"
#include "worker/core/refill.h"

#define NOW_MS 1000000

static struct window window;
static struct partition *partition;

static void begin(void)
{
    window = (struct window){ .size = 64, .budget = 64 * MIB, .parks = true };
    partition = window_add(&window, "orders", 0, 100);
}

static struct kafka_record *make_record(int64_t offset, const char *key, int64_t sent_ms)
{
    return kafka_record_copy(&(struct kafka_record){ "orders", 0, offset, sent_ms, slice_of(key),
                                                     .value = slice_of("{}") });
}

/* The copy of the record at `offset` lies at ten times that offset. */
static struct kafka_record *make_copy(int64_t offset, int64_t due_ms)
{
    AUTO_FREE struct kafka_record *origin = make_record(offset, "k", 1);
    struct fingerprint fingerprint = fingerprint_of(origin);
    struct kafka_record *copy =
        delayed_copy("delayed", origin, fingerprint_pack(&fingerprint),
                     &(struct delayed_terms){ due_ms, .run_id = slice_of("r") });
    copy->offset = 10 * offset;
    return copy;
}

static void replay(struct stubs *stubs, const struct kafka_record *record)
{
    struct delayed_name name;
    ck_assert(delayed_read_name(record, &name));
    stubs_replay(stubs, &name, record);
}

/* The copies are of the records at the offsets from 0 on. */
static void learn(const int64_t *due_ms, size_t count)
{
    struct stubs found = { 0 };
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE struct kafka_record *copy = make_copy((int64_t)i, due_ms[i]);
        replay(&found, copy);
    }
    due_learn(partition, &found);
}

static void offer(int64_t sent_ms)
{
    struct kafka_record *record = make_record(partition->next_offset, "k", sent_ms);
    due_make_way(partition, record, NOW_MS);
    partition_offer(partition, record, 0);
}

static struct ticket *take(void)
{
    window_wake_sleepers(&window, NOW_MS);
    LIST_FOR_EACH(ticket, &partition->wanted, struct ticket, in_partition) {
        const struct stub *stub = due_stub(partition, ticket->offset);
        AUTO_FREE struct kafka_record *copy = make_copy(stub->origin, stub->due_ms);
        due_take_copy(partition, ticket->offset, copy, 0);
    }
    return window_take(&window);
}

static void assert_order(const char *expected)
{
    AUTO_BUFFER struct buffer offsets = { 0 };
    for (struct ticket *ticket; (ticket = take()); ticket_finish(ticket))
        buffer_printf(&offsets, "%d ", (int)ticket->record->offset);
    ck_assert_str_eq(buffer_text(&offsets), expected);
}

TEST(copies_enter_among_the_records_by_their_times_and_then_by_their_origins)
{
    begin();
    learn((int64_t[]){ 300, 200, 200, NOW_MS + 1 }, 4);
    offer(199);
    offer(200);
    offer(NOW_MS + 5000);
    assert_order("100 1 2 101 0 102 ");
    ck_assert_uint_eq(partition->copies.stubs.live, 1);
    window_done(&window);
}

TEST(a_due_copy_waits_for_what_the_log_held_then_and_for_no_more)
{
    begin();
    learn((int64_t[]){ 500 }, 1);
    ck_assert_int_eq(due_advance(partition, -1, NOW_MS), 500);
    ck_assert_int_eq(due_advance(partition, 102, NOW_MS), 500);
    for (int i = 0; i < 3; i++) {
        offer(-1);
        due_advance(partition, 200, NOW_MS);
    }
    assert_order("100 101 0 102 ");
    window_done(&window);
}

TEST(a_copy_has_no_part_in_the_commit_offset_or_the_notes)
{
    begin();
    learn((int64_t[]){ 500 }, 1);
    ck_assert_int_eq(due_advance(partition, 100, NOW_MS), INT64_MAX);
    struct ticket *ticket = take();
    ticket_count_attempts(ticket, 1);
    ck_assert_int_eq(partition_commit_offset(partition), 100);
    ck_assert_ptr_null(partition_write_notes(partition));
    ticket_finish(ticket);
    ck_assert_int_eq(partition->noteworthy_end, 0);
    window_done(&window);
}

TEST(the_first_record_of_a_new_log_can_wait_behind_a_copy)
{
    begin();
    partition->next_offset = 0;
    learn((int64_t[]){ 500 }, 1);
    offer(600);
    assert_order("0 0 ");
    window_done(&window);
}

static const struct {
    bool is_found;
    const char *order;
} losses[] = { { true, "0 100 " }, { false, "100 " } };

TEST_ROWS(a_missing_copy_keeps_its_turn_until_the_topic_is_read_again, losses)
{
    begin();
    learn((int64_t[]){ 500 }, 1);
    offer(600);
    window_wake_sleepers(&window, NOW_MS);
    AUTO_FREE struct kafka_record *other = make_copy(7, 500);
    due_take_copy(partition, COPY_PLACES, other, 0);
    ck_assert(partition->copies.has_missing && !window_take(&window));

    learn((int64_t[]){ 500 }, row->is_found ? 1 : 0);
    ck_assert(!partition->copies.has_missing);
    assert_order(row->order);
    window_done(&window);
}

TEST(the_last_record_of_a_key_decides_whether_and_where_its_copy_is)
{
    struct stubs stubs = { 0 };
    for (int64_t offset = 999; offset >= 0; offset--) {
        AUTO_FREE struct kafka_record *copy = make_copy(offset, 5000 - offset);
        replay(&stubs, copy);
        copy->offset++;
        if (offset % 100 != 0)
            copy->value = (struct slice){ 0 };
        replay(&stubs, copy);
    }
    ck_assert_uint_eq(stubs.live, 10);
    ck_assert_uint_lt(stubs.count, 40);
    for (int64_t offset = 900; offset >= 0; offset -= 100) {
        ck_assert_int_eq(stubs_first(&stubs)->copy_offset, 10 * offset + 1);
        stubs_remove(&stubs, stubs_first(&stubs));
    }
    ck_assert_ptr_null(stubs_first(&stubs));
    stubs_done(&stubs);
}
