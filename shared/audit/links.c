/* A record that does not fit is set aside until the next of its chain comes. Whether that one
 * follows from it, or from the head, tells a hole or an edit from an insertion. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/audit/strand.h"
#include "shared/base/text.h"

static bool follows(const struct audit_entry *entry, int64_t length, const struct digest *head)
{
    return length > 0 && entry->seq == length && strcmp(entry->prev.text, head->text) == 0;
}

static void accept(struct strand *strand, const struct audit_entry *entry)
{
    seen_add(&strand->seen, &strand->verifier->spill, entry->seq, &entry->digest);
    strand->reached.length = entry->seq + 1;
    strand->reached.head = entry->digest;
    strand->head_place = entry->place;
    if (strand->is_closed && !audit_entry_is(entry, "seal"))
        strand_fault(strand, "inserted", entry->seq, &entry->place,
                     "it comes after the chain's end");
    if (!audit_entry_is(entry, "seal"))
        strand->is_closed =
            audit_entry_is(entry, "worker_stopped") || audit_entry_is(entry, "command_ended");
    seals_add(strand, entry);
}

static void call_it_a_fork(struct json *finding)
{
    if (!finding)
        return;
    json_put_string(finding, "finding", "forked");
    json_put_string(finding, "message", "from this record on, the chain has two different lines");
}

static void reject_rival(struct strand *strand, const struct audit_entry *entry)
{
    strand->branch = (struct bookmark){ .length = entry->seq + 1, .head = entry->digest };
    strand->branch_finding = strand_fault(strand, "inserted", entry->seq, &entry->place,
                                          "the chain has another record of this number");
    if (audit_entry_is(entry, "seal") && seals_is_good(strand->verifier, entry))
        call_it_a_fork(strand->branch_finding);
}

static enum seen_verdict recall(const struct strand *strand, const struct audit_entry *entry)
{
    return seen_compare(&strand->seen, &strand->verifier->spill, entry->seq, &entry->digest);
}

static void take_latecomer(struct strand *strand, const struct audit_entry *entry)
{
    switch (recall(strand, entry)) {
    case SEEN_SAME:
        strand->verifier->repeats++;
        break;
    case SEEN_OTHER:
        reject_rival(strand, entry);
        break;
    case SEEN_NEVER:
        strand_fault(strand, "reordered", entry->seq, &entry->place,
                     "it comes after record %" PRId64, strand->reached.length - 1);
        break;
    }
}

/* The chain goes on from the stray, so the fault lies before it. */
static void adopt_stray(struct strand *strand)
{
    AUTO_FREE struct audit_entry *stray = TAKE(strand->stray);
    int64_t next = strand->reached.length;
    bool was_sealed = seals_break(strand);
    strand->is_closed = false; /* The head is in doubt, and gets its finding here. */
    if (stray->seq > next) {
        strand_fault(strand, "removed", next, &stray->place,
                     "records %" PRId64 " to %" PRId64 " are missing before this place", next,
                     stray->seq - 1);
    } else if (stray->seq == next && was_sealed) {
        strand_fault(strand, "edited", next, &stray->place,
                     "it does not follow from the good seal before it");
        strand->blamed_end = next + 1;
    } else if (stray->seq == next) {
        if (strand->blamed_end != next)
            strand_fault(strand, "edited", next - 1, &strand->head_place,
                         "its digest is not the one that record %" PRId64 " holds", next);
    } else {
        struct json *finding = strand_fault(strand, "inserted", next - 1, &strand->head_place,
                                            "the chain goes on from another record of this number");
        call_it_a_fork(was_sealed ? finding : NULL);
    }
    accept(strand, stray);
}

/* The chain goes on without the stray. */
static void reject_stray(struct strand *strand)
{
    AUTO_FREE struct audit_entry *stray = TAKE(strand->stray);
    if (stray->seq < strand->reached.length)
        take_latecomer(strand, stray);
    else
        strand_fault(strand, "inserted", stray->seq, &stray->place,
                     "it lies among records that it does not follow from");
}

static void settle_stray(struct strand *strand, int64_t next_seq)
{
    int64_t seq = strand->stray->seq;
    if (strand->has_passed_stray || seq < strand->reached.length || seq >= next_seq)
        reject_stray(strand);
    else
        adopt_stray(strand);
}

static void extend(struct strand *strand, const struct audit_entry *entry)
{
    accept(strand, entry);
    if (!strand->stray)
        return;
    strand->has_passed_stray = true;
    if (follows(strand->stray, strand->reached.length, &strand->reached.head)) {
        AUTO_FREE struct audit_entry *early = TAKE(strand->stray);
        strand_fault(strand, "reordered", early->seq, &early->place,
                     "it comes before record %" PRId64, entry->seq);
        accept(strand, early);
    } else if (strand->stray->seq < strand->reached.length) {
        reject_stray(strand);
    }
}

void links_offer(struct strand *strand, const struct audit_entry *entry)
{
    const struct audit_entry *stray = strand->stray;
    int64_t next = strand->reached.length;
    if (next == 0) {
        strand->verifier->chains++;
        strand->reached.first = entry->seq;
        strand->first_place = entry->place;
        accept(strand, entry);
    } else if (follows(entry, next, &strand->reached.head)) {
        extend(strand, entry);
    } else if (stray && follows(entry, stray->seq + 1, &stray->digest)) {
        adopt_stray(strand);
        accept(strand, entry);
    } else if (stray && text_equal(entry->digest.text, stray->digest.text)) {
        strand->verifier->repeats++;
    } else if (follows(entry, strand->branch.length, &strand->branch.head)) {
        strand->branch = (struct bookmark){ .length = entry->seq + 1, .head = entry->digest };
        call_it_a_fork(TAKE(strand->branch_finding));
    } else if (entry->seq < next - 1 || (entry->seq < next && recall(strand, entry) == SEEN_SAME)) {
        take_latecomer(strand, entry);
    } else if (stray) {
        settle_stray(strand, entry->seq);
        links_offer(strand, entry);
    } else {
        strand->stray = audit_entry_copy(entry);
        strand->has_passed_stray = false;
    }
}

void links_end(struct strand *strand)
{
    if (strand->stray)
        settle_stray(strand, INT64_MAX);
}
