#include "worker/core/kept.h"

#include <stdlib.h>

#include "tests/support/test.h"

#define LEASE_END "1700000000000"

static struct kafka_record at(int64_t offset, const char *key)
{
    return (struct kafka_record){ .offset = offset, .key = slice_of(key), .value = slice_of("{}") };
}

static void add(struct kept *kept, enum kept_field field, struct kafka_record record,
                const char *value)
{
    AUTO_FREE char *name = kept_name(field, &record, WHOLE_RECORD);
    ck_assert(kept_add(kept, name, value));
}

static struct kept_state state_of(const struct kept *kept, struct kafka_record record)
{
    return kept_consult(kept, &record);
}

TEST(a_record_waits_while_it_is_leased_and_is_skipped_once_it_is_finished)
{
    DONE(kept_done) struct kept kept = { 0 };
    add(&kept, KEPT_RECORD, at(3, ""), LEASE_END);
    add(&kept, KEPT_RECORD, at(5, ""), KEPT_FINISHED);
    for (int64_t offset = 0; offset < 7; offset++) {
        ck_assert(state_of(&kept, at(offset, "")).must_wait == (offset == 3));
        ck_assert(state_of(&kept, at(offset, "")).is_finished == (offset == 5));
    }
    /* In a log that has changed, the offset is another record's. */
    ck_assert(!state_of(&kept, at(5, "other")).is_finished);
}

TEST(a_leased_key_holds_back_only_its_records_before_the_newest_lease)
{
    DONE(kept_done) struct kept kept = { 0 };
    add(&kept, KEPT_KEY, at(10, "a"), LEASE_END);
    add(&kept, KEPT_KEY, at(4, "a"), LEASE_END);
    for (int64_t offset = 0; offset < 12; offset++) {
        ck_assert(state_of(&kept, at(offset, "a")).must_wait == (offset < 10));
        ck_assert(!state_of(&kept, at(offset, "b")).must_wait);
    }
}

TEST(a_record_that_is_left_unfinished_keeps_its_attempts)
{
    DONE(kept_done) struct kept kept = { 0 };
    add(&kept, KEPT_TRIED, at(3, "a"), "2");
    ck_assert_int_eq(state_of(&kept, at(3, "a")).attempts, 2);
    ck_assert(!state_of(&kept, at(3, "a")).must_wait);
}

TEST(without_an_answer_from_redis_only_records_with_keys_wait)
{
    const struct kept kept = { .is_unknown = true };
    ck_assert(state_of(&kept, at(3, "a")).must_wait);
    ck_assert(!state_of(&kept, at(3, "")).must_wait);
}

TEST(other_fields_and_damaged_ones_keep_nothing)
{
    DONE(kept_done) struct kept kept = { 0 };
    ck_assert(!kept_add(&kept, "holder", "w1"));
    ck_assert(!kept_add(&kept, "3:0123456789abcdef", "1"));
    ck_assert(kept_add(&kept, "key:x:kept", LEASE_END));
    ck_assert(kept_add(&kept, "99999999999999999999:ab:kept", LEASE_END));
    ck_assert_int_eq(kept.end, 0);
}
