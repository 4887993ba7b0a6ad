#include "worker/core/ages.h"

#include <stdlib.h>

#include "tests/support/test.h"

#define START_MS INT64_C(1900000000000)
#define RECORDS 1000000

/* A million records take a quarter of an hour, a day, or a month. */
static const int64_t gaps_ms[] = { 1, 86, 2600 };

TEST_ROWS(the_age_of_any_record_is_right_to_a_second_or_an_eighth, gaps_ms)
{
    DONE(ages_done) struct ages ages = { 0 };
    for (int64_t offset = 0; offset < RECORDS; offset++)
        ages_add(&ages, offset, START_MS + offset * *row, 0);
    ck_assert_int_eq(ages_find_sent_ms(&ages, 0), START_MS);
    for (int64_t offset = 0; offset < RECORDS; offset += 997) {
        int64_t error_ms = llabs(ages_find_sent_ms(&ages, offset) - (START_MS + offset * *row));
        ck_assert_int_le(error_ms, 1000 + (RECORDS - offset) * *row / 8);
    }
}

TEST(finished_records_leave_their_marks_to_the_others)
{
    DONE(ages_done) struct ages ages = { 0 };
    for (int64_t offset = 0; offset < 10000; offset++)
        ages_add(&ages, offset, START_MS + offset * 1000, offset - 200);
    for (int64_t offset = 9800; offset < 10000; offset++)
        ck_assert_int_eq(ages_find_sent_ms(&ages, offset), START_MS + offset * 1000);
}

TEST(wild_timestamps_need_no_more_marks)
{
    static const int64_t wild[] = { INT64_MAX, INT64_MIN, -1, START_MS, 5000 };
    DONE(ages_done) struct ages ages = { 0 };
    for (int64_t offset = 0; offset < 10000; offset++) {
        ages_add(&ages, offset, wild[(size_t)offset % ARRAY_LENGTH(wild)], 0);
        ck_assert_uint_le(ages.count, AGE_MARKS);
    }
}
