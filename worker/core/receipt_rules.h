/* What a guarded run asks of its receipt, and what it makes of each answer. */
#pragma once

#include <stdbool.h>

enum receipt_action {
    RECEIPT_PEEK,     /* Changes nothing, but that a lease which is over shows as ambiguous. */
    RECEIPT_CLAIM,    /* Takes an operation that may start. */
    RECEIPT_RECLAIM,  /* Takes an ambiguous one too. */
    RECEIPT_START,    /* From here on, silence means ambiguous. */
    RECEIPT_RENEW,    /* Extends the lease. */
    RECEIPT_COMPLETE, /* Stores the result. */
    RECEIPT_DEFER,    /* It failed, and is to start again after a wait. */
    RECEIPT_RELEASE,  /* It provably never started. */
    RECEIPT_FORSAKE,  /* It may have started, and its end was not seen. */
};

enum receipt_answer {
    ANSWER_YOURS,    /* The action was taken. */
    ANSWER_OVERDUE,  /* So was this completion, after another had been told "ambiguous". */
    ANSWER_ABSENT,   /* It may start. */
    ANSWER_RETRYING, /* It may, and it is this very run that failed before. */
    ANSWER_BUSY,
    ANSWER_COMPLETED,
    ANSWER_AMBIGUOUS,
    ANSWER_CONFLICT,
    ANSWER_NOT_YOURS,
    ANSWER_OUTDATED,    /* The workspace is another's by now, so nothing was completed. */
    ANSWER_UNAVAILABLE, /* The action may or may not have been taken. */
};

struct claimant {
    bool is_refused; /* It will not start, whatever the receipt says. */
    bool is_idempotent;
    bool may_claim; /* It has a slot, or may claim early. */
};

enum receipt_move {
    MOVE_ANNOUNCE,    /* Have the start audited, and then start. */
    MOVE_CLAIM,       /* Get a slot, and ask again. */
    MOVE_REFUSE,      /* Report the refusal. */
    MOVE_END_RETRIES, /* The same, and complete the receipt with it. */
    MOVE_REPLAY,
    MOVE_REPORT_AMBIGUOUS,
    MOVE_REPORT_CONFLICT,
    MOVE_AWAIT_OWNER,
    MOVE_AWAIT_RECEIPTS,
};

enum receipt_action receipt_question(const struct claimant *claimant);
enum receipt_move receipt_move(const struct claimant *claimant, enum receipt_answer answer);
/* Whether the action leans on what Redis does not hold, and so needs one that is trusted. */
bool receipt_needs_trust(enum receipt_action action);
