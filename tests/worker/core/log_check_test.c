#include "worker/core/log_check.h"

#include "tests/support/test.h"

/* A record of the log that was read, one of another log, and the end of either. */
enum kind {
    SAME,
    OTHER,
    END
};

static enum check_move deliver(struct check *check, int64_t next_offset, enum kind kind,
                               int64_t offset, int64_t first_offset)
{
    const struct kafka_record record = { .offset = offset, .timestamp_ms = kind };
    const struct arrival arrival = { kind == END ? NULL : &record, offset,
                                     .first_offset = first_offset };
    return check_judge(check, next_offset, &arrival);
}

/* It has read the record at offset 7, and then a transaction's marker. */
static struct check read_up_to_nine(void)
{
    struct check check = { .reading = READING_ON };
    ck_assert_int_eq(deliver(&check, 7, SAME, 7, 0), CHECK_TAKE);
    ck_assert_int_eq(deliver(&check, 8, END, 9, 0), CHECK_TAKE);
    return check;
}

static const struct {
    enum reading reading;
    enum kind kind;
    int64_t offset, first_offset;
    enum check_move want;
} arrivals[] = {
    { READING_STOPPED, SAME, 9, 0, CHECK_IGNORE },   { READING_ON, SAME, 12, 0, CHECK_TAKE },
    { READING_ON, OTHER, 0, 0, CHECK_SEARCH },       { READING_ON, END, 3, 0, CHECK_SEARCH },
    { READING_ON, OTHER, 8, 0, CHECK_CHANGED },      { READING_CHECKING, SAME, 7, 0, CHECK_IGNORE },
    { READING_CHECKING, OTHER, 7, 0, CHECK_SEARCH }, { READING_CHECKING, SAME, 9, 0, CHECK_SEARCH },
    { READING_CHECKING, END, 9, 0, CHECK_SEARCH },   { READING_DOUBTED, SAME, 9, 0, CHECK_SEEK },
    { READING_DOUBTED, END, 9, 0, CHECK_SEEK },      { READING_DOUBTED, SAME, 9, 8, CHECK_TAKE },
    { READING_WOKEN, END, 9, 0, CHECK_TAKE },        { READING_WOKEN, SAME, 9, 0, CHECK_SEEK },
};

TEST_ROWS(nothing_counts_after_an_interruption_until_the_sample_is_back, arrivals)
{
    struct check check = read_up_to_nine();
    check.reading = row->reading;
    ck_assert_int_eq(deliver(&check, 9, row->kind, row->offset, row->first_offset), row->want);
}

TEST(reading_goes_back_to_an_offset_that_lies_before_the_sample)
{
    struct check check = read_up_to_nine();
    check_start(&check, 0);
    ck_assert_int_eq(check_seek_offset(&check, 2, 0), 7);
    ck_assert_int_eq(deliver(&check, 2, SAME, 7, 0), CHECK_SEEK);
    ck_assert_int_eq(check_seek_offset(&check, 2, 0), 2);
    ck_assert_int_eq(deliver(&check, 2, SAME, 2, 0), CHECK_TAKE);
    ck_assert_int_eq(check.position.end, 3);
}

TEST(a_record_that_found_no_room_is_its_own_sample)
{
    struct check check = read_up_to_nine();
    ck_assert_int_eq(deliver(&check, 9, SAME, 9, 0), CHECK_TAKE);
    check_start(&check, 0);
    ck_assert_int_eq(deliver(&check, 9, SAME, 9, 0), CHECK_TAKE);
}

TEST(an_idle_partition_without_a_sample_looks_back_for_one)
{
    struct check check = { 0 };
    check_start(&check, -1);
    ck_assert_int_eq(deliver(&check, 9, END, 9, 0), CHECK_SEEK);
    ck_assert_int_eq(check_seek_offset(&check, 9, 0), 7);
    ck_assert_int_eq(deliver(&check, 9, SAME, 7, 0), CHECK_IGNORE);
    ck_assert_int_eq(deliver(&check, 9, END, 9, 0), CHECK_TAKE);
    ck_assert_int_eq(position_newest(&check.position)->offset, 7);
    ck_assert_int_eq(check.position.end, 9);
}
