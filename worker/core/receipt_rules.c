#include "worker/core/receipt_rules.h"

/* A run that may not claim yet only looks, or its claim might run out while it waits for a slot. */
enum receipt_action receipt_question(const struct claimant *claimant)
{
    if (claimant->is_refused || !claimant->may_claim)
        return RECEIPT_PEEK;
    return claimant->is_idempotent ? RECEIPT_RECLAIM : RECEIPT_CLAIM;
}

enum receipt_move receipt_move(const struct claimant *claimant, enum receipt_answer answer)
{
    switch (answer) {
    case ANSWER_YOURS:
        return MOVE_ANNOUNCE;
    case ANSWER_ABSENT:
        return claimant->is_refused ? MOVE_REFUSE : MOVE_CLAIM;
    case ANSWER_RETRYING:
        return claimant->is_refused ? MOVE_END_RETRIES : MOVE_CLAIM;
    case ANSWER_COMPLETED:
        return MOVE_REPLAY;
    case ANSWER_AMBIGUOUS:
        return claimant->is_idempotent && !claimant->is_refused ? MOVE_CLAIM
                                                                : MOVE_REPORT_AMBIGUOUS;
    case ANSWER_CONFLICT:
        return MOVE_REPORT_CONFLICT;
    case ANSWER_UNAVAILABLE:
        return MOVE_AWAIT_RECEIPTS;
    case ANSWER_BUSY:
    case ANSWER_OVERDUE:
    case ANSWER_NOT_YOURS:
    case ANSWER_OUTDATED:
        break;
    }
    return MOVE_AWAIT_OWNER;
}

bool receipt_needs_trust(enum receipt_action action)
{
    return action == RECEIPT_PEEK || action == RECEIPT_CLAIM || action == RECEIPT_RECLAIM ||
           action == RECEIPT_START;
}
