#include "worker/core/budget.h"

#include "worker/core/fanout.h"

/* Each turn costs a pause and a fetch, so it is for this much if there is room. */
#define TURN_RECORDS 64
#define TURN_BYTES (512 * KIB)
#define CREDIT_PATIENCE_MS 1000
/* A partition may have this many windows of spare tickets, of which one is for new records. */
#define SPARE_WINDOWS 4

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t minus(size_t a, size_t b)
{
    return a - smaller(a, b);
}

static size_t active_bytes(const struct partition *partition)
{
    return partition->held[CHARGE_ACTIVE].bytes;
}

static size_t allowance_of(const struct partition *partition)
{
    const struct window *window = partition->window;
    size_t others = window->bytes - partition->account->bytes;
    return minus(window->budget, others) / 2;
}

/* A partition's part of the half that is not for those who come first. */
static size_t share_of(const struct partition *partition)
{
    return allowance_of(partition) / 2 / partition->account->partitions;
}

static bool has_enough_stock(const struct partition *partition)
{
    return partition->account->stock > 0 &&
           partition->account->stock >= allowance_of(partition) / 4;
}

/* How many bytes it may add, for records of `size`: 0, or enough for at least one. A topic that
 * holds nothing may always have one, so it can pass its allowance by one record. */
static size_t room_for(const struct partition *partition, size_t size)
{
    size_t allowance = allowance_of(partition);
    size_t used = partition->account->bytes;
    size_t turn = larger(size, smaller(TURN_RECORDS * size, TURN_BYTES));
    if (used + turn <= allowance / 2)
        return turn;
    if (used > 0 && used >= allowance)
        return 0;

    /* Only half of its share, so that its turns are not for one record each. */
    size_t share = share_of(partition);
    if (active_bytes(partition) > 0 && active_bytes(partition) + size > share / 2)
        return 0;
    return larger(size, smaller(turn, smaller(share - active_bytes(partition), allowance - used)));
}

void budget_enqueue(struct partition *partition, const struct kafka_record *like)
{
    partition->awaited_bytes = ticket_bytes(like);
    partition_set_aside(partition, &partition->window->queue);
}

bool budget_admit(struct partition *partition, const struct kafka_record *record)
{
    size_t size = ticket_bytes(record);
    if (size <= partition->credit) {
        partition_set_credit(partition, partition->credit - size, partition->credit_is_stock);
        return true;
    }
    partition_set_credit(partition, 0, false);
    /* All that pass the queue in this way make up at most half of the stock. */
    bool is_slight = active_bytes(partition) + size <= share_of(partition) / 4;
    if ((is_slight || !has_enough_stock(partition)) && room_for(partition, size) > 0)
        return true;
    budget_enqueue(partition, record);
    return false;
}

void budget_serve(struct window *window, int64_t now_ms)
{
    LIST_FOR_EACH(partition, &window->queue, struct partition, in_aside) {
        size_t room =
            has_enough_stock(partition) ? 0 : room_for(partition, partition->awaited_bytes);
        if (room == 0)
            continue;
        partition_set_aside(partition, NULL);
        partition_set_credit(partition, room, true);
        partition->credited_ms = now_ms;
    }
}

void budget_expire(struct partition *partition, int64_t now_ms)
{
    if (now_ms - partition->credited_ms >= CREDIT_PATIENCE_MS)
        partition_set_credit(partition, partition->credit, false);
    if (partition->is_full) /* Other partitions may have made room for its entries. */
        partition_note_change(partition);
}

void budget_replace_bytes(struct partition *partition, size_t before, size_t after)
{
    partition->account->bytes = partition->account->bytes - before + after;
    partition->window->bytes = partition->window->bytes - before + after;
}

static void add(struct holding *holding, const struct ticket *ticket)
{
    holding->tickets++;
    holding->bytes += ticket->bytes;
}

static void subtract(struct holding *holding, const struct ticket *ticket)
{
    holding->tickets--;
    holding->bytes -= ticket->bytes;
}

