#include "shared/record/rerun.h"

#include "shared/record/deferred.h"
#include "shared/record/run_id.h"
#include "tests/support/test.h"

static const struct kafka_header forged[] = {
    { "runfleet-schema", { "runfleet.deferred/1", 19 } },
    { "runfleet-rerun-starts", { "9", 1 } },
    { "runfleet-ignore-deadline", { "1", 1 } },
};
static const struct kafka_record original = { "orders", 2, 7, .headers = forged,
                                              .header_count = ARRAY_LENGTH(forged) };

TEST(only_the_newest_trailer_asks_for_a_rerun)
{
    AUTO_FREE struct kafka_record *first =
        rerun_copy(&original, "deferred", "a", "d1", (struct rerun){ 1, true });
    AUTO_FREE struct kafka_record *second =
        rerun_copy(first, "deferred", "a", "d2", (struct rerun){ 2, false });
    AUTO_FREE struct kafka_record *resent = deferred_copy(second, "deferred", "a", "receipt:k");
    ck_assert(rerun_read(first).starts == 1 && rerun_read(first).ignores_deadline);
    ck_assert(rerun_read(second).starts == 2 && !rerun_read(second).ignores_deadline);
    ck_assert(rerun_read(resent).starts == 0 && !rerun_read(resent).ignores_deadline);

    AUTO_FREE struct kafka_record *opened = deferred_open(second);
    ck_assert_str_eq(opened->topic, "orders");
    ck_assert_uint_eq(second->header_count, first->header_count);
}

static struct token next_id(const char *sent_from)
{
    AUTO_JSON struct json *verdict = test_json("{`status`:`failed`,`attempt`:1}");
    json_put_string(verdict, "redriven_from", sent_from);
    return run_id_after(verdict, "key");
}

TEST(each_rerun_is_a_new_outcome_for_a_chained_topic_and_a_redrive_is_none)
{
    ck_assert_str_eq(next_id(NULL).text, next_id("dead:0:1").text);
    ck_assert_str_ne(next_id(NULL).text, next_id(RERUN_PREFIX "1").text);
    ck_assert_str_ne(next_id(RERUN_PREFIX "1").text, next_id(RERUN_PREFIX "2").text);
}
