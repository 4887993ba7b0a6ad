#include "worker/core/window.h"

#include <stdlib.h>
#include <string.h>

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
    if (!partition->account)
        map_put(&window->accounts, slice_of(topic), partition->account = NEW(struct account));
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
    return ready >= STOCK_LEAST && ready * window->turns.count >= window->size;
}

bool partition_wants_pause(const struct partition *partition)
{
    return partition->is_full || partition->is_stocked || partition->in_aside.list;
}

static void note_change(struct partition *partition)
{
    partition->is_stocked = has_stock(partition);
    size_t share = partition->is_full ? 2 : 1;
    partition->is_full = partition->unfinished.count * share >= partition->window->size ||
                         partition->bytes * share >= WINDOW_BYTES_MAX;
    if (!partition->in_changed.list)
        list_append(&partition->window->changed, &partition->in_changed);
}

size_t ticket_bytes(const struct kafka_record *record)
{
    return sizeof(struct ticket) + kafka_record_bytes(record);
}

static void replace_charge(struct partition *partition, size_t before, size_t after)
{
    partition->account->bytes = partition->account->bytes - before + after;
    partition->window->bytes = partition->window->bytes - before + after;
}

void partition_set_credit(struct partition *partition, size_t credit, bool is_stock)
{
    replace_charge(partition, partition->credit, credit);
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
    note_change(partition);
}

static void make_ready(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    if (ticket->past.is_kept && partition->state == PARTITION_ACTIVE) {
        /* It counts as out, so that nothing takes it meanwhile. */
        list_append(&partition->kept, &ticket->in_ready);
        ticket->is_out = true;
        partition->tickets_out++;
        return;
    }
    list_append(&partition->ready, &ticket->in_ready);
    partition->account->stock += ticket_bytes(ticket->record);
    if (partition->state == PARTITION_ACTIVE && !partition->in_turn.list)
        list_append(&partition->window->turns, &partition->in_turn);
}

static void leave_ready(struct ticket *ticket)
{
    if (ticket->in_ready.list == &ticket->partition->ready)
        ticket->partition->account->stock -= ticket_bytes(ticket->record);
    link_remove(&ticket->in_ready);
}

static void note_progress(struct partition *partition, const struct kafka_record *record)
{
    if (record->offset >= partition->noteworthy_end)
        partition->noteworthy_end = record->offset + 1;
    partition->has_news = true;
}

void partition_offer(struct partition *partition, struct kafka_record *record, int64_t now_us)
{
    if (record->offset < partition->next_offset) {
        free(record);
        return;
    }
    int64_t resume_offset = partition->next_offset;
    struct past past = handover_consult(&partition->handover, record);
    partition->next_offset = record->offset + 1;
    if (past.is_finished || past.attempts > 0)
        note_progress(partition, record);
    if (past.is_finished) {
        free(record);
        note_change(partition);
        return;
    }

    struct ticket *ticket = NEW(struct ticket);
    *ticket = (struct ticket){ record,
                               partition,
                               now_us,
                               past,
                               .resume_offset = resume_offset,
                               .holds_key = record->key.size > 0 };
    list_append(&partition->unfinished, &ticket->in_unfinished);
    partition->bytes += ticket_bytes(record);
    replace_charge(partition, 0, ticket_bytes(record));

    struct ticket *ahead =
        ticket->holds_key ? map_put(&partition->last_of_key, record->key, ticket) : NULL;
    ticket->previous_of_key = ahead;
    if (ahead)
        ahead->next_of_key = ticket;
    else
        make_ready(ticket);
    note_change(partition);
}

void partition_skip_to(struct partition *partition, int64_t offset)
{
    if (offset <= partition->next_offset)
        return;
    partition->next_offset = offset;
    note_change(partition);
}

static struct ticket *hand_out(struct ticket *ticket)
{
    ticket->is_out = true;
    ticket->partition->tickets_out++;
    if (ticket->partition->is_stocked)
        note_change(ticket->partition);
    return ticket;
}

struct ticket *window_take(struct window *window)
{
    struct partition *partition = LIST_POP(&window->turns, struct partition, in_turn);
    if (!partition)
        return NULL;
    struct ticket *ticket = LIST_FIRST(&partition->ready, struct ticket, in_ready);
    leave_ready(ticket);
    if (partition->ready.count > 0)
        list_append(&window->turns, &partition->in_turn);
    return hand_out(ticket);
}

