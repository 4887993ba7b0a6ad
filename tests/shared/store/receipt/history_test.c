#include "shared/store/receipt/history.h"

#include <string.h>

#include "shared/base/clock.h"
#include "tests/support/test.h"

/* A story is events in the order of their times, each a letter and its attempt:
 *
 *   s started   r released   c completed as a success   f as a failure   a reported ambiguous
 *   p permitted while ambiguous   P after a failure   o resolved as failed   v void: the last */
static const struct {
    const char *story, *state;
    int64_t starts;
} stories[] = {
    { "s1r1", NULL, 0 },
    { "s1", "ambiguous", 1 },
    { "s1r1s1", "ambiguous", 1 },
    { "s1c1", "completed", 1 },
    { "s1a1c1", "completed", 1 },
    { "a1", "ambiguous", 1 },
    { "s1a1p1", "permitted", 1 },
    { "s1a1p1v1", "ambiguous", 1 },
    { "s1a1p1c1", "completed", 1 },
    { "s1a1p1f1", "completed", 1 },
    { "s1a1p1s2", "ambiguous", 2 },
    { "s1f1P1", "permitted", 1 },
    { "s1f1P1s2r2", "permitted", 1 },
    { "s1f1P1s2", "ambiguous", 2 },
    { "s1f1P1s2c2", "completed", 2 },
    { "s1a1o1", "completed", 1 },
    { "s1a1p1s1", "ambiguous", 1 },
    { "r1s1", "ambiguous", 1 },
};

static char *write_event(const char *story, size_t index)
{
    static const struct {
        const char *name, *rest;
    } kinds[128] = {
        ['s'] = { "started", "" },
        ['r'] = { "released", "" },
        ['c'] = { "finished", ",`status`:`succeeded`,`receipt`:{`state`:`completed`}" },
        ['f'] = { "finished", ",`status`:`failed`,`receipt`:{`state`:`completed`}" },
        ['a'] = { "finished", ",`status`:`ambiguous`,`receipt`:{`state`:`ambiguous`}" },
        ['p'] = { "receipt_resolved", ",`resolution`:`permit`,`previous_state`:`ambiguous`" },
        ['P'] = { "receipt_resolved", ",`resolution`:`permit`,`previous_state`:`completed`" },
        ['o'] = { "receipt_resolved", ",`resolution`:`failed`,`justification`:`x`" },
        ['v'] = { "resolution_void", "" },
    };
    size_t kind = (size_t)story[2 * index];
    AUTO_FREE char *text = string_format(
        "{`schema`:`runfleet.audit/1`,`chain`:`%032d`,`seq`:0,`prev`:null,`event`:`%s`,`time`:`%s`,"
        "`operation_key`:`%064d`,`attempt`:%c%s}",
        0, kinds[kind].name, clock_format((int64_t)index + (kind != 'v')).text, 0,
        story[2 * index + 1], kinds[kind].rest);
    AUTO_JSON struct json *event = test_json(text);
    return json_print(event, JSON_COMPACT);
}

TEST_ROWS(a_story_gives_one_receipt_in_any_order_and_with_repeats, stories)
{
    size_t count = strlen(row->story) / 2;
    for (uint64_t round = 0, seed = 1; round < 20; round++) {
        DONE(histories_done) struct histories histories = { 0 };
        for (unsigned told = 0; told != (1U << count) - 1;) {
            size_t index = test_random(&seed, count);
            AUTO_FREE char *text = write_event(row->story, index);
            struct audit_entry entry;
            struct error err;
            ASSERT_OK(audit_entry_read(slice_of(text), (struct place){ 0 }, &entry, &err));
            histories_take(&entry, true, &histories);
            told |= 1U << index;
        }
        AUTO_JSON struct json *receipts = histories_conclude(&histories, false);
        const struct json *receipt = json_first(receipts);
        ck_assert_pstr_eq(json_get_string(receipt, "state"), row->state);
        ck_assert_int_eq(json_integer(json_get(receipt, "starts"), 0), row->starts);
    }
}

static void tell(struct histories *histories, const char *fields, bool is_evidence)
{
    AUTO_FREE char *text = string_format(
        "{`schema`:`runfleet.audit/1`,`chain`:`%032d`,`seq`:0,`prev`:null,%s,`time`:`%s`,"
        "`operation_key`:`%064d`,`attempt`:1}",
        0, fields, clock_format(1).text, 0);
    AUTO_JSON struct json *event = test_json(text);
    AUTO_FREE char *bytes = json_print(event, JSON_COMPACT);
    struct audit_entry entry;
    struct error err;
    ASSERT_OK(audit_entry_read(slice_of(bytes), (struct place){ 0 }, &entry, &err));
    histories_take(&entry, is_evidence, histories);
}

#define START_A "`event`:`started`,`claim`:`a`"
#define START_B "`event`:`started`,`claim`:`b`"
#define RELEASE_A "`event`:`released`,`claim`:`a`"
#define START_B_AFTER_A START_B ",`lapsed_claims`:[`a`]"

static const struct {
    const char *first, *second;
    bool is_second_evidence;
    const char *owner;
} claims[] = {
    { START_A, START_A, true, "a" },           { START_A, START_B, true, NULL },
    { START_A, START_B, false, NULL },         { START_A, START_B_AFTER_A, true, "b" },
    { START_A, START_B_AFTER_A, false, NULL }, { START_B, RELEASE_A, true, "b" },
    { START_A, RELEASE_A, false, "a" },
};

TEST_ROWS(a_start_goes_back_to_its_owner_only_if_no_other_may_have_begun, claims)
{
    DONE(histories_done) struct histories histories = { 0 };
    tell(&histories, row->first, true);
    tell(&histories, row->second, row->is_second_evidence);
    AUTO_JSON struct json *receipts = histories_conclude(&histories, false);
    ck_assert_str_eq(json_string(json_at(receipts, "/0/state")), "ambiguous");
    ck_assert_pstr_eq(json_string(json_at(receipts, "/0/claim")), row->owner);
}

TEST(an_operation_is_forgotten_early_only_with_its_verdict)
{
    DONE(histories_done) struct histories histories = { 0 };
    tell(&histories, START_A, true);
    AUTO_JSON struct json *none = histories_conclude(&histories, true);
    assert_json(none, "[]");
    tell(&histories, "`event`:`finished`,`receipt`:{`state`:`completed`}", true);
    AUTO_JSON struct json *one = histories_conclude(&histories, true);
    ck_assert_str_eq(json_string(json_at(one, "/0/state")), "completed");
    ck_assert_uint_eq(histories.by_operation.count, 0);
}
