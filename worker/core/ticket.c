/* The life of a ticket; window.h declares all of this. */
#include <stdlib.h>

#include "worker/core/budget.h"
#include "worker/core/fanout.h"
#include "worker/core/line.h"

struct ledger_entry *ticket_entry(const struct ticket *ticket)
{
    return ledger_find(&ticket->partition->ledger, ticket->offset);
}

struct kafka_record ticket_handover_record(const struct ticket *ticket)
{
    int64_t offset = ticket->fanout ? ticket->fanout->offset : ticket->offset;
    return offset >= COPY_PLACES ? handover_name_copy(ticket->record) : *ticket->record;
}

size_t ticket_bytes(const struct kafka_record *record)
{
    return sizeof(struct ticket) + kafka_record_bytes(record);
}

const struct fingerprint *ticket_fingerprint(struct ticket *ticket)
{
    if (!*ticket->fingerprint.text)
        ticket->fingerprint = fingerprint_of(ticket->record);
    return &ticket->fingerprint;
}

static void set_wait(struct ticket *ticket, enum wait wait)
{
    ledger_set_wait(&ticket->partition->ledger, ticket_entry(ticket), wait);
}

/* Takes the ticket out of `ready` or `kept`, and out of the counts of those that wait to be taken.
 */
static void leave_queue(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    if (ticket->in_ready.list == &partition->ready)
        partition->account->stock -= ticket->bytes;
    link_remove(&ticket->in_ready);
    partition->account->refilled -= ticket->was_refilled ? ticket->bytes : 0;
    partition->woken -= ticket->was_woken;
    ticket->was_refilled = ticket->was_woken = false;
    partition_review_turn(partition);
}

void ticket_free(struct ticket *ticket)
{
    leave_queue(ticket);
    line_leave(ticket);
    budget_charge(ticket, CHARGE_NONE);
    link_remove(&ticket->in_partition);
    free(ticket->run_id);
    if (ticket->fanout)
        fanout_forget_element(ticket);
    else
        free(ticket->record);
    free(ticket);
}

/* Its bytes. */

static struct ticket *ticket_new(struct partition *partition, struct ledger_entry *entry,
                                 struct past past)
{
    struct ticket *ticket = NEW(struct ticket);
    *ticket = (struct ticket){ .partition = partition, .offset = entry->offset, .past = past };
    entry->ticket = ticket;
    entry->has_ticket = true;
    return ticket;
}

static void fill(struct ticket *ticket, struct kafka_record *record, int64_t now_us)
{
    ticket->record = record;
    ticket->bytes = ticket->fanout ? sizeof *ticket : ticket_bytes(record);
    ticket->arrived_us = now_us;
    list_append(&ticket->partition->tickets, &ticket->in_partition);
}

static uint8_t clamp_to_byte(int64_t count)
{
    return count < UINT8_MAX ? (uint8_t)count : UINT8_MAX;
}

/* Leaves only the ledger's entry. */
static void shed(struct ticket *ticket)
{
    struct ledger_entry *entry = ticket_entry(ticket);
    const struct window *window = ticket->partition->window;
    entry->run_hash = window->hash_run_id ? window->hash_run_id(ticket) : 0;
    entry->fingerprint = fingerprint_pack(ticket_fingerprint(ticket));
    entry->has_ticket = false;
    entry->attempts = clamp_to_byte(ticket->past.attempts);
    entry->deaths = clamp_to_byte(ticket->past.deaths);
    entry->is_watched = ticket->past.is_watched;
    ticket->partition->shed_bytes = ticket->bytes;
    ticket_free(ticket);
}

/* An element keeps its ticket, and lets its parent decide what becomes of the record. */
static void return_record(struct ticket *element)
{
    element->record = NULL;
    link_remove(&element->in_partition);
}

/* For a ticket that is blocked or parked. */
static void keep_or_shed(struct ticket *ticket, bool is_due_soon)
{
    if (!ticket->partition->window->parks || ticket->past.is_kept)
        budget_charge(ticket, CHARGE_ACTIVE);
    else if (ticket->fanout)
        return_record(ticket);
    else if (budget_has_spare_room(ticket, is_due_soon))
        budget_charge(ticket, CHARGE_SPARE);
    else
        shed(ticket);
}

void ticket_keep_or_shed(struct ticket *ticket)
{
    budget_charge(ticket, CHARGE_NONE);
    keep_or_shed(ticket, false);
}

struct ticket *partition_want(struct partition *partition, struct ledger_entry *entry)
{
    if (entry->has_ticket)
        return entry->ticket;
    struct fingerprint fingerprint = fingerprint_unpack(entry->fingerprint);
    const struct past past = { .is_watched = entry->is_watched,
                               .attempts = entry->attempts,
                               .deaths = entry->deaths };
    struct ticket *ticket = ticket_new(partition, entry, past);
    ticket->fingerprint = fingerprint;
    list_append(&partition->wanted, &ticket->in_partition);
    partition_ask_for_refill(partition);
    return ticket;
}

/* Its turn. */

