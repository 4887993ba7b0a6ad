#include "producer/client/rerun/decision.h"

#include "shared/base/text.h"
#include "shared/record/request.h"

static struct rerun_decision decide(enum rerun_step step, const char *why)
{
    return (struct rerun_decision){ step, why, 0 };
}

static bool is_in_state(const struct json *receipt, const char *state)
{
    return text_equal(json_get_string(receipt, "state"), state);
}

/* As `status` does, this prefers the receipt's definite outcome to an ambiguous verdict. */
static const char *status_of(const struct candidate *candidate, const struct json *receipt)
{
    const char *stored =
        is_in_state(receipt, "completed") ? json_get_string(receipt, "status") : NULL;
    return candidate->status == RESULT_AMBIGUOUS && stored ? stored
                                                           : result_status_names[candidate->status];
}

/* The receipt may be ahead of the verdict, through another run id with the same idempotency key. */
static struct rerun_decision decide_by_receipt(const struct selection *selection,
                                               const struct candidate *candidate,
                                               const struct json *receipt)
{
    if (is_in_state(receipt, "unreadable"))
        return decide(RERUN_REFUSE, "its receipt comes from a later Runfleet; use that release");
    if (!is_in_state(receipt, "permitted") &&
        !text_equal(json_get_string(receipt, "request_hash"), candidate->request_hash.text))
        return decide(RERUN_REFUSE,
                      "another request holds its idempotency key; to run this one in its place, "
                      "first use `runfleet receipt resolve --permit`");
    if (is_in_state(receipt, "started") || is_in_state(receipt, "retrying") ||
        json_get_string(receipt, "lease_until"))
        return decide(RERUN_SKIP, "its operation is under way");
    if (is_in_state(receipt, "ambiguous") && !rerun_takes_status(selection, "ambiguous"))
        return decide(RERUN_REFUSE, "its operation is ambiguous, so the effect may have happened; "
                                    "check that, and then add ambiguous to --status");
    if (text_equal(json_get_string(receipt, "status"), "cancelled") &&
        !rerun_takes_status(selection, "cancelled"))
        return decide(RERUN_REFUSE, "its operation was cancelled; add cancelled to --status");
    return (struct rerun_decision){ RERUN_SEND,
                                    .starts = json_integer(json_get(receipt, "starts"), 0) };
}

struct rerun_decision rerun_decide(const struct candidates *candidates,
                                   const struct candidate *candidate, const struct json *receipt)
{
    const struct selection *selection = candidates->selection;
    bool is_named = selection_names(selection, candidate->run_id);
    const char *status = status_of(candidate, receipt);
    if (candidate->last_element_ms > candidate->standing.time_ms)
        return decide(RERUN_IGNORE, "it has run as elements since, and those count in its place");
    if (text_equal(status, "succeeded"))
        return decide(is_named ? RERUN_REFUSE : RERUN_IGNORE,
                      "it has succeeded, and a success is never repeated");
    if (!candidate->is_selected)
        return decide(is_named ? RERUN_REFUSE : RERUN_IGNORE,
                      "its latest verdict does not match the filters");
    if (!rerun_takes_status(selection, status))
        return decide(is_named ? RERUN_REFUSE : RERUN_IGNORE,
                      "a run with its status runs again only if --status names that status");
    if (candidates_know_success(candidates, candidate) ||
        text_equal(json_get_string(receipt, "status"), "succeeded"))
        return decide(is_named ? RERUN_REFUSE : RERUN_SKIP,
                      "a run with its idempotency key has succeeded, and a success is never "
                      "repeated");
    if (candidate_find_pending(candidate, &(struct copy_place){ 0 }))
        return decide(RERUN_SKIP, "it has been sent again already, and has no result yet");
    if (receipt)
        return decide_by_receipt(selection, candidate, receipt);
    /* The receipt has expired, or Redis has lost it and is about to be mended. */
    return (struct rerun_decision){ RERUN_SEND, .starts = candidate->has_receipt
                                                              ? candidate->standing.attempt
                                                              : 0 };
}

const char *rerun_objection(const struct kafka_record *record, bool ignores_deadline,
                            int64_t now_ms)
{
    DONE(request_done) struct request request = { 0 };
    bool is_request = request_decode(record->value, &request, &(struct error){ 0 }) == 0;
    if (kafka_record_header(record, HEADER_DRY_RUN).data || (is_request && request.is_dry))
        return "it is a dry run";
    if (is_request && !ignores_deadline && request.deadline_ms < now_ms)
        return "its deadline has passed; add --ignore-deadline to run it all the same";
    return NULL;
}
