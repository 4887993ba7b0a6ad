#include "producer/topics/creation.h"

#include "tests/support/test.h"

TEST(replicas_go_down_from_three_to_as_many_as_there_are_brokers)
{
    struct creation creation = creation_begin(0, false);
    for (int32_t replicas = 3; replicas > 0; replicas--) {
        ck_assert_int_eq(creation.replicas, replicas);
        ck_assert_int_eq(creation_min_in_sync(&creation), replicas == 3 ? 2 : 1);
        ck_assert_uint_eq(creation.concessions, 0);
        ck_assert_int_eq(creation_next(&creation, REFUSED_REPLICAS), replicas > 1);
    }
}

TEST(replicas_that_the_user_gave_are_never_lowered)
{
    struct creation creation = creation_begin(5, false);
    ck_assert_int_eq(creation_min_in_sync(&creation), 3);
    ck_assert(!creation_next(&creation, REFUSED_REPLICAS));
    ck_assert(!creation_next(&creation, REFUSED_OTHERWISE));
}

enum {
    BYTES = WITHOUT_RECORD_BYTES,
    SYNC = WITHOUT_MIN_IN_SYNC,
    REPLICAS = WITHOUT_REPLICAS | WITHOUT_MIN_IN_SYNC
};

static const struct {
    int32_t replicas;
    bool has_record_bytes;
    unsigned tries[6];
} policies[] = {
    { 0, true, { BYTES, SYNC, SYNC | BYTES, REPLICAS, REPLICAS | BYTES } },
    { 0, false, { SYNC, REPLICAS } },
    { 3, true, { BYTES, SYNC, SYNC | BYTES } },
};

TEST_ROWS(a_policy_is_offered_the_cheapest_concessions_first, policies)
{
    struct creation creation = creation_begin(row->replicas, row->has_record_bytes);
    for (const unsigned *concessions = row->tries; *concessions; concessions++) {
        ck_assert(creation_next(&creation, REFUSED_BY_POLICY));
        ck_assert_uint_eq(creation.concessions, *concessions);
    }
    ck_assert(!creation_next(&creation, REFUSED_BY_POLICY));
}
