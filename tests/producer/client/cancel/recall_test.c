#include "producer/client/cancel/recall.h"

#include "shared/base/text.h"
#include "shared/record/control.h"
#include "shared/record/deferred.h"
#include "tests/support/test.h"

#define SHARE ((size_t)CANCELS_MAX / 100 * RECALL_SHARE_PERCENT)

static const struct kafka_record plain;
static const struct kafka_header sent_again = { HEADER_REDRIVE, { "rerun:1", 7 } };
static const struct kafka_record later = { .timestamp_ms = INT64_MAX,
                                           .headers = &sent_again,
                                           .header_count = 1 };

static void add(struct recall *recall, const char *run_id, const char *scope, const char *name)
{
    AUTO_JSON struct json *record = control_new(CONTROL_CANCEL, run_id, "somebody");
    json_put_string(record, scope, name);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    recall_add(recall, slice_of(text));
}

TEST(only_a_cancellation_that_is_sure_to_apply_covers_a_record)
{
    DONE(recall_done) struct recall recall = { 0 };
    add(&recall, "any", "tenant", NULL);
    add(&recall, "here", "topic", "t");
    add(&recall, "shop's", "tenant", "shop");
    ck_assert(recall_covers(&recall, "t", "any", &plain));
    ck_assert(recall_covers(&recall, "t", "here", &plain));
    ck_assert(!recall_covers(&recall, "u", "here", &plain));
    ck_assert(!recall_covers(&recall, "t", "shop's", &plain));
    ck_assert(!recall_covers(&recall, "t", "any", &later));
}

TEST(room_comes_back_only_up_to_the_oldest_cancellation_that_is_needed)
{
    DONE(recall_done) struct recall recall = { 0 };
    for (int i = 0; i < 10; i++)
        add(&recall, text_of_integer(i).text, "topic", "t");
    ck_assert(recall_has_room(&recall, SHARE - 10, 0) && !recall_has_room(&recall, SHARE - 9, 0));
    recall_pin(&recall, "2", &later);
    recall_pin(&recall, "4", &plain);
    recall_drop_spent(&recall);
    ck_assert(recall_has_room(&recall, SHARE - 6, 0) && !recall_has_room(&recall, SHARE - 5, 0));
}
