#include "shared/record/waits.h"

#include <string.h>

#include "tests/support/test.h"

static struct json *list_with(struct json *row)
{
    struct json *list = test_json("{`schema`: `" WAITS_SCHEMA "`, `names`: [null, `key`, `slot`]}");
    json_append(json_add(list, "partitions", json_new_array()), row);
    return list;
}

static const char *find(const struct json *list, int32_t partition, int64_t offset)
{
    AUTO_JSON struct json *source = test_json("{`topic`: `t`}");
    json_put_integer(source, "partition", partition);
    json_put_integer(source, "offset", offset);
    return waits_find(list, source);
}

static const struct {
    int32_t partition;
    int64_t offset;
    const char *name;
} places[] = {
    { 3, 2, "key" },  { 3, 500, "slot" },        { 3, 69, NULL },    { 3, 70, NULL },
    { 3, 71, "key" }, { 3, 970, "key" },         { 3, 971, "slot" }, { 3, 972, "pause" },
    { 4, 71, NULL },  { 3, INT64_MAX, "pause" },
};

TEST_ROWS(an_offset_is_found_in_its_span, places)
{
    struct spans spans = { 0 };
    spans_add(&spans, 70, 0);
    for (int64_t offset = 71; offset < 971; offset += 7)
        spans_add(&spans, offset, 1);
    spans_add(&spans, 971, 2);
    spans_add_single(&spans, 500, 2);
    spans_add_single(&spans, 2, 1);
    struct json *written = spans_finish(&spans, "t", 3, 972);
    ck_assert_str_eq(json_get_string(written, "spans"), "ab900c");
    json_put_string(written, "unread", "pause");
    AUTO_JSON struct json *list = list_with(written);
    ck_assert_pstr_eq(find(list, row->partition, row->offset), row->name);
}

TEST(waits_that_alternate_take_a_byte_each)
{
    struct spans spans = { 0 };
    for (unsigned offset = 0; offset < 1000; offset++)
        spans_add(&spans, offset, 1 + offset % 2);
    AUTO_JSON struct json *list = list_with(spans_finish(&spans, "t", 0, 1000));
    ck_assert_uint_eq(strlen(json_string(json_at(list, "/partitions/0/spans"))), 1000);
    for (int64_t offset = 0; offset < 1000; offset++)
        ck_assert_str_eq(find(list, 0, offset), offset % 2 ? "slot" : "key");
    ck_assert_ptr_null(find(list, 0, 1000));
}

static const char *const damaged[] = {
    "{`topic`: `t`, `partition`: 0, `first`: 0}",
    "{`topic`: `t`, `partition`: 0, `spans`: `b9`}",
    "{`topic`: `t`, `partition`: 0, `first`: 0, `spans`: `z99999999999999999999999`}",
    "{`topic`: `t`, `partition`: 0, `first`: 0, `spans`: `77 -b0`}",
};

TEST_ROWS(a_damaged_list_says_nothing, damaged)
{
    AUTO_JSON struct json *list = list_with(test_json(*row));
    ck_assert_ptr_null(find(list, 0, 5));
}
