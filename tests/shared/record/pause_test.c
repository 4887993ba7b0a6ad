#include "shared/record/pause.h"

#include <stdlib.h>

#include "tests/support/test.h"

#define PAUSE_OF_ORDERS "{\"schema\":\"" PAUSE_SCHEMA "\",\"topic\":\"orders\",\"paused\":true}"

/* Gives whether that has changed the topic's state. */
static bool order(struct pauses *pauses, const char *topic, bool is_paused, const char *who)
{
    AUTO_JSON struct json *record = pause_record_new(topic, is_paused, who, NULL, 0);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    AUTO_FREE char *changed = pauses_apply(
        pauses, &(struct kafka_record){ .key = slice_of(topic), .value = slice_of(text) });
    if (changed)
        ck_assert_str_eq(changed, topic);
    return changed != NULL;
}

TEST(the_newest_record_of_each_topic_holds)
{
    DONE(pauses_done) struct pauses pauses = { 0 };
    ck_assert(!order(&pauses, "orders", false, "ann"));
    ck_assert(order(&pauses, "orders", true, "ann"));
    ck_assert(order(&pauses, "mail", true, "ann"));
    ck_assert(!order(&pauses, "orders", true, "bob"));
    ck_assert(order(&pauses, "mail", false, "bob"));

    ck_assert_str_eq(json_get_string(pauses_find(&pauses, "orders"), "operator"), "bob");
    ck_assert_ptr_null(pauses_find(&pauses, "mail"));
}

static const struct {
    const char *key, *value;
    int32_t partition;
    bool pauses;
} records[] = {
    { "orders", PAUSE_OF_ORDERS, .pauses = true },
    { "orders", PAUSE_OF_ORDERS, .partition = 1 },
    { "mail", PAUSE_OF_ORDERS, 0, false },
    { NULL, PAUSE_OF_ORDERS, 0, false },
    { "orders", NULL, 0, false },
    { "orders", "pause", 0, false },
    { "orders", "{\"schema\":\"runfleet.pause/2\",\"topic\":\"orders\",\"paused\":true}", 0,
      false },
    { "orders", "{\"schema\":\"" PAUSE_SCHEMA "\",\"topic\":\"orders\",\"paused\":1}", 0, false },
};

TEST_LOOP(only_a_sound_record_under_its_own_key_pauses, ARRAY_LENGTH(records), NULL)
{
    DONE(pauses_done) struct pauses pauses = { 0 };
    const struct kafka_record record = { .partition = records[_i].partition,
                                         .key = slice_of(records[_i].key),
                                         .value = slice_of(records[_i].value) };
    free(pauses_apply(&pauses, &record));
    ck_assert_uint_eq(pauses.by_topic.count, records[_i].pauses);
}
