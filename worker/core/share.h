/* Sharing slot time by weight: among the tenants, and among the topics of one tenant.
 *
 * A share runs up a debt for the slots that it has while a sibling waits. Debts are measured from
 * the waiting sibling that owes least, and are never negative. So a share that is idle saves up
 * nothing, and one that uses slots which nobody else wants owes nothing. */
#pragma once

#include <stdint.h>

#include "shared/base/list.h"

/* A debt fades to about a third in this time, even if it is not worked off. */
#define DEBT_FADES_MS 60000

struct share {
    struct link in_siblings;
    double weight;
    size_t slots;          /* That its runs have, or are on their way to. */
    double debt_ms;        /* Slot time, divided by the weight. */
    double rank;           /* The lowest goes first. */
    uint64_t last_turn;    /* When it last got a slot, by the caller's count. It breaks ties. */
    uint64_t waited_round; /* The caller's last round in which it had a run waiting. */
};

/* Call shares_pass_time() first, as the new figures count only from now on. */
void share_set(struct share *share, double weight, size_t slots);
/* Charges the siblings for their slots. Those whose `waited_round` is `round` were waiting. */
void shares_pass_time(struct list *siblings, int64_t elapsed_ms, uint64_t round);

static inline bool share_goes_before(const struct share *share, const struct share *sibling)
{
    return share->rank < sibling->rank ||
           (share->rank == sibling->rank && share->last_turn < sibling->last_turn);
}
