#include "shared/record/deferred.h"

#include "shared/base/text.h"
#include "shared/record/dead.h"
#include "shared/record/run_id.h"
#include "shared/record/tick.h"
#include "shared/record/trailer.h"
#include "tests/support/test.h"

#define DEFERRED "fleet.deferred"

static struct kafka_record *order(const char *key, const char *value)
{
    /* The record's own headers may look like a trailer. */
    const struct kafka_header headers[] = {
        { HEADER_SCHEMA, slice_of(DEFERRED_SCHEMA) },
        { HEADER_SOURCE_TOPIC, slice_of("payroll") },
    };
    return kafka_record_copy(&(struct kafka_record){ "orders", 3, 17, 1000, slice_of(key),
                                                     slice_of(value), headers,
                                                     .header_count = ARRAY_LENGTH(headers) });
}

static void assert_is_order(const struct kafka_record *record, size_t header_count)
{
    ck_assert_str_eq(record->topic, "orders");
    ck_assert_int_eq(record->partition, 3);
    ck_assert_int_eq(record->offset, 17);
    ck_assert_int_eq(record->timestamp_ms, 1000);
    ck_assert_uint_eq(record->header_count, header_count);
}

TEST(a_copy_of_a_copy_names_the_first_origin_and_does_not_grow)
{
    AUTO_FREE struct kafka_record *original = order("ada", "{}");
    AUTO_FREE struct kafka_record *first = deferred_copy(original, DEFERRED, "run", "dead:1");
    first->timestamp_ms = 2000;
    AUTO_FREE struct kafka_record *second = deferred_copy(first, DEFERRED, "run", "dead:2");
    second->timestamp_ms = 3000;
    AUTO_FREE struct kafka_record *opened = deferred_open(second);
    ck_assert_str_eq(second->topic, DEFERRED);
    assert_is_order(opened, 4);
    ck_assert(slice_equal(opened->key, original->key) &&
              slice_equal(opened->value, original->value));
    ck_assert(slice_equal(kafka_record_header(opened, HEADER_RUN_ID), slice_of("run")));
    ck_assert(slice_equal(kafka_record_header(opened, HEADER_REDRIVE), slice_of("dead:2")));
}

static const struct {
    int32_t request_partitions, spread;
} spreads[] = { { 1, 1 }, { 2, 2 }, { 3, 2 }, { 6, 4 }, { 45, 11 }, { 46, 12 }, { 1000, 12 } };

TEST_ROWS(copies_go_to_all_partitions_that_have_a_carrier_and_to_no_other, spreads)
{
    ck_assert_int_eq(deferred_spread(row->request_partitions), row->spread);
    AUTO_FREE struct kafka_record *original = order(NULL, "{}");
    unsigned used = 0;
    for (int i = 0; i < 200; i++) {
        AUTO_FREE struct kafka_record *copy =
            deferred_copy(original, DEFERRED, text_of_integer(i).text, "dead:1");
        deferred_place(copy, row->spread);
        used |= 1U << copy->partition;
    }
    ck_assert_uint_eq(used, (1U << row->spread) - 1);
}

TEST(copies_of_one_key_share_a_partition_and_those_of_ticks_stay_with_the_ticks)
{
    AUTO_FREE struct kafka_record *original = order("ada", "{}");
    AUTO_FREE struct kafka_record *first = deferred_copy(original, DEFERRED, "a", "dead:1");
    AUTO_FREE struct kafka_record *second = deferred_copy(original, DEFERRED, "b", "dead:2");
    original->partition = TICK_PARTITION;
    AUTO_FREE struct kafka_record *tick = deferred_copy(original, DEFERRED, "c", "dead:3");
    deferred_place(first, DEFERRED_PARTITIONS);
    deferred_place(second, DEFERRED_PARTITIONS);
    deferred_place(tick, DEFERRED_PARTITIONS);
    ck_assert_int_eq(first->partition, second->partition);
    ck_assert_int_ne(first->partition, DEFERRED_TICKS_PARTITION);
    ck_assert_int_eq(tick->partition, DEFERRED_TICKS_PARTITION);
}

