/* The user's terminal, and the signals that come from it. Both belong to the whole process, so this
 * state is global. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct terminal_size {
    int rows, columns;
};

/* How long a process outlives its first signal at most, whatever it waits for. */
#define TERMINAL_WIND_UP_SECONDS 10

/* From now on the first signal that would end the process is only noted. It ends the process after
 * TERMINAL_WIND_UP_SECONDS, and a second one at once. Both leave the terminal as it was. SIGPIPE is
 * ignored. */
void terminal_catch_signals(void);
void terminal_release_signals(void);
/* Gives that first signal once, and otherwise 0. */
int terminal_take_signal(void);
/* After that signal: begins the time to wind up anew, and makes it longer by `seconds`. */
void terminal_allow_seconds(int64_t seconds);
/* True at first, and again whenever the window has changed. */
bool terminal_take_resize(void);

/* Within what a run's terminal may have. False if there is no terminal, or it has no size. */
bool terminal_window(struct terminal_size *ret_window);
/* Whether reading standard input would stop the process, as it is a job in the background. */
bool terminal_is_anothers(void);

/* Both do nothing if it is so already, or if standard input is no terminal. */
void terminal_make_raw(void);
void terminal_restore(void);
bool terminal_is_raw(void);