static void make_ready(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    budget_charge(ticket, CHARGE_ACTIVE);
    if (ticket->past.is_kept && partition->state == PARTITION_ACTIVE) {
        /* It counts as out, so that nothing takes it meanwhile. */
        list_append(&partition->kept, &ticket->in_ready);
        ticket->is_out = true;
        partition->tickets_out++;
        set_wait(ticket, WAIT_NOTHING);
        return;
    }
    set_wait(ticket, WAIT_SLOT);
    list_append(&partition->ready, &ticket->in_ready);
    partition->account->stock += ticket->bytes;
    partition_review_turn(partition);
}

static struct ticket *make_due(struct partition *partition, struct ledger_entry *entry)
{
    struct ticket *ticket = partition_want(partition, entry);
    if (ticket->record)
        make_ready(ticket);
    else
        set_wait(ticket, WAIT_SLOT);
    if (ticket->fanout)
        fanout_stir(ticket->fanout);
    partition_note_change(partition);
    return ticket;
}

void ticket_add(struct partition *partition, struct kafka_record *record, struct past past,
                int64_t now_us)
{
    struct ledger_entry *entry = ledger_add(&partition->ledger, record->offset, record->key);
    budget_count_entries(partition, 1);
    ages_add(&partition->ages, record->offset, record->timestamp_ms,
             ledger_next(&partition->ledger, NULL)->offset);
    struct ticket *ticket = ticket_new(partition, entry, past);
    fill(ticket, record, now_us);
    if (entry->is_blocked) {
        set_wait(ticket, WAIT_KEY);
        keep_or_shed(ticket, false);
    } else {
        make_ready(ticket);
    }
}

struct ticket *ticket_add_element(struct partition *partition, struct past past)
{
    struct ledger_entry *entry =
        ledger_add_hashed(&partition->ledger, COPY_PLACES + partition->copies.places_used++, 0);
    entry->is_element = true;
    ledger_set_wait(&partition->ledger, entry, WAIT_SLOT);
    budget_count_entries(partition, 1);
    return ticket_new(partition, entry, past);
}

void ticket_refill(struct ticket *ticket, struct kafka_record *record, int64_t now_us)
{
    struct partition *partition = ticket->partition;
    fill(ticket, record, now_us);
    const struct ledger_entry *entry = ticket_entry(ticket);
    if (entry->awaits_elements) {
        budget_charge(ticket, CHARGE_ACTIVE);
        fanout_stir(fanout_of(partition, entry));
        return;
    }
    bool is_due = entry->wait == WAIT_SLOT && !entry->is_parked;
    if ((is_due || ticket->may_be_cancelled) && !ticket->fanout) {
        ticket->was_refilled = true;
        partition->account->refilled += ticket->bytes;
    }
    if (is_due)
        make_ready(ticket);
    else if (ticket->may_be_cancelled)
        budget_charge(ticket, CHARGE_SPARE);
    else
        keep_or_shed(ticket, true);
    partition_note_change(partition);
}

void ticket_put_back(struct ticket *ticket)
{
    ticket->may_be_cancelled = false;
    if (ticket->in_ready.list)
        return;
    leave_queue(ticket);
    ticket_keep_or_shed(ticket);
}

struct ticket *partition_unpark(struct partition *partition, int64_t offset)
{
    struct ledger_entry *entry = ledger_find(&partition->ledger, offset);
    if (!entry || !entry->is_parked)
        return NULL;
    entry->is_parked = false;
    return make_due(partition, entry);
}

/* The ticket keeps its place in its key, so that its result comes before those of later records. */
void ticket_take_now(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    struct ledger_entry *entry = ticket_entry(ticket);
    entry->is_parked = false;
    ledger_set_wait(&partition->ledger, entry, WAIT_NOTHING);
    leave_queue(ticket);
    budget_charge(ticket, CHARGE_ACTIVE);
    ticket->is_out = true;
    ticket->may_be_cancelled = false;
    partition->tickets_out++;

    const struct ledger_entry *follower = ledger_follower(&partition->ledger, entry);
    if (follower && !follower->has_ticket && budget_count_look_ahead(partition) > 0)
        partition_ask_for_refill(partition);
    if (partition->is_stocked)
        partition_note_change(partition);
}

/* While it is out. */

void ticket_note_wait(struct ticket *ticket, enum wait wait, struct task *waiter, bool is_set_aside)
{
    set_wait(ticket, wait);
    ticket->waiter = waiter;
    budget_charge(ticket, is_set_aside ? CHARGE_WAITING : CHARGE_ACTIVE);
    partition_note_change(ticket->partition);
}

void ticket_end_wait(struct ticket *ticket)
{
    ticket->awaits_turn = false;
    if (ticket->waiter)
        ticket_note_wait(ticket, WAIT_NOTHING, NULL, false);
}

void ticket_note_batched(struct ticket *ticket, bool is_batched)
{
    struct partition *partition = ticket->partition;
    partition->tickets_batched = partition->tickets_batched - ticket->is_batched + is_batched;
    ticket->is_batched = is_batched;
    partition_note_change(partition);
}

