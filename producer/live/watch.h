/* Joins this process's standard streams to those of a live run, a step at a time. */
#pragma once

#include "producer/client/files/fd_writer.h"
#include "producer/client/runs/feed.h"
#include "producer/live/stdin_relay.h"
#include "shared/format/json.h"

/* A worker is heard of every second. */
#define WATCH_SILENCE_MS 10000

struct watch {
    /* These may be set. */
    bool passes_input; /* Also lets a run that has a terminal steer ours. */
    bool as_events;    /* It prints JSON Lines. */
    bool stops_at_gap; /* It shows nothing that follows dropped bytes. */

    struct feed feed;
    struct stdin_relay input;
    struct fd_writer writers[2]; /* By FEED_STDOUT and FEED_STDERR. */
    size_t shown_bytes[2], held_bytes[2];
    bool has_gap;
    bool has_lost_reader; /* Our output was a pipe, and that has closed. */
    struct json *verdict; /* Once the run has ended, and all before that is shown. */
    int64_t active_ms;
};

#define AUTO_WATCH DONE(watch_done)

struct watch watch_new(void);
/* Also restores the terminal. */
void watch_done(struct watch *watch);

/* Shows what is new, and passes input on. Gives whether there may be more to show at once. */
int watch_step(struct watch *watch, struct error *err);
/* Waits a moment, or until there is input. */
int watch_rest(struct watch *watch, struct error *err);
