#include "shared/record/submitted.h"

#include "shared/record/request.h"
#include "shared/record/run_id.h"
#include "tests/support/test.h"

#define REQUEST "{\"unit\":\"u\",\"run_id\":\"a\"}"

static const struct {
    const char *key, *value, *header, *header_value;
    bool is_submitted;
} records[] = {
    { NULL, "junk", HEADER_SUBMITTED, "results", true },
    { "a", REQUEST, "other", "", true },
    { "a", REQUEST, HEADER_RUN_ID, "a", true },
    { "a", REQUEST, HEADER_RUN_ID, "b", false },
    { "b", REQUEST, "other", "", false },
    { NULL, REQUEST, "other", "", false },
    { "a", "{\"unit\":\"kg\",\"run_id\":\"a\",\"amount\":1}", "other", "", false },
    { "a", NULL, "other", "", false },
};

TEST_ROWS(a_request_is_known_by_its_header_or_its_key, records)
{
    const struct kafka_header header = { row->header, slice_of(row->header_value) };
    const struct kafka_record record = { "orders", .key = slice_of(row->key),
                                         .value = slice_of(row->value), &header, 1 };
    ck_assert_int_eq(record_is_submitted(&record), row->is_submitted);
}
