#include "worker/core/window.h"

#include <stdlib.h>
#include <string.h>

#include "worker/core/budget.h"
#include "worker/core/fanout.h"
#include "worker/core/line.h"

struct partition *window_add(struct window *window, const char *topic, int32_t number,
                             int64_t next_offset)
{
    struct partition *partition = NEW(struct partition);
    partition->topic = string_copy(topic);
    partition->number = number;
    partition->next_offset = next_offset;
    partition->stored_offset = partition->recalled_offset = partition->noted_offset = -1;
    partition->window = window;
    partition->account = map_get(&window->accounts, slice_of(topic));
    partition->ledger.seed = window->seed;
    if (!partition->account) {
        map_put(&window->accounts, slice_of(topic), partition->account = NEW(struct account));
        partition->account->topic = string_copy(topic);
    }
    partition->account->partitions++;
    list_append(&window->all, &partition->in_all);
    return partition;
}

struct partition *window_find(const struct window *window, const char *topic, int32_t number)
{
    LIST_FOR_EACH(partition, &window->all, struct partition, in_all)
        if (partition->number == number && strcmp(partition->topic, topic) == 0)
            return partition;
    return NULL;
}

static bool has_stock(const struct partition *partition)
{
    const struct window *window = partition->window;
    size_t ready = partition->ready.count * (partition->is_stocked ? 2 : 1);
    return ready >= STOCK_LEAST && ready * window->ready_partitions >= window->size;
}

/* A paused partition reads a window of records, so that they can be cancelled. After the pause it
 * lets those go first. */
static bool must_halt(const struct partition *partition)
{
    const struct window *window = partition->window;
    if (window->pauses && pauses_find(window->pauses, partition->topic))
        return partition->ledger.unfinished >= window->size;
    return partition->is_halted && partition->ledger.waiting[WAIT_PAUSE] > 0;
}

bool partition_wants_pause(const struct partition *partition)
{
    return partition->is_full || partition->is_stocked || partition->is_halted ||
           partition->in_aside.list;
}

void partition_note_change(struct partition *partition)
{
    if (partition_is_removed(partition))
        return;
    const struct holding *active = &partition->held[CHARGE_ACTIVE];
    size_t share = partition->is_full ? 2 : 1;
    partition->is_stocked = has_stock(partition);
    partition->is_halted = must_halt(partition);
    size_t batched = partition->tickets_batched;
    size_t single = active->tickets > batched ? active->tickets - batched : 0;
    partition->is_full = single * share >= partition->window->size ||
                         active->bytes * share >= WINDOW_BYTES_MAX ||
                         !budget_has_room_for_entries(partition);
    if (!partition->in_changed.list)
        list_append(&partition->window->changed, &partition->in_changed);
}

void partition_set_credit(struct partition *partition, size_t credit, bool is_stock)
{
    budget_replace_bytes(partition, partition->credit, credit);
    partition->account->stock -= partition->credit_is_stock ? partition->credit : 0;
    partition->account->stock += is_stock ? credit : 0;
    partition->credit = credit;
    partition->credit_is_stock = is_stock;
}

void partition_set_aside(struct partition *partition, struct list *list)
{
    link_remove(&partition->in_aside);
    if (list) {
        list_append(list, &partition->in_aside);
        partition_set_credit(partition, 0, false);
    }
    partition_note_change(partition);
}

void partition_review_turn(struct partition *partition)
{
    struct window *window = partition->window;
    struct account *account = partition->account;
    bool has_turn = partition->state == PARTITION_ACTIVE && partition->ready.count > 0;
    if (has_turn == (partition->in_turn.list != NULL))
        return;
    if (has_turn) {
        list_append(&account->turns, &partition->in_turn);
        window->ready_partitions++;
    } else {
        link_remove(&partition->in_turn);
        window->ready_partitions--;
    }
    if (account->turns.count == 0)
        link_remove(&account->in_turn);
    else if (!account->in_turn.list)
        list_append(&window->turns, &account->in_turn);
}

void partition_ask_for_refill(struct partition *partition)
{
    if (partition->state == PARTITION_ACTIVE && !partition->in_wanting.list)
        list_append(&partition->window->wanting, &partition->in_wanting);
}

void partition_note_progress(struct partition *partition, int64_t offset)
{
    if (offset >= COPY_PLACES)
        return;
    if (offset >= partition->noteworthy_end)
        partition->noteworthy_end = offset + 1;
    partition->has_news = true;
}

void partition_offer(struct partition *partition, struct kafka_record *record, int64_t now_us)
{
    if (record->offset < partition->next_offset) {
        free(record);
        return;
    }
    struct past past = handover_consult(&partition->handover, record);
    partition->next_offset = record->offset + 1;
    if (past.is_finished || past.attempts > 0)
        partition_note_progress(partition, record->offset);
    partition->may_repeat_keys |= past.is_finished && record->key.size > 0;
    if (past.is_finished)
        free(record);
    else
        ticket_add(partition, record, past, now_us);
    partition_note_change(partition);
}

