#include "worker/core/line.h"

#include <stdlib.h>

#include "worker/core/budget.h"

#define FRONT_BYTES (2 * MIB)
/* Sleepers of one partition that may be awake and not yet taken. It is less than half of
 * STOCK_LEAST, so that a million of them do not stop the partition's new records. */
#define WOKEN_LIMIT 48

struct line *line_find(const struct window *window, const char *name)
{
    return map_get(&window->lines, slice_of(name));
}

void line_stir(struct line *line)
{
    if (!line->in_stirred.list)
        list_append(&line->window->stirred, &line->in_stirred);
}

static void enter(struct line *line, struct ticket *ticket, int64_t rank)
{
    ticket->line = line;
    ticket->rank = rank;
    list_append(&line->front, &ticket->in_line);
}

void line_leave(struct ticket *ticket)
{
    if (ticket->line)
        line_stir(TAKE(ticket->line));
    link_remove(&ticket->in_line);
}

struct ticket *line_first(const struct line *line)
{
    LIST_FOR_EACH(ticket, &line->front, struct ticket, in_line)
        if (ticket->is_out)
            return line->sleepers == 0 ? ticket : NULL;
    return NULL;
}

static size_t front_limit_for(const struct ticket *ticket)
{
    size_t limit = FRONT_BYTES / ticket_bytes(ticket->record);
    if (limit > ticket->partition->window->size / 2)
        limit = ticket->partition->window->size / 2;
    return limit < 1 ? 1 : limit > LINE_FRONT_MAX ? LINE_FRONT_MAX : limit;
}

bool line_join(struct ticket *ticket, const char *name)
{
    struct window *window = ticket->partition->window;
    struct line *line = line_find(window, name);
    if (!line) {
        line = NEW(struct line);
        *line = (struct line){ string_copy(name), window, .front_limit = 1 };
        map_put(&window->lines, slice_of(name), line);
    }
    bool has_place = ticket->line == line;
    if (!has_place) {
        line->front_limit = front_limit_for(ticket);
        has_place = line->parked.count == 0 && line->front.count < line->front_limit;
        line_leave(ticket);
        enter(line, ticket, ++window->last_rank);
    }
    enum waiter waiter = line_first(line) == ticket ? WAITER_FIRST_IN_LINE : WAITER_IN_LINE;
    return has_place && budget_has_room_to_wait(ticket, waiter);
}

void line_park(struct ticket *ticket, enum wait wait)
{
    heap_push(&ticket->line->parked,
              (struct heap_item){ ticket->rank, ticket->offset, ticket->partition });
    line_leave(ticket);
    ticket_park(ticket, wait);
}

static void add_sleeper(struct partition *partition, struct heap_item sleeper)
{
    heap_push(&partition->sleepers, sleeper);
    list_append(&partition->window->sleepy, &partition->in_sleepy);
}

void line_add_sleeper(struct partition *partition, int64_t offset, int64_t until_unix_ms)
{
    add_sleeper(partition, (struct heap_item){ until_unix_ms, offset, NULL });
}

void line_sleep(struct ticket *ticket, enum wait wait, int64_t until_unix_ms)
{
    add_sleeper(ticket->partition,
                (struct heap_item){ until_unix_ms, ticket->offset, ticket->line });
    if (ticket->line) {
        ticket->line->sleepers++;
        ticket->partition->account->sleeping_firsts++;
    }
    line_leave(ticket);
    ticket_park(ticket, wait);
}

/* Records move up in batches, so that one fetch serves many. Without room for their runs they would
 * only be parked again, so then they come one by one. */
static void move_up(struct line *line)
{
    if (line->sleepers > 0 || line->parked.count == 0)
        return;
    const struct partition *next = line->parked.items[0].tag;
    size_t limit =
        budget_has_room_for_runs(next, line->front_limit, FRONT_BYTES) ? line->front_limit : 1;
    if (line->front.count > limit / 2)
        return;
    while (line->parked.count > 0 && line->front.count < limit) {
        struct heap_item item = heap_pop(&line->parked);
        struct ticket *ticket = partition_unpark(item.tag, item.offset);
        if (ticket)
            enter(line, ticket, item.rank);
    }
}

static void line_free(void *value)
{
    struct line *line = value;
    link_remove(&line->in_stirred);
    heap_done(&line->parked);
    free(line->name);
    free(line);
}

struct line *window_next_stirred(struct window *window)
{
    for (struct line *line; (line = LIST_POP(&window->stirred, struct line, in_stirred));) {
        move_up(line);
        if (line->front.count + line->sleepers > 0)
            return line;
        line_free(map_remove(&window->lines, slice_of(line->name)));
    }
    return NULL;
}

static void wake_sleeper(struct partition *partition)
{
    struct heap_item item = heap_pop(&partition->sleepers);
    struct ticket *ticket = partition_unpark(partition, item.offset);
    struct line *line = item.tag;
    if (ticket) {
        ticket->was_woken = true;
        partition->woken++;
    }
    if (line) {
        line->sleepers--;
        partition->account->sleeping_firsts--;
        line_stir(line);
    }
    if (line && ticket) {
        enter(line, ticket, 0);
        list_insert_after(&line->front, NULL, &ticket->in_line);
    }
}

int64_t window_wake_sleepers(struct window *window, int64_t unix_ms)
{
    int64_t next_ms = INT64_MAX;
    LIST_FOR_EACH(partition, &window->sleepy, struct partition, in_sleepy) {
        const struct heap *sleepers = &partition->sleepers;
        if (partition->woken > WOKEN_LIMIT / 2)
            continue;
        while (sleepers->count > 0 && sleepers->items[0].rank <= unix_ms &&
               partition->woken < WOKEN_LIMIT)
            wake_sleeper(partition);
        if (sleepers->count == 0)
            link_remove(&partition->in_sleepy);
        else if (sleepers->items[0].rank > unix_ms && sleepers->items[0].rank < next_ms)
            next_ms = sleepers->items[0].rank;
    }
    return next_ms;
}

void partition_leave_lines(struct partition *partition)
{
    for (size_t i = 0; i < partition->sleepers.count; i++) {
        struct line *line = partition->sleepers.items[i].tag;
        if (line) {
            line->sleepers--;
            partition->account->sleeping_firsts--;
        }
    }
    heap_done(&partition->sleepers);
    link_remove(&partition->in_sleepy);

    MAP_FOR_EACH(line, &partition->window->lines, struct line) {
        heap_remove_tagged(&line->parked, partition);
        LIST_FOR_EACH(ticket, &line->front, struct ticket, in_line)
            if (ticket->partition == partition && !ticket->is_out)
                line_leave(ticket);
        line_stir(line);
    }
}

void window_drop_lines(struct window *window)
{
    map_clear(&window->lines, line_free);
}
