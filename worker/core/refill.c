#include "worker/core/refill.h"

#include <stdlib.h>

#include "shared/base/text.h"
#include "worker/core/budget.h"
#include "worker/core/fanout.h"

#define REFILL_BYTES (2 * MIB)
#define LOOK_AHEAD_RECORDS 256

/* Whether the next records of the ticket's key will soon have their turn. */
static bool leads_key(const struct ticket *ticket)
{
    const struct ledger_entry *entry = ticket_entry(ticket);
    const struct ledger_entry *follower = ledger_follower(&ticket->partition->ledger, entry);
    if (ticket->is_batched && follower && follower->has_ticket && follower->ticket->is_batched)
        return false;
    return entry->holds_key && entry->next_of_key != NO_FOLLOWER && !entry->is_parked &&
           (entry->wait == WAIT_NOTHING || entry->wait == WAIT_SLOT);
}

static void add_leaders(const struct list *tickets, struct ticket **leaders, size_t *count)
{
    LIST_FOR_EACH(ticket, tickets, struct ticket, in_partition)
        if (leads_key(ticket))
            leaders[(*count)++] = ticket;
}

/* All keys get the same depth, so that they run out together and share the next fetch. */
static void look_ahead(struct partition *partition)
{
    AUTO_FREE struct ticket **leaders = memory_zeroed(
        partition->tickets.count + partition->wanted.count + 1, sizeof(struct ticket *));
    size_t count = 0;
    add_leaders(&partition->wanted, leaders, &count);
    add_leaders(&partition->tickets, leaders, &count);

    size_t room = budget_count_look_ahead(partition);
    size_t depth = count > 0 ? room / count + 1 : 0;
    for (size_t i = 0; i < count; i++) {
        struct ledger_entry *entry = ticket_entry(leaders[i]);
        size_t most = leaders[i]->is_batched ? SIZE_MAX : LOOK_AHEAD_RECORDS;
        for (size_t step = 0; step < depth && step < most && room > 0; step++) {
            if (!(entry = ledger_follower(&partition->ledger, entry)))
                break;
            room -= !entry->has_ticket;
            partition_want(partition, entry);
        }
    }
}

static int compare_offsets(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* One fetch is from one topic, so the partition's records and its copies take turns. */
static bool choose_copies(struct partition *partition)
{
    size_t copies = 0;
    LIST_FOR_EACH(ticket, &partition->wanted, struct ticket, in_partition)
        copies += ticket_is_copy(ticket);
    bool is_chosen = copies == partition->wanted.count || (copies > 0 && partition->copies.go_next);
    partition->copies.go_next = !is_chosen;
    return is_chosen;
}

static struct refill plan(struct partition *partition)
{
    const struct window *window = partition->window;
    struct refill refill = { memory_zeroed(partition->wanted.count, sizeof *refill.offsets),
                             .byte_limit = window->bytes < window->budget ? REFILL_BYTES : 0,
                             .is_of_copies = choose_copies(partition) };
    LIST_FOR_EACH(ticket, &partition->wanted, struct ticket, in_partition)
        if (ticket_is_copy(ticket) == refill.is_of_copies)
            refill.offsets[refill.count++] = ticket->offset;
    qsort(refill.offsets, refill.count, sizeof *refill.offsets, compare_offsets);
    return refill;
}

/* A topic gets more only when most of what it has got is taken. */
static bool may_refill(const struct partition *partition)
{
    const struct window *window = partition->window;
    return partition->account->refilled <= (window->bytes < window->budget ? REFILL_BYTES / 2 : 0);
}

struct partition *refill_begin(struct window *window, struct list *busy, struct refill *ret_refill)
{
    LIST_FOR_EACH(partition, &window->wanting, struct partition, in_wanting) {
        if (!may_refill(partition))
            continue;
        look_ahead(partition);
        link_remove(&partition->in_wanting);
        if (partition->wanted.count > 0) {
            list_append(busy, &partition->in_wanting);
            *ret_refill = plan(partition);
            return partition;
        }
    }
    return NULL;
}

struct ticket *refill_find_wanted(const struct partition *partition, int64_t offset)
{
    const struct ledger_entry *entry = ledger_find(&partition->ledger, offset);
    return entry && entry->has_ticket && !entry->ticket->record ? entry->ticket : NULL;
}

bool refill_take(struct partition *partition, struct kafka_record *record, int64_t now_us)
{
    struct ticket *ticket = refill_find_wanted(partition, record->offset);
    bool is_same = !ticket || text_equal(fingerprint_of(record).text, ticket->fingerprint.text);
    if (ticket && is_same)
        ticket_refill(ticket, record, now_us);
    else
        free(record);
    return is_same;
}

void refill_give_up(struct partition *partition, int64_t offset)
{
    struct ticket *ticket = refill_find_wanted(partition, offset);
    if (!ticket)
        return;
    struct fanout *fanout = fanout_of(partition, ticket_entry(ticket));
    if (fanout)
        fanout_end(fanout);
    ticket_take_now(ticket);
    ticket_finish(ticket);
}

void refill_end(struct partition *partition)
{
    link_remove(&partition->in_wanting);
    if (partition->wanted.count > 0)
        partition_ask_for_refill(partition);
}
