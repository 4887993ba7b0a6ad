#include "shared/record/delayed.h"

#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "shared/record/trailer.h"
#include "tests/support/test.h"

#define DELAYED "fleet.delayed"

static const struct {
    const char *key, *value;
    int64_t timestamp_ms;
} origins[] = { { "ada", "{}", 1000 }, { NULL, "", -1 }, { "", NULL, 0 } };

TEST_ROWS(a_copy_gives_back_its_origin_as_it_was, origins)
{
    /* The origin's own headers may look like a trailer. */
    const struct kafka_header headers[] = {
        { HEADER_SCHEMA, slice_of(DELAYED_SCHEMA) },
        { "runfleet-key", slice_of("eve") },
        { "runfleet-due", slice_of("1") },
    };
    const struct kafka_record origin = { "orders",
                                         3,
                                         17,
                                         row->timestamp_ms,
                                         slice_of(row->key),
                                         slice_of(row->value),
                                         headers,
                                         .header_count = 3 };
    AUTO_FREE struct kafka_record *copy =
        delayed_copy(DELAYED, &origin, 0xAB, &(struct delayed_terms){ 5000, slice_of("r"), true });
    copy->timestamp_ms = 4000;
    struct delayed_terms terms;
    ck_assert(delayed_read_terms(copy, &terms));
    ck_assert(terms.due_ms == 5000 && terms.keeps_order &&
              slice_equal(terms.run_id, slice_of("r")));

    AUTO_FREE struct kafka_record *opened = delayed_open(copy);
    ck_assert_str_eq(opened->topic, "orders");
    ck_assert(opened->partition == 3 && opened->offset == 17 && opened->header_count == 3);
    ck_assert_int_eq(opened->timestamp_ms, row->timestamp_ms);
    ck_assert(!opened->key.data == !row->key && slice_equal(opened->key, origin.key));
    ck_assert(!opened->value.data == !row->value && slice_equal(opened->value, origin.value));
    ck_assert_ptr_nonnull(copy->value.data);
    ck_assert_ptr_null(kafka_record_header(opened, HEADER_RUN_ID).data);
}

/* Copies outlast releases, so their keys and partitions must never change. */
TEST(a_tombstone_has_the_key_and_the_partition_of_its_copy)
{
    const struct kafka_record origin = { "orders", 3, 17, .value = slice_of("{}") };
    AUTO_FREE struct kafka_record *copy =
        delayed_copy(DELAYED, &origin, 0xAB, &(struct delayed_terms){ 0 });
    AUTO_FREE struct kafka_record *tombstone = delayed_tombstone(DELAYED, &origin, 0xAB);
    ck_assert(slice_equal(copy->key, slice_of("orders/3/17/00000000000000ab")));
    ck_assert(slice_equal(tombstone->key, copy->key) && !tombstone->value.data);
    ck_assert(copy->partition == 2 && tombstone->partition == 2);
    ck_assert_ptr_null(delayed_open(tombstone));

    struct delayed_name name;
    ck_assert(delayed_read_name(tombstone, &name));
    ck_assert_str_eq(name.topic, "orders");
    ck_assert(name.partition == 3 && name.offset == 17 && name.fingerprint == 0xAB);
}

static const char *const foreign_keys[] = {
    NULL,
    "orders",
    "orders/3/17",
    "orders/-1/17/00000000000000ab",
    "orders/3/x/00000000000000ab",
    "orders/3/17/ab",
    "orders/2147483648/17/00000000000000ab",
};

TEST_ROWS(a_key_that_no_worker_wrote_names_no_origin, foreign_keys)
{
    const struct kafka_record record = { DELAYED, .key = slice_of(*row) };
    ck_assert(!delayed_read_name(&record, &(struct delayed_name){ 0 }));
}

static const struct {
    const char *members, *complaint;
} bad_times[] = {
    { "`not_before`: `2030-01-31T12:00`", "not_before: must be a time with its zone" },
    { "`not_before`: `tomorrow`", "not \"tomorrow\"" },
    { "`not_before`: 1900000000", "not_before" },
    { "`not_before`: `2030-01-31T12:00Z`, `deadline`: `2030-01-31T13:00+01:00`",
      "must be after `not_before`" },
};

TEST_ROWS(a_not_before_that_cannot_work_is_refused, bad_times)
{
    AUTO_FREE char *text = string_format("{`unit`: `u`, %s}", row->members);
    DONE(request_done) struct request request;
    struct error err;
    ASSERT_FAILS(request_adopt(test_json(text), &request, &err), ERR_INVALID_REQUEST,
                 row->complaint);
}

TEST(a_request_may_be_a_leap_year_away_and_no_further)
{
    struct error err;
    ASSERT_OK(delay_check_distance(366 * MS_PER_DAY, 0, &err));
    ASSERT_FAILS(delay_check_distance(366 * MS_PER_DAY + 1, 0, &err), ERR_INVALID_REQUEST,
                 "more than 366 days");
}
