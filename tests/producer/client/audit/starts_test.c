#include "producer/client/audit/starts.h"

#include "shared/base/clock.h"
#include "tests/support/test.h"

/* A story is events, a day apart, each a letter, a worker and an attempt. A worker has one claim.
 *
 *   s started   i started, and idempotent   l started, and found a's claim lapsed
 *   o started, in a record that names no claim
 *   r released   f finished   p permit   v void   w wait until receipts have expired
 *   a run again, after that attempt */
static const struct {
    const char *story;
    size_t findings;
} stories[] = {
    { "sa1fa1", 0 },          { "sa1fa1sb1fb1", 1 }, { "sa1sb1", 1 },
    { "sa1sb2", 1 },          { "sa1sb1sc1", 2 },    { "sa1ra1sb1fb1", 0 },
    { "sa1lb1fb1", 0 },       { "ia1ib2ic2", 0 },    { "sa1p-1sb2", 0 },
    { "sa1p-1sb2sc3", 1 },    { "sa1p-1v-1sb2", 1 }, { "sa1fa1w--sb1", 0 },
    { "oa1fa1ob1fb1", 1 },    { "oa1fa1oa1fa1", 1 }, { "oa1ob1fb1", 0 },
    { "sa1ob1fb1", 0 },       { "oa1fa1ob2fb2", 0 }, { "sa1a-1sb2", 0 },
    { "sa1a-1a-1sb2sc3", 1 }, { "sa1a-1sb2sc2", 1 }, { "sa1a-1sb2p-2sc3", 0 },
};

static void tell(struct starts *starts, const char *step, int64_t day)
{
    static const struct {
        const char *name, *rest;
    } kinds[128] = {
        ['s'] = { "started", "" },
        ['i'] = { "started", ",`idempotent`:true" },
        ['l'] = { "started", ",`lapsed_claims`:[`a`]" },
        ['o'] = { "started", "" },
        ['r'] = { "released", "" },
        ['f'] = { "finished", ",`receipt`:{`state`:`completed`}" },
        ['p'] = { "receipt_resolved", ",`resolution`:`permit`" },
        ['a'] = { "rerun_requested", "" },
        ['v'] = { "resolution_void", ",`resolution`:`permit`" },
    };
    size_t kind = (size_t)step[0];
    AUTO_FREE char *text = string_format(
        "{`schema`:`runfleet.audit/1`,`chain`:`%032d`,`seq`:0,`prev`:null,`event`:`%s`,`time`:`%s`,"
        "`operation_key`:`%064d`,`receipt_days`:30,`worker`:`%c`,`%s`:`%c`,`%s`:%c%s}",
        0, kinds[kind].name, clock_format(day * MS_PER_DAY).text, 0, step[1],
        kind == 'o' ? "other" : "claim", step[1], kind == 'a' ? "starts" : "attempt", step[2],
        kinds[kind].rest);
    AUTO_JSON struct json *event = test_json(text);
    AUTO_FREE char *bytes = json_print(event, JSON_COMPACT);
    struct audit_entry entry;
    struct error err;
    ASSERT_OK(audit_entry_read(slice_of(bytes), (struct place){ 0 }, &entry, &err));
    starts_take(starts, &entry);
    if (audit_entry_is(&entry, "started"))
        starts_take(starts, &entry); /* As a new chain repeats it. */
}

TEST_ROWS(only_a_start_that_nothing_explains_is_a_finding, stories)
{
    DONE(starts_done) struct starts starts = { 0 };
    int64_t day = 1;
    for (const char *step = row->story; *step; step += 3, day++) {
        if (*step == 'w')
            day += 30;
        else
            tell(&starts, step, day);
    }
    AUTO_JSON struct json *findings = starts_find_repeats(&starts);
    ck_assert_uint_eq(json_count(findings), row->findings);
}