static const struct {
    const char *schema, *topic, *partition, *offset;
} malformed[] = {
    { "runfleet.deferred/2", "orders", "0", "0" },
    { DEFERRED_SCHEMA, "", "0", "0" },
    { DEFERRED_SCHEMA, NULL, "0", "0" },
    { DEFERRED_SCHEMA, "orders", "-1", "0" },
    { DEFERRED_SCHEMA, "orders", "2147483648", "0" },
    { DEFERRED_SCHEMA, "orders", "0", "x" },
};

TEST_ROWS(a_malformed_copy_does_not_open_and_is_sent_again_unchanged, malformed)
{
    const struct kafka_header headers[] = {
        { HEADER_SCHEMA, slice_of(row->schema) },
        { HEADER_SOURCE_TOPIC, slice_of(row->topic) },
        { HEADER_SOURCE_PARTITION, slice_of(row->partition) },
        { HEADER_SOURCE_OFFSET, slice_of(row->offset) },
    };
    const struct kafka_record copy = { DEFERRED, .headers = headers, .header_count = 4 };
    AUTO_FREE struct kafka_record *opened = deferred_open(&copy);
    AUTO_FREE struct kafka_record *again = deferred_copy(&copy, DEFERRED, "run", "dead:1");
    ck_assert_ptr_null(opened);
    ck_assert_uint_eq(again->header_count, 4);
}

TEST(a_copy_that_names_no_timestamp_opens_with_its_own)
{
    AUTO_FREE struct kafka_record *original = order("ada", "{}");
    AUTO_FREE struct kafka_record *copy = deferred_copy(original, DEFERRED, "run", "dead:1");
    ck_assert_str_eq(copy->headers[--copy->header_count].name, HEADER_SOURCE_TIMESTAMP);
    copy->timestamp_ms = 2000;
    AUTO_FREE struct kafka_record *opened = deferred_open(copy);
    ck_assert(opened->offset == 17 && opened->timestamp_ms == 2000);
}

TEST(a_dead_letter_gives_back_a_null_key_and_a_null_value)
{
    AUTO_FREE struct kafka_record *original = order(NULL, NULL);
    const struct dead_letter dead = { original, "run",
                                      &(struct error){ .code = ERR_RESULT_REFUSED },
                                      .result = slice_of("{}") };
    AUTO_FREE struct kafka_record *letter = dead_letter_record(&dead, "fleet.dead");
    ck_assert_msg(letter->value.data, "compaction would delete the letter");
    letter->key = slice_of("run"); /* As on a compacted topic. */
    letter->timestamp_ms = 2000;
    AUTO_FREE struct kafka_record *opened = dead_letter_open(letter);
    assert_is_order(opened, 2);
    ck_assert(!opened->key.data && !opened->value.data);
}

TEST(a_dead_letter_without_its_content_is_no_tombstone)
{
    AUTO_FREE struct kafka_record *original = order("ada", "{}");
    const struct dead_letter dead = { original, "run",
                                      &(struct error){ .code = ERR_INVALID_REQUEST },
                                      .omits_content = true };
    AUTO_FREE struct kafka_record *letter = dead_letter_record(&dead, "fleet.dead");
    ck_assert(letter->value.data && letter->value.size == 0);
}

TEST(a_producer_cannot_make_a_tombstone_of_its_dead_letter)
{
    const struct kafka_header forged = { "runfleet-tombstone", slice_of("1") };
    AUTO_FREE struct kafka_record *plain = order("ada", "");
    AUTO_FREE struct kafka_record *original = trailer_append(plain, &forged, 1);
    const struct dead_letter dead = { original, "run",
                                      &(struct error){ .code = ERR_INVALID_REQUEST },
                                      .omits_content = false };
    AUTO_FREE struct kafka_record *letter = dead_letter_record(&dead, "fleet.dead");
    AUTO_FREE struct kafka_record *opened = dead_letter_open(letter);
    ck_assert_ptr_nonnull(opened->value.data);
}