static void move_between(struct holding *held, const struct ticket *ticket, enum charge charge)
{
    if (ticket->charge != CHARGE_NONE)
        subtract(&held[ticket->charge], ticket);
    if (charge != CHARGE_NONE)
        add(&held[charge], ticket);
}

void budget_charge(struct ticket *ticket, enum charge charge)
{
    struct partition *partition = ticket->partition;
    move_between(partition->held, ticket, charge);
    move_between(partition->window->held, ticket, charge);
    if (ticket->charge == CHARGE_WAITING)
        subtract(&partition->account->waiting, ticket);
    if (charge == CHARGE_WAITING)
        add(&partition->account->waiting, ticket);
    budget_replace_bytes(partition, ticket->charge == CHARGE_ACTIVE ? ticket->bytes : 0,
                         charge == CHARGE_ACTIVE ? ticket->bytes : 0);
    ticket->charge = charge;
    if (ticket->fanout) /* Its parent's charge follows. */
        fanout_stir(ticket->fanout);
}

void budget_count_entries(struct partition *partition, int64_t change)
{
    partition->account->entries += (size_t)change;
    partition->window->entries += (size_t)change;
}

/* Each partition may have a window of entries. One that was full waits for room for many. */
bool budget_has_room_for_entries(const struct partition *partition)
{
    const struct window *window = partition->window;
    size_t used = partition->account->entries;
    size_t allowance = minus(LEDGER_ENTRIES_MAX, window->entries - used) / 2;
    return partition->ledger.unfinished < window->size ||
           used + (partition->is_full ? window->size : 0) < allowance;
}

static bool has_room_to_wait(const struct partition *partition, struct holding more,
                             enum waiter waiter)
{
    const struct window *window = partition->window;
    const struct holding *all = &window->held[CHARGE_WAITING];
    const struct holding *own = &partition->account->waiting;
    size_t tickets_left = minus(window->size, all->tickets - own->tickets);
    size_t bytes_left = minus(WAITING_RUNS_BYTES_MAX, all->bytes - own->bytes);
    return own->tickets + more.tickets <= tickets_left * waiter / 4 &&
           own->bytes + more.bytes <= bytes_left * waiter / 4;
}

bool budget_has_room_for_runs(const struct partition *partition, size_t count, size_t bytes)
{
    return has_room_to_wait(partition, (struct holding){ count, bytes }, WAITER_IN_LINE);
}

bool budget_has_room_to_wait(const struct ticket *ticket, enum waiter waiter)
{
    return (waiter == WAITER_FIRST_IN_LINE && ticket->partition->account->waiting.tickets == 0) ||
           has_room_to_wait(ticket->partition, (struct holding){ 1, ticket->bytes }, waiter);
}

/* As with an allowance, half goes to whichever partitions come first, and half in equal shares. */
static size_t spare_bytes_left(const struct partition *partition)
{
    const struct window *window = partition->window;
    size_t used = partition->held[CHARGE_SPARE].bytes;
    size_t for_first = smaller(minus(SPARE_BYTES_MAX / 2, window->held[CHARGE_SPARE].bytes),
                               minus(SPARE_BYTES_MAX / 4, used));
    return larger(for_first, minus(SPARE_BYTES_MAX / 2 / window->all.count, used));
}

bool budget_has_spare_room(const struct ticket *ticket, bool is_due_soon)
{
    const struct partition *partition = ticket->partition;
    const struct holding *spare = &partition->held[CHARGE_SPARE];
    size_t windows = is_due_soon ? SPARE_WINDOWS : 1;
    return spare->tickets < windows * partition->window->size &&
           ticket->bytes + (is_due_soon ? 0 : spare->bytes) <= spare_bytes_left(partition);
}

size_t budget_count_look_ahead(const struct partition *partition)
{
    size_t places =
        minus(SPARE_WINDOWS * partition->window->size, partition->held[CHARGE_SPARE].tickets);
    size_t fitting = spare_bytes_left(partition) / larger(partition->shed_bytes, 1);
    return minus(smaller(places, fitting), partition->wanted.count);
}
