#include "producer/topics/creation.h"

#include <stdlib.h>

#define ALL_CONCESSIONS (WITHOUT_RECORD_BYTES | WITHOUT_MIN_IN_SYNC | WITHOUT_REPLICAS)

struct creation creation_begin(int32_t replicas, bool has_record_bytes)
{
    return (struct creation){
        .replicas = replicas > 0 ? replicas : REPLICAS_WANTED,
        .are_replicas_given = replicas > 0,
        .has_record_bytes = has_record_bytes,
    };
}

static bool can_concede(const struct creation *creation, unsigned concessions)
{
    if ((concessions & WITHOUT_RECORD_BYTES) && !creation->has_record_bytes)
        return false;
    /* With an unknown number of replicas, any minimum of ours might be more than there are. */
    return !(concessions & WITHOUT_REPLICAS) ||
           (!creation->are_replicas_given && (concessions & WITHOUT_MIN_IN_SYNC));
}

/* A policy does not say in any standard way what it objects to. Counting up through the sets of
 * concessions tries those first that cost least. */
static bool concede(struct creation *creation)
{
    for (unsigned next = creation->concessions + 1; next <= ALL_CONCESSIONS; next++) {
        if (can_concede(creation, next)) {
            creation->concessions = next;
            return true;
        }
    }
    return false;
}

bool creation_next(struct creation *creation, enum creation_refusal refusal)
{
    switch (refusal) {
    case REFUSED_REPLICAS:
        if (creation->are_replicas_given || creation->replicas == 1)
            return false;
        creation->replicas--;
        return true;
    case REFUSED_BY_POLICY:
        return concede(creation);
    case REFUSED_OTHERWISE:
        return false;
    }
    abort();
}

int32_t creation_min_in_sync(const struct creation *creation)
{
    return (creation->replicas + 1) / 2;
}