void ticket_count_attempts(struct ticket *ticket, int64_t attempts)
{
    ticket->past.attempts = attempts;
    partition_note_progress(ticket->partition, ticket->offset);
    partition_note_change(ticket->partition);
}

void ticket_begin_publishing(struct ticket *ticket)
{
    if (ticket->is_publishing || ticket->partition->state >= PARTITION_CLOSED)
        return;
    ticket->is_publishing = true;
    ticket->partition->tickets_publishing++;
}

void ticket_release_key(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    struct ledger_entry *next = ledger_release_key(&partition->ledger, ticket_entry(ticket));
    if (next && next->wait == WAIT_KEY) /* Otherwise it was taken ahead of its turn. */
        make_due(partition, next);
}

/* Its return. */

static void take_back(struct ticket *ticket)
{
    ticket->partition->tickets_out--;
    ticket->partition->tickets_publishing -= ticket->is_publishing;
    ticket->partition->tickets_batched -= ticket->is_batched;
    ticket->is_out = ticket->is_publishing = ticket->is_batched = ticket->awaits_turn = false;
    ticket->waiter = NULL;
}

void ticket_park(struct ticket *ticket, enum wait wait)
{
    struct partition *partition = ticket->partition;
    take_back(ticket);
    ticket_entry(ticket)->is_parked = true;
    set_wait(ticket, wait);
    ticket_keep_or_shed(ticket);
    partition_note_change(partition);
}

void ticket_return_to_key(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    take_back(ticket);
    line_leave(ticket);
    ticket->swept = 0;
    if (ticket_entry(ticket)->is_blocked) {
        set_wait(ticket, WAIT_KEY);
        budget_charge(ticket, CHARGE_NONE);
        keep_or_shed(ticket, true);
    } else {
        make_ready(ticket);
    }
    partition_note_change(partition);
}

void ticket_await_elements(struct ticket *ticket)
{
    take_back(ticket);
    line_leave(ticket);
    ticket_entry(ticket)->awaits_elements = true;
}

static void end(struct ticket *ticket, bool is_finished)
{
    struct partition *partition = ticket->partition;
    const struct window *window = partition->window;
    take_back(ticket);
    line_leave(ticket);
    if (partition->state == PARTITION_DETACHED && window->on_late_return)
        window->on_late_return(ticket, is_finished, window->context);
    if (is_finished || partition_is_removed(partition)) {
        ledger_finish(&partition->ledger, ticket_entry(ticket));
        budget_count_entries(partition, -1);
        ticket_free(ticket);
        fanouts_note_finish(partition);
    } else {
        set_wait(ticket, WAIT_SLOT);
        budget_charge(ticket, CHARGE_ACTIVE);
    }
    partition_note_change(partition);
    partition_free_if_unused(partition);
}

void ticket_finish(struct ticket *ticket)
{
    struct handover *handover = &ticket->partition->handover;
    handover->watched_ends -= handover->watched_ends > 0;
    if (ticket_is_copy(ticket))
        due_leave(ticket->partition, ticket->offset);
    ticket_release_key(ticket);
    partition_note_progress(ticket->partition, ticket->offset);
    end(ticket, true);
}

void ticket_give_up(struct ticket *ticket)
{
    end(ticket, false);
}

void ticket_end_keeping(struct ticket *ticket, bool is_finished)
{
    ticket->past.is_kept = false;
    leave_queue(ticket);
    if (is_finished) {
        ticket->partition->may_repeat_keys |= ticket->record->key.size > 0;
        ticket_finish(ticket);
        return;
    }
    take_back(ticket);
    make_ready(ticket);
}

/* A ticket behind its key must not wait for a review of its own once its turn comes. */
static void review_kept(struct ticket *ticket, const struct kept *present)
{
    const struct kafka_record record = ticket_handover_record(ticket);
    struct kept_state state = ticket->fanout ? kept_consult_element(present, &record, ticket->index)
                                             : kept_consult(present, &record);
    if (state.attempts > ticket->past.attempts)
        ticket_count_attempts(ticket, state.attempts);
    ticket->past.is_finished = state.is_finished;
    if (state.must_wait || state.is_finished)
        return;
    if (ticket->in_ready.list == &ticket->partition->kept) {
        ticket_end_keeping(ticket, false);
    } else if (!ticket->is_out) {
        ticket->past.is_kept = false;
        ticket_put_back(ticket);
    }
}

static struct ticket *find_finished(const struct partition *partition)
{
    LIST_FOR_EACH(ticket, &partition->kept, struct ticket, in_ready)
        if (ticket->past.is_finished)
            return ticket;
    return NULL;
}

void partition_review_kept(struct partition *partition, const struct kept *present)
{
    LIST_FOR_EACH(ticket, &partition->tickets, struct ticket, in_partition)
        if (ticket->past.is_kept)
            review_kept(ticket, present);
    for (struct ticket *ticket; (ticket = find_finished(partition));)
        ticket_end_keeping(ticket, true);
}
