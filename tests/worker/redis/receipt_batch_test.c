#include "worker/redis/receipt_batch.h"

#include "tests/support/test.h"

static const struct receipt_batch_terms terms = { { "sha", 3 }, "epoch", "evictions", "bookmark",
                                                  "e1",         true,    900,         7 };

TEST(the_keys_of_all_calls_come_before_their_arguments)
{
    DONE(receipt_batch_done) struct receipt_batch batch = { 0 };
    const struct workspace head = { .revision = 2, .bytes = 30, .entries = 4, .listing = { "ab" } };
    struct receipt_request request = { RECEIPT_START, .request_hash = "h", "o1", "r1" };
    receipt_batch_add(&batch, "k1", &request, 50);
    request = (struct receipt_request){
        RECEIPT_COMPLETE,
        .request_hash = "h",
        "o2",
        "r2",
        slice_of("{}"),
        .attempt = 3,
        .commit = { "w", "f0", &head },
    };
    receipt_batch_add(&batch, "k2", &request, 60);

    struct slice command[RECEIPT_BATCH_COMMAND_WORDS];
    AUTO_BUFFER struct buffer text = { 0 };
    for (size_t i = 0, count = receipt_batch_command(&batch, &terms, command); i < count; i++)
        buffer_printf(&text, "%.*s|", (int)command[i].size, command[i].data);
    ck_assert_str_eq(text.data, "EVALSHA|sha|7|epoch|evictions|bookmark|k1|k1|k2|w|e1|1|900|7|"
                                "start|h|o1|r1|50|0|||complete|h|o2|r2|60|3|{}|f0 2 30 4 ab|");
}

static const struct {
    size_t payload_bytes, calls;
} fillings[] = { { 0, RECEIPT_BATCH_CALLS_MAX }, { RECEIPT_BATCH_FULL_BYTES / 2, 2 }, { MIB, 1 } };

TEST_ROWS(a_receipt_batch_is_full_by_its_calls_or_by_their_size, fillings)
{
    DONE(receipt_batch_done) struct receipt_batch batch = { 0 };
    AUTO_FREE char *payload = memory_zeroed(row->payload_bytes + 1, 1);
    const struct receipt_request request = { .payload = { payload, row->payload_bytes } };
    while (!receipt_batch_is_full(&batch))
        receipt_batch_add(&batch, "k", &request, 1);
    ck_assert_uint_eq(batch.count, row->calls);

    struct slice command[RECEIPT_BATCH_COMMAND_WORDS];
    ck_assert_uint_eq(receipt_batch_command(&batch, &terms, command),
                      RECEIPT_BATCH_COMMAND_WORDS -
                          (RECEIPT_BATCH_CALLS_MAX - row->calls) * RECEIPT_BATCH_WORDS_PER_CALL);
}
