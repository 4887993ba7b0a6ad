#include "worker/core/position.h"

#include <stdlib.h>

#include "tests/support/test.h"

static void add(struct position *position, int64_t offset)
{
    position_add(position, &(struct kafka_record){ .offset = offset, .timestamp_ms = offset }, 0);
}

TEST(what_runs_again_after_a_loss_is_in_proportion_to_the_loss)
{
    enum {
        RECORDS = 100000
    };
    struct position position = { 0 };
    for (int64_t offset = 0; offset < RECORDS; offset++)
        add(&position, offset);
    ck_assert_int_eq(position.samples[0].offset, 0);
    for (int64_t lost = 1; lost < RECORDS; lost *= 3) {
        struct position left = position;
        position_cut(&left, RECORDS - lost);
        ck_assert_int_le(RECORDS - lost - left.end, 3 * (lost - 1));
    }
}

TEST(a_position_is_read_as_it_was_written)
{
    struct position position = { 0 };
    add(&position, 4);
    add(&position, 9);
    position.end = 11;
    AUTO_FREE char *text = position_print(&position, 5);
    struct position copy = { 0 };
    ck_assert_int_eq(position_parse(slice_of(text), &copy), 5);
    ck_assert_uint_eq(copy.count, 2);
    ck_assert_int_eq(copy.end, 11);
    struct kafka_record record = { .offset = 9, .timestamp_ms = 9 };
    ck_assert(sample_matches(position_newest(&copy), &record));
    record.timestamp_ms++;
    ck_assert(!sample_matches(position_newest(&copy), &record));
}

#define POSITION(version, samples)                                                                 \
    "{\"schema\": \"runfleet.position/" version "\", \"finished\": 3, \"end\": 9, "                \
    "\"latest_ms\": 1, \"samples\": [" samples "]}"
#define SAMPLE(offset) "[" #offset ", \"0123456789abcdef\"]"

static const char *const unusable[] = {
    "",
    POSITION("2", SAMPLE(1)),
    POSITION("1", ""),
    POSITION("1", SAMPLE(9)),
    POSITION("1", SAMPLE(2) "," SAMPLE(1)),
    POSITION("1", "[1, \"short\"]"),
};

TEST_ROWS(a_position_that_cannot_be_checked_says_nothing, unusable)
{
    struct position position = { 0 };
    ck_assert_int_eq(position_parse(slice_of(*row), &position), -1);
    ck_assert_uint_eq(position.count, 0);
}
