#include "tests/sim/timeline.h"

#include "shared/base/memory.h"

#define START_UNIX_US (1893456000 * SECONDS) /* 2030-01-01 */

struct event {
    int64_t moment_us;
    uint64_t number;
    event_handler *handler;
    void *subject;
};

static struct {
    int64_t now_us;
    uint64_t planned;
    struct event *heap; /* The earliest first. */
    size_t count, room;
} timeline;

int64_t now_us(void)
{
    return timeline.now_us;
}

int64_t unix_us_at(int64_t moment_us)
{
    return START_UNIX_US + moment_us;
}

static bool is_before(const struct event *a, const struct event *b)
{
    return a->moment_us != b->moment_us ? a->moment_us < b->moment_us : a->number < b->number;
}

void timeline_at(int64_t moment_us, event_handler *handler, void *subject)
{
    if (timeline.count == timeline.room) {
        timeline.room = 2 * timeline.room + 64;
        timeline.heap = memory_resize(timeline.heap, timeline.room, sizeof *timeline.heap);
    }
    const struct event event = { moment_us > now_us() ? moment_us : now_us(), timeline.planned++,
                                 handler, subject };
    size_t at = timeline.count++;
    for (; at > 0 && is_before(&event, &timeline.heap[(at - 1) / 2]); at = (at - 1) / 2)
        timeline.heap[at] = timeline.heap[(at - 1) / 2];
    timeline.heap[at] = event;
}

void timeline_after(int64_t delay_us, event_handler *handler, void *subject)
{
    timeline_at(now_us() + delay_us, handler, subject);
}

static struct event take_earliest(void)
{
    struct event *heap = timeline.heap;
    const struct event earliest = heap[0], last = heap[--timeline.count];
    size_t at = 0;
    for (size_t child = 1; child < timeline.count; at = child, child = 2 * at + 1) {
        child += child + 1 < timeline.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return earliest;
}

bool timeline_step(void)
{
    if (timeline.count == 0)
        return false;
    struct event event = take_earliest();
    timeline.now_us = event.moment_us;
    event.handler(event.subject);
    return true;
}
