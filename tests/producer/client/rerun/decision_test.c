#include "producer/client/rerun/decision.h"

#include "shared/base/clock.h"
#include "tests/support/test.h"

#define HASH "1111111111111111111111111111111111111111111111111111111111111111"
#define RECEIPT(state, rest) "{`state`:`" state "`,`request_hash`:`" HASH "`,`starts`:5" rest "}"
#define OF_ANOTHER(state) "{`state`:`" state "`,`request_hash`:`other`,`starts`:5}"

/* A trail is verdicts, a second apart, each a status by its initial, a run and an attempt. All are
 * of one guarded operation, and the run in question is "a". */
static const struct {
    const char *trail, *receipt, *named_status;
    enum rerun_step step;
    int64_t starts;
} cases[] = {
    { "fa1", RECEIPT("completed", ",`status`:`failed`"), NULL, RERUN_SEND, 5 },
    { "fa1ta2", NULL, NULL, RERUN_SEND, 2 },
    { "ra0", NULL, NULL, RERUN_SEND, 0 },
    { "fa1", NULL, "rejected", RERUN_IGNORE, 0 },
    { "fa1sa2", NULL, NULL, RERUN_IGNORE, 0 },
    { "sa1ra0", NULL, NULL, RERUN_SKIP, 0 },
    { "fa1sb2", NULL, NULL, RERUN_SKIP, 0 },
    { "fa1", RECEIPT("completed", ",`status`:`succeeded`"), NULL, RERUN_SKIP, 0 },
    { "fa1", RECEIPT("started", ""), NULL, RERUN_SKIP, 0 },
    { "fa1", RECEIPT("ambiguous", ""), NULL, RERUN_REFUSE, 0 },
    { "fa1", RECEIPT("completed", ",`status`:`cancelled`"), NULL, RERUN_REFUSE, 0 },
    { "fa1aa2", RECEIPT("ambiguous", ""), NULL, RERUN_IGNORE, 0 },
    { "fa1aa2", RECEIPT("ambiguous", ""), "ambiguous", RERUN_SEND, 5 },
    { "sa1aa1", NULL, "ambiguous", RERUN_IGNORE, 0 },
    { "aa1", RECEIPT("completed", ",`status`:`failed`"), NULL, RERUN_SEND, 5 },
    { "aa1", RECEIPT("completed", ",`status`:`succeeded`"), "ambiguous", RERUN_IGNORE, 0 },
    { "fa1ca1", NULL, NULL, RERUN_IGNORE, 0 },
    { "ca1", NULL, "cancelled", RERUN_SEND, 1 },
    { "ra0", OF_ANOTHER("completed"), NULL, RERUN_REFUSE, 0 },
    { "ra0", OF_ANOTHER("permitted"), NULL, RERUN_SEND, 5 },
};

static char *print_verdict(const char *step, int64_t second)
{
    const char *const *status = result_status_names;
    while (**status != step[0])
        status++;
    AUTO_FREE char *text = string_format(
        "{`event`:`finished`,`time`:`%s`,`status`:`%s`,`run_id`:`%c`,`attempt`:%c,`receipt`:%s,"
        "`source`:{`topic`:`t`},`operation_key`:`" HASH "`,`request_hash`:`" HASH "`}",
        clock_format(second * MS_PER_SECOND).text, *status, step[1], step[2],
        step[2] == '0' ? "null" : "{}");
    AUTO_JSON struct json *verdict = test_json(text);
    return json_print(verdict, JSON_COMPACT);
}

static void read_trail(const char *trail, bool is_reversed,
                       void (*take)(struct slice, struct place, void *), void *candidates)
{
    size_t count = strlen(trail) / 3;
    for (size_t i = 0; i < count; i++) {
        size_t at = is_reversed ? count - 1 - i : i;
        AUTO_FREE char *verdict = print_verdict(trail + 3 * at, (int64_t)at + 1);
        take(slice_of(verdict), (struct place){ 0 }, candidates);
    }
}

