#include "worker/core/key_order.h"

#include "tests/support/test.h"

static void join(struct key_order *order, const char *topic, int32_t partition, const char *key,
                 struct turn *turn)
{
    key_order_join(order, &(struct kafka_record){ topic, partition, .key = slice_of(key) }, turn);
}

TEST(turns_of_a_key_come_in_order_even_if_one_leaves_early)
{
    struct key_order order = { 0 };
    struct turn turns[3] = { 0 };
    for (size_t i = 0; i < ARRAY_LENGTH(turns); i++) {
        join(&order, "t", 0, "k", &turns[i]);
        ck_assert_int_eq(turn_has_come(&turns[i]), i == 0);
        ck_assert_uint_eq(turn_queue_length(&turns[0]), i + 1);
    }
    struct queue_ends rest = key_order_leave(&order, &turns[1]);
    ck_assert(rest.first == &turns[0] && rest.last == &turns[2]);
    ck_assert(!turn_has_come(&turns[2]));
    ck_assert_ptr_eq(key_order_leave(&order, &turns[0]).first, &turns[2]);
    ck_assert(turn_has_come(&turns[2]));
    ck_assert_ptr_null(key_order_leave(&order, &turns[2]).first);
    ck_assert_ptr_null(key_order_leave(&order, &turns[2]).last);
    ck_assert_uint_eq(order.queues.count, 0);
}

static const struct {
    const char *topic, *first_key, *key;
    int32_t partition;
} strangers[] = {
    { "t", "k", "other", 0 },
    { "t", "k", "k", 1 },
    { "other", "k", "k", 0 },
    { "t", "", "", 0 },
};

TEST_ROWS(records_that_have_no_order_do_not_wait_for_each_other, strangers)
{
    DONE(key_order_done) struct key_order order = { 0 };
    struct turn first = { 0 }, second = { 0 };
    join(&order, "t", 0, row->first_key, &first);
    join(&order, row->topic, row->partition, row->key, &second);
    ck_assert(turn_has_come(&first) && turn_has_come(&second));
}
