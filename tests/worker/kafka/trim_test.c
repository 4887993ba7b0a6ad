#include "worker/kafka/trim.h"

#include "tests/support/test.h"

TEST(an_event_loses_its_content_and_then_its_labels_and_nothing_else)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_text(&text, "{\"labels\":{\"a\":\"b\"},\"input_digest\":\"d\",\"content\":"
                           "{\"incomplete\":[\"stdout\"],\"input\":{},\"stdout\":\"x\"}}");
    ck_assert_pstr_eq(trim_event(&text), "content");
    assert_contains(text.data, "{\"a\":\"b\"}");
    ck_assert_pstr_eq(trim_event(&text), "labels");
    ck_assert_pstr_eq(trim_event(&text), NULL);
    ck_assert_str_eq(text.data, "{\"labels\":{},\"input_digest\":\"d\",\"content\":"
                                "{\"incomplete\":[\"stdout\",\"input\"]}}");
}