TEST_ROWS(the_latest_verdict_and_the_receipt_decide_in_whatever_order_the_trail_comes, cases)
{
    AUTO_STRINGS struct strings statuses = { 0 };
    if (row->named_status)
        strings_add(&statuses, row->named_status);
    const struct selection selection = { .filter = { ALL_TIME, .statuses = statuses } };
    AUTO_JSON struct json *receipt = row->receipt ? test_json(row->receipt) : NULL;
    for (int is_reversed = 0; is_reversed <= 1; is_reversed++) {
        DONE(candidates_done) struct candidates candidates = { .selection = &selection };
        read_trail(row->trail, is_reversed, candidates_note, &candidates);
        read_trail(row->trail, is_reversed, candidates_update, &candidates);
        const struct candidate *candidate = map_get(&candidates.by_run, slice_of("t a"));
        const struct rerun_decision decision =
            candidate ? rerun_decide(&candidates, candidate, receipt)
                      : (struct rerun_decision){ .step = RERUN_IGNORE };
        ck_assert_int_eq(decision.step, row->step);
        ck_assert_int_eq(decision.starts, row->starts);
    }
}

/* Each step of a trail is a status by its initial, and the digit of an element of the record "o",
 * or "w" for that record as a whole. */
static const struct {
    const char *trail, *named;
    const char *sent, *refused;
} families[] = {
    { "s0f1r2", "o", "12", "" },  { "s0f1r2", NULL, "12", "" }, { "s0f1r2", "o:1", "1", "" },
    { "s0f1r2", "o:0", "", "0" }, { "s0f1c2s1", "o", "", "" },  { "rw", "o", "w", "" },
    { "rws0f1s2", "o", "1", "" }, { "rws0s1s2", NULL, "", "" },
};

static void read_family(const char *trail, void (*take)(struct slice, struct place, void *),
                        void *candidates)
{
    for (size_t at = strlen(trail); at > 0; at -= 2) {
        const char step[] = { trail[at - 2], 'o', '0' };
        AUTO_FREE char *plain = print_verdict(step, (int64_t)at);
        AUTO_JSON struct json *verdict = test_json(plain);
        const struct parent parent = parent_of("o", trail[at - 1] - '0', 3);
        AUTO_FREE char *run_id = string_format("o:%zu", parent.index);
        json_put_string(verdict, "run_id", parent_is_set(&parent) ? run_id : "o");
        json_free(json_remove(verdict, "operation_key"));
        parent_describe(&parent, verdict);
        AUTO_FREE char *text = json_print(verdict, JSON_COMPACT);
        take(slice_of(text), (struct place){ 0 }, candidates);
    }
}

TEST_ROWS(the_id_of_a_record_chooses_only_its_failed_elements, families)
{
    AUTO_STRINGS struct strings run_ids = { 0 };
    DONE(selection_done) struct selection selection = { .filter = { ALL_TIME } };
    struct error err;
    if (row->named)
        strings_add(&run_ids, row->named);
    ASSERT_OK(selection_add_run_ids(&selection, &run_ids, &err));
    DONE(candidates_done) struct candidates candidates = { .selection = &selection };
    read_family(row->trail, candidates_note, &candidates);
    read_family(row->trail, candidates_update, &candidates);

    char by_step[RERUN_REFUSE + 1][8] = { "" };
    MAP_FOR_EACH(candidate, &candidates.by_run, struct candidate) {
        const struct parent parent = candidate_parent(candidate);
        char *list = by_step[rerun_decide(&candidates, candidate, NULL).step];
        list[strlen(list)] = "012w"[parent_is_set(&parent) ? parent.index : 3];
    }
    ck_assert_str_eq(by_step[RERUN_SEND], row->sent);
    ck_assert_str_eq(by_step[RERUN_REFUSE], row->refused);
}
