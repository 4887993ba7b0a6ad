/* The user's terminal, and the signals that come from it. Both belong to the whole process, so this
 * state is global. */
#pragma once

#include <stdbool.h>

struct window {
    int rows, columns;
};

/* From now on the first signal that would end the process is only noted. A second one ends it, and
 * leaves the terminal as it was. SIGPIPE is ignored. */
void terminal_catch_signals(void);
void terminal_release_signals(void);
/* Gives that first signal once, and otherwise 0. */
int terminal_take_signal(void);
/* True at first, and again whenever the window has changed. */
bool terminal_take_resize(void);

/* Within what a run's terminal may have. False if there is no terminal, or it has no size. */
bool terminal_window(struct window *ret_window);
/* Whether reading standard input would stop the process, as it is a job in the background. */
bool terminal_is_anothers(void);

/* Both do nothing if it is so already, or if standard input is no terminal. */
void terminal_make_raw(void);
void terminal_restore(void);
bool terminal_is_raw(void);
