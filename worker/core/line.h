/* Where parked records wait: in a line, or asleep until a time.
 *
 * A line holds the records that wait for one thing, such as Redis or a throttle. Those at its front
 * have runs, which find out when the wait is over. The others are parked, and move up in the order
 * of their coming. A line that has parked records always has a ticket at its front, or a sleeper.
 */
#pragma once

#include "worker/core/window.h"

/* The tickets at the front of one line. Fewer fit if they are large, or the window is small. */
#define LINE_FRONT_MAX 64

struct line {
    char *name;
    struct window *window;
    struct list front;
    size_t front_limit;
    size_t sleepers;    /* They were first, and had to be parked all the same. */
    struct heap parked; /* Tagged with their partitions. */
    struct link in_stirred;
};

struct line *line_find(const struct window *window, const char *name);
/* Puts a ticket that is out at the end of the line's front, unless it is there already. Gives
 * whether it may stay there as a run. If not, line_park() or line_sleep() has to follow. */
bool line_join(struct ticket *ticket, const char *name);
/* Does nothing unless the ticket is at the front of a line. */
void line_leave(struct ticket *ticket);
/* The first ticket of the front that has a run; NULL if there is none, or a sleeper goes first. */
struct ticket *line_first(const struct line *line);

/* These two take back a ticket that is out. It keeps its key, and its place in its line. */
void line_park(struct ticket *ticket, enum wait wait);
void line_sleep(struct ticket *ticket, enum wait wait, int64_t until_unix_ms);
/* The same for an entry that is parked, and has never had a ticket. */
void line_add_sleeper(struct partition *partition, int64_t offset, int64_t until_unix_ms);

/* Has window_next_stirred() give the line. */
void line_stir(struct line *line);
/* Gives a line whose front has changed, after parked records have moved up; or NULL. */
struct line *window_next_stirred(struct window *window);
/* Wakes the sleepers that are due, as far as there is room. Gives the time at which the next is
 * due, leaving out those that only lack room; or INT64_MAX. */
int64_t window_wake_sleepers(struct window *window, int64_t unix_ms);
/* Takes all records of a partition that have no run out of the lines. */
void partition_leave_lines(struct partition *partition);
void window_drop_lines(struct window *window);
