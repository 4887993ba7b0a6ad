#include "worker/core/heap.h"

#include "tests/support/test.h"

TEST_LOOP(items_come_out_by_rank_and_without_those_that_were_removed, 10, NULL)
{
    static char tags[2];
    uint64_t seed = (uint64_t)_i;
    struct heap heap = { 0 };
    size_t kept = 0;
    for (size_t count = 1 + test_random(&seed, 200); count > 0; count--) {
        size_t tag = test_random(&seed, 2);
        heap_push(&heap, (struct heap_item){ (int64_t)test_random(&seed, 50), 0, &tags[tag] });
        kept += tag;
    }
    heap_remove_tagged(&heap, &tags[0]);
    ck_assert_uint_eq(heap.count, kept);
    for (int64_t last = 0; heap.count > 0;) {
        struct heap_item item = heap_pop(&heap);
        ck_assert(item.rank >= last && item.tag == &tags[1]);
        last = item.rank;
    }
    ck_assert_ptr_null(heap.items);
}
