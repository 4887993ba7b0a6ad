#include "shared/base/map.h"

#include "tests/support/test.h"

TEST(a_loop_goes_in_the_order_of_the_keys_and_may_change_the_map_or_break)
{
    static char words[][2] = { "c", "a", "d", "b" };
    DONE(map_done) struct map map = { 0 };
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        map_put(&map, slice_of(words[i]), words[i]);

    AUTO_BUFFER struct buffer seen = { 0 };
    MAP_FOR_EACH(word, &map, const char) {
        buffer_add_text(&seen, word);
        map_remove(&map, slice_of(word));
        if (*word == 'c')
            break;
    }
    ck_assert_str_eq(buffer_text(&seen), "abc");
    ck_assert_uint_eq(map.count, 1);
}
