#include "shared/record/parent.h"

#include <stdlib.h>

#include "shared/record/dead.h"
#include "shared/record/deferred.h"
#include "shared/record/rerun.h"
#include "shared/record/run_id.h"
#include "shared/record/trailer.h"
#include "tests/support/test.h"

static const struct parent second_of_three = { "order", 1, 3 };

static struct kafka_record an_order(void)
{
    return (struct kafka_record){ "orders", 2, 40, 1000, .value = slice_of("{\"items\":[]}") };
}

static void assert_is_second_of_three(struct parent parent)
{
    ck_assert_str_eq(parent.run_id, "order");
    ck_assert_uint_eq(parent.index, 1);
    ck_assert_uint_eq(parent.count, 3);
}

TEST(a_copy_of_a_marked_copy_names_the_same_element)
{
    const struct kafka_record order = an_order();
    AUTO_FREE struct kafka_record *whole = deferred_copy(&order, "deferred", "order:1", "dead:0");
    AUTO_FREE struct kafka_record *copy = parent_mark(whole, &second_of_three);
    AUTO_FREE struct kafka_record *again =
        rerun_copy(copy, "deferred", "order:1", "digest", (struct rerun){ .starts = 2 });
    AUTO_FREE struct kafka_record *opened = deferred_open(again);
    ck_assert_int_eq(opened->offset, 40);
    ck_assert_int_eq(rerun_read(again).starts, 2);
    assert_is_second_of_three(parent_from_trailer(again));
    ck_assert_msg(!trailer_is_sound(again, DEFERRED_SCHEMA), "an earlier release would open it");
}

TEST(a_dead_letter_shows_its_parent)
{
    const struct kafka_record order = an_order();
    const struct dead_letter dead = { &order, "order:1",
                                      .cause = &(struct error){ .code = ERR_INVALID_REQUEST } };
    AUTO_FREE struct kafka_record *whole = dead_letter_record(&dead, "dead");
    AUTO_FREE struct kafka_record *letter = parent_mark(whole, &second_of_three);
    AUTO_JSON struct json *plain = dead_letter_describe(whole), *row = dead_letter_describe(letter);
    ck_assert_ptr_null(json_get(plain, "parent"));
    ck_assert_str_eq(json_get_string(row, "run_id"), "order:1");
    assert_is_second_of_three(parent_from_json(row));
    AUTO_FREE struct kafka_record *opened = dead_letter_open(letter);
    ck_assert_uint_eq(opened->header_count, 0);
}

TEST(a_senders_own_headers_name_no_element)
{
    const struct kafka_record order = an_order();
    AUTO_FREE struct kafka_record *plain = deferred_copy(&order, "deferred", "order", "x");
    AUTO_FREE struct kafka_record *forged = parent_mark(plain, &second_of_three);
    forged->topic = "orders";
    AUTO_FREE struct kafka_record *copy = deferred_copy(forged, "deferred", "order", "dead:0");
    ck_assert_uint_eq(parent_from_trailer(copy).count, 0);
    ck_assert(trailer_is_sound(copy, DEFERRED_SCHEMA));
}

TEST(a_copy_whose_index_is_beyond_its_count_does_not_open)
{
    const struct kafka_record order = an_order();
    AUTO_FREE struct kafka_record *whole = deferred_copy(&order, "deferred", "order:3", "x");
    AUTO_FREE struct kafka_record *copy = parent_mark(whole, &(struct parent){ "order", 3, 3 });
    ck_assert_ptr_null(deferred_open(copy));
}