struct partition *window_next_changed(struct window *window)
{
    return LIST_POP(&window->changed, struct partition, in_changed);
}

int64_t partition_commit_offset(const struct partition *partition)
{
    const struct ticket *oldest = LIST_FIRST(&partition->unfinished, struct ticket, in_unfinished);
    if (oldest)
        return oldest->resume_offset;
    int64_t noted =
        partition->handover.is_confirmed ? handover_next_unfinished(&partition->handover) : -1;
    return noted > partition->next_offset ? noted : partition->next_offset;
}

void partition_drain(struct partition *partition)
{
    if (partition->state == PARTITION_ACTIVE)
        partition->state = PARTITION_DRAINING;
    link_remove(&partition->in_turn);
    LIST_FOR_EACH(ticket, &partition->kept, struct ticket, in_ready)
        ticket_end_keeping(ticket, false);
}

void partition_close(struct partition *partition)
{
    partition_drain(partition);
    partition->state = PARTITION_CLOSED;
}

static void ticket_free(struct ticket *ticket)
{
    ticket->partition->bytes -= ticket_bytes(ticket->record);
    replace_charge(ticket->partition, ticket_bytes(ticket->record), 0);
    link_remove(&ticket->in_unfinished);
    leave_ready(ticket);
    free(ticket->run_id);
    free(ticket->record);
    free(ticket);
}

static void free_if_unused(struct partition *partition)
{
    if (partition->tickets_out > 0)
        return;
    link_remove(&partition->in_all);
    if (--partition->account->partitions == 0)
        free(map_remove(&partition->window->accounts, slice_of(partition->topic)));
    free(partition->topic);
    free(partition);
}

static bool is_removed(const struct partition *partition)
{
    return partition->state == PARTITION_DETACHED || partition->state == PARTITION_GONE;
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
    map_done(&partition->last_of_key);
    handover_done(&partition->handover);
    json_free(TAKE(partition->pending_notes));
    LIST_FOR_EACH(ticket, &partition->unfinished, struct ticket, in_unfinished) {
        ticket->holds_key = false;
        if (!ticket->is_out)
            ticket_free(ticket);
    }
    free_if_unused(partition);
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
}

static void leave_key(struct ticket *ticket)
{
    ticket->holds_key = false;
    ticket->previous_of_key->next_of_key = ticket->next_of_key;
    if (ticket->next_of_key)
        ticket->next_of_key->previous_of_key = ticket->previous_of_key;
    else
        map_put(&ticket->partition->last_of_key, ticket->record->key, ticket->previous_of_key);
}

/* The first of its key keeps the key, as the last owner may still be running it. */
void ticket_take_now(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    if (!ticket->in_ready.list)
        leave_key(ticket);
    leave_ready(ticket);
    if (partition->ready.count == 0)
        link_remove(&partition->in_turn);
    hand_out(ticket);
}

void ticket_count_attempts(struct ticket *ticket, int64_t attempts)
{
    ticket->past.attempts = attempts;
    note_progress(ticket->partition, ticket->record);
    if (!is_removed(ticket->partition))
        note_change(ticket->partition);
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
    if (!ticket->holds_key)
        return;
    ticket->holds_key = false;
    if (ticket->next_of_key)
        make_ready(ticket->next_of_key);
    else
        map_remove(&ticket->partition->last_of_key, ticket->record->key);
}

static void take_back(struct ticket *ticket, bool finished)
{
    struct partition *partition = ticket->partition;
    partition->tickets_out--;
    partition->tickets_publishing -= ticket->is_publishing;
    ticket->is_out = ticket->is_publishing = false;
    if (finished)
        note_progress(partition, ticket->record);
    const struct window *window = partition->window;
    if (partition->state == PARTITION_DETACHED && window->on_late_return)
        window->on_late_return(ticket, finished, window->context);
    if (finished || is_removed(partition))
        ticket_free(ticket);
    if (is_removed(partition))
        free_if_unused(partition);
    else
        note_change(partition);
}

void ticket_finish(struct ticket *ticket)
{
    ticket_release_key(ticket);
    take_back(ticket, true);
}

void ticket_give_up(struct ticket *ticket)
{
    take_back(ticket, false);
}

void ticket_end_keeping(struct ticket *ticket, bool is_finished)
{
    ticket->past.is_kept = false;
    leave_ready(ticket);
    if (is_finished) {
        ticket_finish(ticket);
        return;
    }
    ticket->is_out = false;
    ticket->partition->tickets_out--;
    make_ready(ticket);
}