void partition_skip_to(struct partition *partition, int64_t offset)
{
    if (offset <= partition->next_offset)
        return;
    partition->next_offset = offset;
    partition_note_change(partition);
}

struct ticket *account_take(struct account *account)
{
    struct partition *partition = LIST_FIRST(&account->turns, struct partition, in_turn);
    list_append(&account->turns, &partition->in_turn);
    list_append(&partition->window->turns, &account->in_turn);
    struct ticket *ticket = LIST_FIRST(&partition->ready, struct ticket, in_ready);
    ticket_take_now(ticket);
    return ticket;
}

struct partition *window_next_changed(struct window *window)
{
    return LIST_POP(&window->changed, struct partition, in_changed);
}

int64_t partition_commit_offset(const struct partition *partition)
{
    const struct ledger_entry *oldest = ledger_next(&partition->ledger, NULL);
    return oldest && oldest->offset < COPY_PLACES
               ? oldest->offset
               : handover_commit_offset(&partition->handover, partition->next_offset);
}

static void add_to_notes(struct notes_writer *writer, const struct ledger_entry *entry)
{
    struct ticket *ticket = entry->has_ticket ? entry->ticket : NULL;
    struct open_span span = { entry->offset, entry->offset + 1,
                              .attempts = ticket ? ticket->past.attempts : entry->attempts };
    if (notes_writer_lists(writer))
        span.fingerprint =
            ticket ? *ticket_fingerprint(ticket) : fingerprint_unpack(entry->fingerprint);
    notes_writer_add(writer, &span);
}

struct json *partition_write_notes(struct partition *partition)
{
    const struct handover *handover = &partition->handover;
    int64_t end = handover->is_confirmed ? handover->notes->end : partition->noteworthy_end;
    size_t size = partition->window->size;
    struct notes_writer writer = { .listed_limit =
                                       size < NOTES_LISTED_MAX ? size : NOTES_LISTED_MAX };
    LEDGER_FOR_EACH(entry, &partition->ledger) {
        if (entry->offset >= end)
            break;
        add_to_notes(&writer, entry);
    }
    handover_pass_on(handover, &writer);
    return notes_writer_end(&writer, partition_commit_offset(partition), end);
}

void partition_drain(struct partition *partition)
{
    if (partition->state != PARTITION_ACTIVE)
        return;
    partition->state = PARTITION_DRAINING;
    partition_review_turn(partition);
    link_remove(&partition->in_wanting);
    partition_leave_lines(partition);
    LIST_FOR_EACH(ticket, &partition->kept, struct ticket, in_ready)
        ticket_end_keeping(ticket, false);
}

void partition_close(struct partition *partition)
{
    partition_drain(partition);
    partition->state = PARTITION_CLOSED;
}

bool partition_is_removed(const struct partition *partition)
{
    return partition->state == PARTITION_DETACHED || partition->state == PARTITION_GONE;
}

void partition_free_if_unused(struct partition *partition)
{
    if (!partition_is_removed(partition) || partition->tickets_out > 0)
        return;
    link_remove(&partition->in_all);
    fanouts_done(partition);
    if (--partition->account->partitions == 0) {
        free(partition->account->topic);
        free(map_remove(&partition->window->accounts, slice_of(partition->topic)));
    }
    ledger_done(&partition->ledger);
    ages_done(&partition->ages);
    copies_done(&partition->copies);
    free(partition->topic);
    free(partition);
}

/* The tickets that are out get a new ledger, in which they have no keys. */
static void drop_waiting_records(struct partition *partition)
{
    struct ledger rest = { 0 };
    LEDGER_FOR_EACH(entry, &partition->ledger) {
        if (entry->has_ticket && entry->ticket->is_out) {
            struct ledger_entry *copy = ledger_add(&rest, entry->offset, (struct slice){ 0 });
            copy->ticket = entry->ticket;
            copy->has_ticket = true;
        } else if (entry->has_ticket) {
            ticket_free(entry->ticket);
        }
    }
    budget_count_entries(partition, -(int64_t)(partition->ledger.unfinished - rest.unfinished));
    ledger_done(&partition->ledger);
    ages_done(&partition->ages);
    partition->ledger = rest;
}

static void remove_as(struct partition *partition, enum partition_state state)
{
    partition_drain(partition);
    partition_set_credit(partition, 0, false);
    partition->state = state;
    link_remove(&partition->in_all);
    link_remove(&partition->in_changed);
    link_remove(&partition->in_aside);
    if (state == PARTITION_DETACHED)
        list_append(&partition->window->detached, &partition->in_all);
    handover_done(&partition->handover);
    json_free(TAKE(partition->pending_notes));
    fanouts_abandon(partition);
    drop_waiting_records(partition);
    partition_free_if_unused(partition);
}

void partition_remove(struct partition *partition)
{
    remove_as(partition, PARTITION_GONE);
}

void partition_detach(struct partition *partition)
{
    remove_as(partition, PARTITION_DETACHED);
}

void window_done(struct window *window)
{
    LIST_FOR_EACH(partition, &window->all, struct partition, in_all)
        partition_remove(partition);
    window_drop_lines(window);
}
