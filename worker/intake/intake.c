#include "worker/intake/intake.h"

#include <stdlib.h>
#include <string.h>

struct partition *intake_add(struct intake *intake, const char *topic, int32_t number,
                             int64_t next_offset)
{
    struct partition *partition = NEW(struct partition);
    partition->topic = string_copy(topic);
    partition->number = number;
    partition->next_offset = next_offset;
    partition->stored_offset = -1;
    partition->intake = intake;
    list_append(&intake->all, &partition->in_all);
    return partition;
}

struct partition *intake_find(const struct intake *intake, const char *topic, int32_t number)
{
    LIST_FOR_EACH(partition, &intake->all, struct partition, in_all)
        if (partition->number == number && strcmp(partition->topic, topic) == 0)
            return partition;
    return NULL;
}

static void note_change(struct partition *partition)
{
    size_t share = partition->is_full ? 2 : 1;
    partition->is_full = partition->unfinished.count * share >= partition->intake->window ||
                         partition->bytes * share >= WINDOW_BYTES_MAX;
    if (!partition->in_changed.list)
        list_append(&partition->intake->changed, &partition->in_changed);
}

static void make_ready(struct ticket *ticket)
{
    struct partition *partition = ticket->partition;
    list_append(&partition->ready, &ticket->in_ready);
    if (partition->state == PARTITION_ACTIVE && !partition->in_turn.list)
        list_append(&partition->intake->turns, &partition->in_turn);
}

void partition_offer(struct partition *partition, struct kafka_record *record, int64_t now_us)
{
    if (record->offset < partition->next_offset) {
        free(record);
        return;
    }
    struct ticket *ticket = NEW(struct ticket);
    *ticket = (struct ticket){ record, partition, now_us, partition->next_offset,
                               .holds_key = record->key.size > 0 };
    list_append(&partition->unfinished, &ticket->in_unfinished);
    partition->bytes += kafka_record_bytes(record);
    partition->next_offset = record->offset + 1;

    struct ticket *ahead =
        ticket->holds_key ? map_put(&partition->last_of_key, record->key, ticket) : NULL;
    if (ahead)
        ahead->next_of_key = ticket;
    else
        make_ready(ticket);
    note_change(partition);
}

struct ticket *intake_take(struct intake *intake)
{
    struct partition *partition = LIST_POP(&intake->turns, struct partition, in_turn);
    if (!partition)
        return NULL;
    struct ticket *ticket = LIST_POP(&partition->ready, struct ticket, in_ready);
    if (partition->ready.count > 0)
        list_append(&intake->turns, &partition->in_turn);
    ticket->is_out = true;
    partition->tickets_out++;
    return ticket;
}

struct partition *intake_next_changed(struct intake *intake)
{
    return LIST_POP(&intake->changed, struct partition, in_changed);
}

/* Offsets have holes. One is passed only when the record after it is finished. */
int64_t partition_commit_offset(const struct partition *partition)
{
    const struct ticket *oldest = LIST_FIRST(&partition->unfinished, struct ticket, in_unfinished);
    return oldest ? oldest->resume_offset : partition->next_offset;
}

void partition_drain(struct partition *partition)
{
    partition->state = PARTITION_DRAINING;
    link_remove(&partition->in_turn);
}

static void ticket_free(struct ticket *ticket)
{
    ticket->partition->bytes -= kafka_record_bytes(ticket->record);
    link_remove(&ticket->in_unfinished);
    link_remove(&ticket->in_ready);
    free(ticket->record);
    free(ticket);
}

static void free_if_unused(struct partition *partition)
{
    if (partition->tickets_out > 0)
        return;
    free(partition->topic);
    free(partition);
}

void partition_remove(struct partition *partition)
{
    partition->state = PARTITION_GONE;
    link_remove(&partition->in_all);
    link_remove(&partition->in_turn);
    link_remove(&partition->in_changed);
    map_done(&partition->last_of_key);
    LIST_FOR_EACH(ticket, &partition->unfinished, struct ticket, in_unfinished) {
        ticket->holds_key = false;
        if (!ticket->is_out)
            ticket_free(ticket);
    }
    free_if_unused(partition);
}

void intake_done(struct intake *intake)
{
    LIST_FOR_EACH(partition, &intake->all, struct partition, in_all)
        partition_remove(partition);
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
    ticket->is_out = false;
    if (finished || partition->state == PARTITION_GONE)
        ticket_free(ticket);
    if (partition->state == PARTITION_GONE)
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
