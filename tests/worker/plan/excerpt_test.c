#include "worker/plan/excerpt.h"

#include "tests/support/test.h"

#define SECRET "sk_0123456789"
#define GAP "\n...[truncated: the middle of 999 bytes]...\n"

/* A stream with a `tail` has passed its limit. What was kept of its end starts with the rest of a
 * secret and with dots, and so many bytes of `tail` still lie in the part that is only searched. */
static const struct {
    const char *head, *tail, *text;
    size_t room, searched;
} streams[] = {
    { "0123456789", NULL, "0123456789", .room = 10 },
    { "0123456789a", NULL, "01234" GAP "6789a", .room = 10 },
    { "ééééééé", NULL, "éé" GAP "éé", .room = 10 },
    { "head", "end", "head" GAP "end", .room = 900 },
    { "head", SECRET " end", "head" GAP "[REDACTED:KEY] end", .room = 900, .searched = 5 },
    { "head", "\377 sk_012", "head" GAP "\uFFFD [REDACTED:KEY]", .room = 900 },
};

TEST_ROWS(a_long_stream_shows_both_its_ends_and_no_part_of_a_secret, streams)
{
    DONE(secrets_done) struct secrets secrets = { 0 };
    secrets_add(&secrets, "key", SECRET);
    AUTO_BUFFER struct buffer tail = { 0 };
    if (row->tail) {
        buffer_add_text(&tail, "456789");
        while (tail.size + row->searched < secrets_reach(&secrets))
            buffer_add_char(&tail, '.');
        buffer_add_text(&tail, row->tail);
    }
    const struct capture capture = { .truncated = row->tail, .printed_bytes = 999, .tail = tail };
    AUTO_BUFFER struct buffer text = { 0 };
    excerpt_add(&text, row->head, &capture, &secrets, row->room);
    ck_assert_str_eq(buffer_text(&text), row->text);
}
