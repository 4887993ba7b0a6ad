#include "shared/store/receipt/epoch_log.h"

#include "tests/support/test.h"

/* A story is records, each three characters:
 *
 *   eAB  the epoch B replaces A ("-" for none), with no notice     nX-  the notice X
 *   mXB  B replaces the current epoch, under the notice X          oX-  an objection to X */
static const struct {
    const char *story, *epoch, *notice;
} stories[] = {
    { "", "", "" },
    { "e-Ae-B", "A", "" },
    { "e-AeABeAC", "B", "" },
    { "e-AnX-", "A", "X" },
    { "e-AnX-mXB", "B", "" },
    { "e-AnX-mXBoX-", "B", "" },
    { "e-AnX-oX-mXB", "A", "" },
    { "e-AnX-oX-nY-mXB", "A", "Y" },
    { "e-AnX-nY-oX-", "A", "Y" },
    { "e-AnX-nY-mXBmYC", "C", "" },
};

static struct json *record_of(const char *step, const struct epoch_log *log)
{
    const struct token notice = { { step[1] } };
    const struct epoch first = { { (char)(step[1] == '-' ? '\0' : step[1]) } };
    const struct epoch second = { { step[2] } };
    switch (step[0]) {
    case 'e':
        return epoch_record_new(&first, &second, NULL, 0);
    case 'm':
        return epoch_record_new(&log->current, &second, &notice, 0);
    case 'n':
        return epoch_notice_new(&notice, "one", 0);
    default:
        return epoch_objection_new(&notice, "another", 0);
    }
}

TEST_ROWS(an_epoch_counts_only_while_its_notice_stands, stories)
{
    DONE(epoch_log_done) struct epoch_log log = { 0 };
    for (const char *step = row->story; *step; step += 3) {
        AUTO_JSON struct json *record = record_of(step, &log);
        AUTO_FREE char *text = json_print(record, JSON_COMPACT);
        epoch_log_add(&log, slice_of(text));
        epoch_log_add(&log, slice_of("junk"));
    }
    ck_assert_str_eq(log.current.text, row->epoch);
    ck_assert_str_eq(log.notice.text, row->notice);
}

TEST(an_epoch_from_before_bookmarks_is_known_and_has_none)
{
    DONE(epoch_log_done) struct epoch_log log = { 0 };
    epoch_log_add(
        &log, slice_of("{\"schema\":\"runfleet.epoch/1\",\"epoch\":\"1-a\",\"replaces\":null}"));
    ck_assert(epoch_log_knows(&log, &(struct epoch){ "1-a" }));
    ck_assert(!epoch_log_knows(&log, &(struct epoch){ "1-b" }));
    ck_assert(!log.has_bookmark);
}
