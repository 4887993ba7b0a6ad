#include "worker/core/budget.h"

/* Each turn costs a pause and a fetch, so it is for this much if there is room. */
#define TURN_RECORDS 64
#define TURN_BYTES (512 * KIB)
#define CREDIT_PATIENCE_MS 1000

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t allowance_of(const struct partition *partition)
{
    const struct window *window = partition->window;
    size_t others = window->bytes - partition->account->bytes;
    return (window->budget - smaller(others, window->budget)) / 2;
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
    if (partition->bytes > 0 && partition->bytes + size > share / 2)
        return 0;
    return larger(size, smaller(turn, smaller(share - partition->bytes, allowance - used)));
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
    bool is_slight = partition->bytes + size <= share_of(partition) / 4;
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
}
