#include "shared/record/saved_record.h"

#include <string.h>

#include "tests/support/test.h"

static const struct kafka_record nowhere = { .topic = "orders", .offset = 9 };

/* Null, empty, text, or any bytes. */
static struct slice make_bytes(uint64_t *seed, char space[static 16])
{
    static const char text[] = "{\"\\\n\r\t a\x7f";
    size_t kind = test_random(seed, 4), size = kind < 2 ? 0 : test_random(seed, 16);
    for (size_t i = 0; i < size; i++)
        space[i] = (char)(kind == 2 ? text[test_random(seed, sizeof text - 1)]
                                    : (char)test_random(seed, 256));
    return (struct slice){ kind == 0 ? NULL : space, size };
}

static void assert_same(struct slice got, struct slice wanted)
{
    ck_assert((got.data == NULL) == (wanted.data == NULL) && slice_equal(got, wanted));
}

TEST(a_saved_record_keeps_every_byte_and_its_place)
{
    for (uint64_t round = 1, seed = 7; round <= 2000; round++) {
        char space[5][16];
        const struct kafka_header headers[] = { { "h", make_bytes(&seed, space[0]) },
                                                { "\xff\xc0\x80", make_bytes(&seed, space[1]) },
                                                { "h", make_bytes(&seed, space[2]) } };
        const struct kafka_record record = {
            "orders",
            .partition = 3,
            .offset = INT64_MAX - 1,
            .timestamp_ms = (int64_t)round - 2,
            .key = make_bytes(&seed, space[3]),
            .value = make_bytes(&seed, space[4]),
            .headers = headers,
            .header_count = test_random(&seed, 4),
        };
        AUTO_JSON struct json *written = saved_record_write(&record), *line = NULL;
        AUTO_FREE char *text = json_print(written, JSON_COMPACT);
        AUTO_FREE struct kafka_record *read = NULL;
        struct error err;
        ASSERT_OK(json_parse(slice_of(text), &line, &err));
        ASSERT_OK(saved_record_read(line, &nowhere, &read, &err));
        ck_assert(read->partition == 3 && read->offset == record.offset &&
                  read->timestamp_ms == record.timestamp_ms);
        assert_same(read->key, record.key);
        assert_same(read->value, record.value);
        ck_assert_uint_eq(read->header_count, record.header_count);
        for (size_t i = 0; i < record.header_count; i++) {
            ck_assert_str_eq(read->headers[i].name, headers[i].name);
            assert_same(read->headers[i].value, headers[i].value);
        }
    }
}

static const struct {
    const char *line, *complaint;
} faults[] = {
    { "{`schema`:`runfleet.record/2`,`value`:``}", "this release reads runfleet.record/1" },
    { "{`key`:`k`}", "no `value`" },
    { "{`value`:{`a`:1}}", "`value` is an object" },
    { "{`value`:{`base64`:`?`}}", "not valid base64" },
    { "{`value`:``,`key`:17}", "`key` is a number" },
    { "{`value`:``,`partition`:2147483647}", "`partition` must be a whole number" },
    { "{`value`:``,`offset`:-1}", "`offset` must be" },
    { "{`value`:``,`timestamp`:`2030-01-01`}", "`timestamp` must be" },
    { "{`value`:``,`headers`:`a=b`}", "`headers` is a string" },
    { "{`value`:``,`headers`:[{`value`:`v`}]}", "needs a `name`" },
    { "{`value`:``,`headers`:{`a\\u0000`:`v`}}", "without NUL" },
    { "{`value`:``,`headers`:{`tries`:2}}", "the header tries is a number" },
};

TEST_ROWS(a_line_that_is_no_record_says_why, faults)
{
    AUTO_JSON struct json *line = test_json(row->line);
    struct kafka_record *read;
    struct error err;
    ASSERT_FAILS(saved_record_read(line, &nowhere, &read, &err), ERR_INVALID_REQUEST,
                 row->complaint);
}
