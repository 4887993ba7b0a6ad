#include "worker/sandbox/isolation/slot_cgroup.h"

#include "tests/support/test.h"

TEST(a_cgroup_is_clean_with_at_most_a_mebibyte_and_a_hundredth_of_the_limit)
{
    ck_assert(slot_cgroup_is_clean(0, 1));
    ck_assert(slot_cgroup_is_clean(MIB, 512 * MIB));
    ck_assert(!slot_cgroup_is_clean(MIB + 1, 512 * MIB));
    ck_assert(slot_cgroup_is_clean(256 * KIB, 25 * MIB));
    ck_assert(!slot_cgroup_is_clean(256 * KIB + 1, 25 * MIB));
}

TEST(a_cgroup_whose_use_cannot_be_read_is_not_clean)
{
    ck_assert(!slot_cgroup_is_clean(-1, 512 * MIB));
}
