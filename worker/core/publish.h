/* The last stage: sends the audit record, then a dead letter if one is due, then the result. Only
 * when each is acknowledged, or refused for good and audited as such, is the record finished.
 *
 * The next record of a key starts before all that, or a key would get one run for each batch of the
 * trail. Runs whose records must stay in order therefore take turns to send them; see key_order.h.
 */
#pragma once

#include "worker/core/key_order.h"
#include "worker/core/ports.h"
#include "worker/core/step.h"

/* What a dead letter holds. Each step down is for a topic that has refused the one before. */
enum dead_content {
    DEAD_WITH_RESULT, /* The request, and the result if Kafka has refused that. */
    DEAD_WITH_REQUEST,
    DEAD_WITH_CAUSE,
};

/* Zeroed, nothing has been sent. */
struct publication {
    size_t size; /* What it adds to the engine's count of unpublished bytes. */
    int64_t began_ms;
    struct turn turn;
    struct outgoing outgoing;
    struct kafka_header headers[4];
    struct token next_run_id; /* For the unit that the results topic is bound to. */
    bool goes_alone;          /* The record in hand was in a batch that Kafka refused. */
    bool has_dead_letter;
    unsigned cuts_tried;
    enum dead_content dead_content;
    const char *result_refusal; /* Kafka's words, once it has refused the result for good. */
};

/* Leads to delay_finish(), or to run_leave() if the partition has another owner by then. */
run_step publish_begin;
void publish_done(struct run *run);

/* What a run does about a delivery report. */
enum reaction {
    REACT_GO_ON,
    REACT_WAIT,       /* And then send the same record again. */
    REACT_SEND_ALONE, /* The fault may be that of another record in its batch. */
    REACT_SHRINK,     /* Or give up, if the record cannot be made smaller. */
    REACT_GIVE_UP,
};

/* `is_at_fault` is as struct outgoing has it. */
enum reaction publication_react(enum delivery_outcome outcome, bool is_at_fault);

/* The next size that a result of `size` bytes is to be cut to, or 0 if all have been tried. */
size_t publication_next_cut(struct publication *publication, size_t size);
/* Takes `dead_content` down to what makes a smaller letter. Gives false if nothing does. */
bool publication_shrink_dead_letter(struct publication *publication);
