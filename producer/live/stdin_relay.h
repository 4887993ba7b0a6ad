/* Passes this process's standard input on to a live run. It reads only a little ahead of what the
 * run takes. */
#pragma once

#include "producer/client/runs/feed.h"

/* Zeroed, it has read nothing. */
struct stdin_relay {
    struct buffer unsent;
    bool keeps_open; /* May be set: the end of our input is then not the end of the run's. */
    bool is_at_end;
    bool has_finished;   /* All is sent. */
    bool wants_to_leave; /* Ctrl-] was pressed on a raw terminal. */
};

/* Waits up to `timeout_ms` for input, and reads what there is. Gives whether anything happened. */
int stdin_relay_read(struct stdin_relay *input, int timeout_ms, struct error *err);
/* Sends as much as the run has room for. */
int stdin_relay_send(struct stdin_relay *input, struct feed *feed, struct error *err);
