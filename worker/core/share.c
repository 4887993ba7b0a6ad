#include "worker/core/share.h"

#include <float.h>

/* A share is ranked as if its runs went on for this long. Otherwise the share that owes a
 * millisecond less would get all the slots that are free at one moment. */
#define FORESIGHT_MS 1000

static void update_rank(struct share *share)
{
    share->rank = share->debt_ms + (double)share->slots * FORESIGHT_MS / share->weight;
}

void share_set(struct share *share, double weight, size_t slots)
{
    share->weight = weight;
    share->slots = slots;
    update_rank(share);
}

void shares_pass_time(struct list *siblings, int64_t elapsed_ms, uint64_t round)
{
    double unfaded = DEBT_FADES_MS / (double)(DEBT_FADES_MS + elapsed_ms);
    double least_ms = DBL_MAX; /* If nobody was waiting, every debt is forgiven. */
    LIST_FOR_EACH(share, siblings, struct share, in_siblings) {
        double used_ms = (double)share->slots * (double)elapsed_ms;
        share->debt_ms = (share->debt_ms + used_ms / share->weight) * unfaded;
        if (share->waited_round == round && share->debt_ms < least_ms)
            least_ms = share->debt_ms;
    }
    LIST_FOR_EACH(share, siblings, struct share, in_siblings) {
        share->debt_ms = share->debt_ms > least_ms ? share->debt_ms - least_ms : 0;
        update_rank(share);
    }
}
