/* What publish.c keeps about a run, and what it does about a delivery report. No I/O happens here.
 */
#pragma once

#include "shared/kafka/writer.h"
#include "worker/core/key_order.h"

/* What a dead letter holds. Each step down is for a topic that has refused the one before. */
enum dead_content {
    DEAD_WITH_RESULT, /* The request, and the result if Kafka has refused that. */
    DEAD_WITH_REQUEST,
    DEAD_WITH_CAUSE,
};

/* Zeroed, nothing has been sent. */
struct publication {
    struct turn turn;
    bool awaits_turn;
    bool goes_alone; /* The record in hand was in a batch that Kafka refused. */
    bool is_buried;  /* It has had its dead letter. */
    unsigned cuts_tried;
    enum dead_content dead_content;
    const char *result_refusal; /* Kafka's words, once it has refused the result for good. */
};

enum reaction {
    REACT_GO_ON,
    REACT_WAIT,       /* And then send the same record again. */
    REACT_SEND_ALONE, /* The fault may be that of another record in its batch. */
    REACT_SHRINK,     /* Or give up, if the record cannot be made smaller. */
    REACT_GIVE_UP,
};

/* `is_at_fault` is as struct letter has it. */
enum reaction publication_react(enum delivery_outcome outcome, bool is_at_fault);

/* The next size that a result of `size` bytes is to be cut to, or 0 if all have been tried. */
size_t publication_next_cut(struct publication *publication, size_t size);
/* Takes `dead_content` down to what makes a smaller letter. Gives false if nothing does. */
bool publication_shrink_dead_letter(struct publication *publication);
