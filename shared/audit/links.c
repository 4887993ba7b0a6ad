/* A record that does not fit is set aside until the next of its chain comes. Whether that one
 * follows from it, or from the head, tells a hole or an edit from an insertion. */
#include <inttypes.h>
#include <string.h>

#include "shared/audit/chain_state.h"
#include "shared/base/text.h"

static bool follows(const struct audit_entry *entry, int64_t length, const struct digest *head)
{
    return length > 0 && entry->seq == length && strcmp(entry->prev.text, head->text) == 0;
}

static void accept(struct chain_state *chain, const struct audit_entry *entry)
{
    seen_add(&chain->seen, &chain->verifier->spill, entry->seq, &entry->digest);
    chain->reached.length = entry->seq + 1;
    chain->reached.head = entry->digest;
    chain->head_place = entry->place;
    if (chain->is_closed && !audit_entry_is(entry, "seal"))
        chain_state_fault(chain, "inserted", entry->seq, &entry->place,
                          "it comes after the chain's end");
    if (!audit_entry_is(entry, "seal"))
        chain->is_closed =
            audit_entry_is(entry, "worker_stopped") || audit_entry_is(entry, "command_ended");
    seals_add(chain, entry);
}

static void call_it_a_fork(struct json *finding)
{
    if (!finding)
        return;
    json_put_string(finding, "finding", "forked");
    json_put_string(finding, "message", "from this record on, the chain has two different lines");
}

static void reject_rival(struct chain_state *chain, const struct audit_entry *entry)
{
    chain->branch = (struct chain_point){ .length = entry->seq + 1, .head = entry->digest };
    chain->branch_finding = chain_state_fault(chain, "inserted", entry->seq, &entry->place,
                                              "the chain has another record of this number");
    if (audit_entry_is(entry, "seal") && seals_is_good(chain->verifier, entry))
        call_it_a_fork(chain->branch_finding);
}

static enum seen_verdict recall(const struct chain_state *chain, const struct audit_entry *entry)
{
    return seen_compare(&chain->seen, &chain->verifier->spill, entry->seq, &entry->digest);
}

static void take_latecomer(struct chain_state *chain, const struct audit_entry *entry)
{
    switch (recall(chain, entry)) {
    case SEEN_SAME:
        chain->verifier->repeats++;
        break;
    case SEEN_OTHER:
        reject_rival(chain, entry);
        break;
    case SEEN_NEVER:
        chain_state_fault(chain, "reordered", entry->seq, &entry->place,
                          "it comes after record %" PRId64, chain->reached.length - 1);
        break;
    }
}

/* The chain goes on from the stray, so the fault lies before it. */
static void adopt_stray(struct chain_state *chain)
{
    AUTO_FREE struct audit_entry *stray = TAKE(chain->stray);
    int64_t next = chain->reached.length;
    bool was_sealed = seals_break(chain);
    chain->is_closed = false; /* The head is in doubt, and gets its finding here. */
    if (stray->seq > next) {
        chain_state_fault(chain, "removed", next, &stray->place,
                          "records %" PRId64 " to %" PRId64 " are missing before this place", next,
                          stray->seq - 1);
    } else if (stray->seq == next && was_sealed) {
        chain_state_fault(chain, "edited", next, &stray->place,
                          "it does not follow from the good seal before it");
        chain->blamed_end = next + 1;
    } else if (stray->seq == next) {
        if (chain->blamed_end != next)
            chain_state_fault(chain, "edited", next - 1, &chain->head_place,
                              "its digest is not the one that record %" PRId64 " holds", next);
    } else {
        struct json *finding =
            chain_state_fault(chain, "inserted", next - 1, &chain->head_place,
                              "the chain goes on from another record of this number");
        call_it_a_fork(was_sealed ? finding : NULL);
    }
    accept(chain, stray);
}

/* The chain goes on without the stray. */
static void reject_stray(struct chain_state *chain)
{
    AUTO_FREE struct audit_entry *stray = TAKE(chain->stray);
    if (stray->seq < chain->reached.length)
        take_latecomer(chain, stray);
    else
        chain_state_fault(chain, "inserted", stray->seq, &stray->place,
                          "it lies among records that it does not follow from");
}

static void settle_stray(struct chain_state *chain, int64_t next_seq)
{
    int64_t seq = chain->stray->seq;
    if (chain->has_passed_stray || seq < chain->reached.length || seq >= next_seq)
        reject_stray(chain);
    else
        adopt_stray(chain);
}

static void extend(struct chain_state *chain, const struct audit_entry *entry)
{
    accept(chain, entry);
    if (!chain->stray)
        return;
    chain->has_passed_stray = true;
    if (follows(chain->stray, chain->reached.length, &chain->reached.head)) {
        AUTO_FREE struct audit_entry *early = TAKE(chain->stray);
        chain_state_fault(chain, "reordered", early->seq, &early->place,
                          "it comes before record %" PRId64, entry->seq);
        accept(chain, early);
    } else if (chain->stray->seq < chain->reached.length) {
        reject_stray(chain);
    }
}

void links_offer(struct chain_state *chain, const struct audit_entry *entry)
{
    const struct audit_entry *stray = chain->stray;
    int64_t next = chain->reached.length;
    if (next == 0) {
        chain->verifier->chains++;
        chain->reached.first = entry->seq;
        chain->first_place = entry->place;
        accept(chain, entry);
    } else if (follows(entry, next, &chain->reached.head)) {
        extend(chain, entry);
    } else if (stray && follows(entry, stray->seq + 1, &stray->digest)) {
        adopt_stray(chain);
        accept(chain, entry);
    } else if (stray && text_equal(entry->digest.text, stray->digest.text)) {
        chain->verifier->repeats++;
    } else if (follows(entry, chain->branch.length, &chain->branch.head)) {
        chain->branch = (struct chain_point){ .length = entry->seq + 1, .head = entry->digest };
        call_it_a_fork(TAKE(chain->branch_finding));
    } else if (entry->seq < next - 1 || (entry->seq < next && recall(chain, entry) == SEEN_SAME)) {
        take_latecomer(chain, entry);
    } else if (stray) {
        settle_stray(chain, entry->seq);
        links_offer(chain, entry);
    } else {
        chain->stray = audit_entry_copy(entry);
        chain->has_passed_stray = false;
    }
}

void links_end(struct chain_state *chain)
{
    if (chain->stray)
        settle_stray(chain, INT64_MAX);
}
