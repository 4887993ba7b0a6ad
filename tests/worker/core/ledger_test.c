#include "worker/core/ledger.h"

#include "shared/base/text.h"
#include "tests/support/test.h"

#define RECORDS 1500

struct record {
    size_t key; /* 0 is none. */
    bool has_released, is_finished;
};

static bool is_blocked(const struct record *records, size_t index)
{
    for (size_t i = 0; records[index].key != 0 && i < index; i++)
        if (records[i].key == records[index].key && !records[i].has_released)
            return true;
    return false;
}

static void check(const struct ledger *ledger, const struct record *records, size_t count)
{
    const struct ledger_entry *next = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct ledger_entry *entry = ledger_find(ledger, 3 * (int64_t)i);
        bool is_right =
            records[i].is_finished
                ? !entry
                : entry && entry == (next = ledger_next(ledger, next)) &&
                      (records[i].has_released || entry->is_blocked == is_blocked(records, i));
        if (!is_right)
            ck_abort_msg("the entry of record %zu is wrong", i);
    }
    ck_assert_ptr_null(ledger_next(ledger, next));
}

/* Any record may end at any time, as a cancelled one does. */
TEST_LOOP(any_history_agrees_with_a_simple_model, 12, NULL)
{
    static const size_t key_counts[] = { 2, 10, 400 };
    uint64_t seed = (uint64_t)_i;
    DONE(ledger_done) struct ledger ledger = { .seed = seed * 0x9E3779B97F4A7C15 };
    struct record records[RECORDS] = { 0 };
    for (size_t count = 0, moves = 0; count < RECORDS || ledger.unfinished > 0; moves++) {
        size_t index = test_random(&seed, count + 1);
        if (count < RECORDS && test_random(&seed, 4) == 0) {
            size_t key = records[count].key = test_random(&seed, key_counts[_i % 3]);
            ledger_add(&ledger, 3 * (int64_t)count++,
                       slice_of(key ? text_of_integer((int64_t)key).text : ""));
        } else if (index < count && !records[index].is_finished) {
            struct ledger_entry *entry = ledger_find(&ledger, 3 * (int64_t)index);
            const struct ledger_entry *due =
                entry->is_blocked ? NULL : ledger_follower(&ledger, entry);
            if (ledger_release_key(&ledger, entry) != due)
                ck_abort_msg("record %zu lets the wrong one go", index);
            records[index].has_released = true;
            if ((records[index].is_finished = test_random(&seed, 4) > 0))
                ledger_finish(&ledger, entry);
        }
        if (moves % 499 == 0)
            check(&ledger, records, count);
    }
}

TEST(memory_is_given_back_even_behind_a_record_that_stays)
{
    DONE(ledger_done) struct ledger ledger = { .seed = 1 };
    for (int64_t offset = 0; offset < 20000; offset++)
        ledger_add(&ledger, offset, slice_of(offset % 2 ? text_of_integer(offset).text : "hot"));
    for (int64_t offset = 1; offset < 20000; offset++) {
        struct ledger_entry *entry = ledger_find(&ledger, offset);
        ledger_release_key(&ledger, entry);
        ledger_finish(&ledger, entry);
    }
    ck_assert_uint_lt(ledger.records.room, 1000);
    ck_assert_uint_lt(ledger.key_bits, 10);
    ck_assert(ledger_add(&ledger, 20000, slice_of("hot"))->is_blocked);
}
