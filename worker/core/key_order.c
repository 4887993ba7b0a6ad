#include "worker/core/key_order.h"

#include <stdlib.h>
#include <string.h>

struct queue {
    struct list turns;
    struct buffer name;
};

static void queue_free(void *value)
{
    struct queue *queue = value;
    buffer_done(&queue->name);
    free(queue);
}

static struct buffer name_queue(const struct kafka_record *source)
{
    struct buffer name = { 0 };
    buffer_add(&name, source->topic, strlen(source->topic) + 1);
    buffer_add(&name, &source->partition, sizeof source->partition);
    buffer_add_slice(&name, source->key);
    return name;
}

bool key_order_has(const struct key_order *order, const struct kafka_record *source)
{
    AUTO_BUFFER struct buffer name = name_queue(source);
    return map_get(&order->queues, buffer_slice(&name)) != NULL;
}

void key_order_join(struct key_order *order, const struct kafka_record *source, struct turn *turn)
{
    if (source->key.size == 0)
        return;
    AUTO_BUFFER struct buffer name = name_queue(source);
    struct queue *queue = map_get(&order->queues, buffer_slice(&name));
    if (!queue) {
        queue = NEW(struct queue);
        buffer_add_slice(&queue->name, buffer_slice(&name));
        map_put(&order->queues, buffer_slice(&name), queue);
    }
    list_append(&queue->turns, &turn->link);
}

struct queue_ends key_order_leave(struct key_order *order, struct turn *turn)
{
    if (!turn->link.list)
        return (struct queue_ends){ 0 };
    struct queue *queue = CONTAINER_OF(turn->link.list, struct queue, turns);
    link_remove(&turn->link);
    const struct queue_ends ends = { LINK_OWNER(queue->turns.first, struct turn, link),
                                     LINK_OWNER(queue->turns.last, struct turn, link) };
    if (queue->turns.count == 0)
        queue_free(map_remove(&order->queues, buffer_slice(&queue->name)));
    return ends;
}

void key_order_done(struct key_order *order)
{
    map_clear(&order->queues, queue_free);
}

bool turn_has_come(const struct turn *turn)
{
    return !turn->link.list || turn->link.list->first == &turn->link;
}

size_t turn_queue_length(const struct turn *turn)
{
    return turn->link.list ? turn->link.list->count : 0;
}
