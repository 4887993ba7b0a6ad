#include "worker/core/receipt_rules.h"

#include "tests/support/test.h"

/* Each row is one of the table in docs/guarantees.md. */
static const struct {
    enum receipt_answer answer;
    enum receipt_move plain, idempotent, refused;
} moves[] = {
    { ANSWER_ABSENT, MOVE_CLAIM, MOVE_CLAIM, MOVE_REFUSE },
    { ANSWER_RETRYING, MOVE_CLAIM, MOVE_CLAIM, MOVE_END_RETRIES },
    { ANSWER_BUSY, MOVE_AWAIT_OWNER, MOVE_AWAIT_OWNER, MOVE_AWAIT_OWNER },
    { ANSWER_COMPLETED, MOVE_REPLAY, MOVE_REPLAY, MOVE_REPLAY },
    { ANSWER_AMBIGUOUS, MOVE_REPORT_AMBIGUOUS, MOVE_CLAIM, MOVE_REPORT_AMBIGUOUS },
    { ANSWER_CONFLICT, MOVE_REPORT_CONFLICT, MOVE_REPORT_CONFLICT, MOVE_REPORT_CONFLICT },
    { ANSWER_UNAVAILABLE, MOVE_AWAIT_RECEIPTS, MOVE_AWAIT_RECEIPTS, MOVE_AWAIT_RECEIPTS },
};

TEST_ROWS(a_receipt_has_the_first_word, moves)
{
    ck_assert_int_eq(receipt_move(&(struct claimant){ 0 }, row->answer), row->plain);
    ck_assert_int_eq(receipt_move(&(struct claimant){ .is_idempotent = true }, row->answer),
                     row->idempotent);
    ck_assert_int_eq(receipt_move(&(struct claimant){ true, true, true }, row->answer),
                     row->refused);
}

TEST(only_a_run_that_could_start_now_claims_and_only_an_idempotent_one_reclaims)
{
    for (unsigned bits = 0; bits < 8; bits++) {
        const struct claimant claimant = { bits & 1, bits & 2, bits & 4 };
        enum receipt_action wanted = bits == 4 ? RECEIPT_CLAIM : RECEIPT_PEEK;
        ck_assert_int_eq(receipt_question(&claimant), bits == 6 ? RECEIPT_RECLAIM : wanted);
    }
}
