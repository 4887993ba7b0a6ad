#include "producer/client/audit/run_counts.h"

#include "shared/base/clock.h"
#include "tests/support/test.h"

static void take(struct run_counts *counts, const char *event, int64_t time_ms, char who)
{
    AUTO_FREE char *written = string_format(
        "{`schema`:`runfleet.audit/1`,`chain`:`%032d`,`seq`:0,`prev`:null,`event`:`%s`,`time`:`%s`,"
        "`operation_key`:`key`,`status`:`ambiguous`,`operator`:`%c`}",
        0, event, clock_format(time_ms).text, who);
    AUTO_JSON struct json *record = test_json(written);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    struct audit_entry entry;
    struct error err;
    ASSERT_OK(audit_entry_read(slice_of(text), (struct place){ 0 }, &entry, &err));
    run_counts_take(&entry, true, counts);
}

/* An operator's letter and a time for each record: a small letter resolves, and a capital voids. */
static const struct {
    const char *story, *resolved_by;
} races[] = {
    { "a1", "a" },     { "a1A1", NULL },  { "a1b2", "b" },   { "b2a1", "b" },
    { "a1b2B2", "a" }, { "b2a1B2", "a" }, { "b2B2a1", "a" }, { "a1b1B1", "a" },
};

TEST_ROWS(a_report_names_the_last_resolution_that_is_not_void, races)
{
    const struct filter filter = { .period = ALL_TIME };
    DONE(run_counts_done) struct run_counts counts = { .filter = &filter };
    take(&counts, "finished", 0, '-');
    for (const char *at = row->story; *at; at += 2)
        take(&counts, *at >= 'a' ? "receipt_resolved" : "resolution_void", at[1] - '0',
             (char)(*at | ' '));
    AUTO_JSON struct json *summary = run_counts_describe(&counts);
    ck_assert_ptr_nonnull(json_at(summary, "/ambiguous/0"));
    ck_assert_pstr_eq(json_string(json_at(summary, "/ambiguous/0/resolved/operator")),
                      row->resolved_by);
}

static void take_element(struct run_counts *counts, const char *parent_id, int index)
{
    AUTO_FREE char *written = string_format(
        "{`event`:`finished`,`time`:`2030-01-01T00:00:00Z`,`status`:`succeeded`,`run_id`:`%s:%d`,"
        "`source`:{`topic`:`%s`},`parent`:{`run_id`:`%s`,`index`:%d,`count`:3}}",
        parent_id, index, parent_id, parent_id, index);
    AUTO_JSON struct json *record = test_json(written);
    AUTO_FREE char *text = json_print(record, JSON_COMPACT);
    run_counts_take(&(struct audit_entry){ slice_of(text), .event = "finished" }, true, counts);
}

TEST(each_element_counts_once_and_is_chosen_by_the_id_of_its_record)
{
    AUTO_STRINGS struct strings run_ids = { 0 };
    strings_add(&run_ids, "wanted");
    const struct filter filter = { ALL_TIME, .run_ids = run_ids };
    DONE(run_counts_done) struct run_counts counts = { .filter = &filter };
    for (int i = 0; i < 5; i++)
        take_element(&counts, "wanted", i % 3);
    take_element(&counts, "other", 0);
    AUTO_JSON struct json *summary = run_counts_describe(&counts);
    assert_json(json_get(summary, "runs"), "3");
}
