#include "worker/core/publication.h"

#include <stdlib.h>

enum reaction publication_react(enum delivery_outcome outcome, bool is_at_fault)
{
    switch (outcome) {
    case DELIVERY_ACKNOWLEDGED:
        return REACT_GO_ON;
    case DELIVERY_FAILED:
        return REACT_WAIT;
    case DELIVERY_TOO_LARGE:
        return is_at_fault ? REACT_SHRINK : REACT_SEND_ALONE;
    case DELIVERY_INVALID:
    case DELIVERY_REFUSED:
        return is_at_fault ? REACT_GIVE_UP : REACT_SEND_ALONE;
    }
    abort();
}

size_t publication_next_cut(struct publication *publication, size_t size)
{
    static const size_t cuts[] = { 256 * KIB, 64 * KIB, 12 * KIB, 2 * KIB };
    while (publication->cuts_tried < ARRAY_LENGTH(cuts)) {
        size_t cut = cuts[publication->cuts_tried++];
        if (cut < size)
            return cut;
    }
    return 0;
}

bool publication_shrink_dead_letter(struct publication *publication)
{
    if (publication->dead_content == DEAD_WITH_CAUSE)
        return false;
    bool holds_result =
        publication->dead_content == DEAD_WITH_RESULT && publication->result_refusal;
    publication->dead_content = holds_result ? DEAD_WITH_REQUEST : DEAD_WITH_CAUSE;
    return true;
}
