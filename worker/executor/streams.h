/* The worker's ends of a step's standard input, output and error. */
#pragma once

#include "worker/loop/loop.h"
#include "worker/plan/plan.h"

/* Lets somebody watch a run's main steps, and type to them, while they run. */
struct console {
    void (*hear)(struct console *console, bool is_errors, struct slice bytes);
    struct buffer typed; /* Sent after the step's own input. */
    bool is_open;        /* More may be typed. */
};

struct input_pipe {
    struct watch watch;
    struct slice rest;
    bool is_watched;
};

/* Output past the limit is read and dropped, so that a step never blocks on a full pipe. */
struct output_pipe {
    struct watch watch;
    struct capture *capture;
    size_t limit;
    bool keeps_end, keeps_tail;
    struct streams *streams;
};

struct streams {
    struct loop *loop;
    struct console *console; /* NULL if nobody follows this step. */
    struct input_pipe input;
    struct output_pipe outputs[2];
};

void streams_init(struct streams *streams, struct loop *loop);

/* Makes the pipes, and gives the step's ends to the caller. Leaves the cause in errno. */
int streams_open(struct streams *streams, const struct step *step, struct step_outcome *outcome,
                 struct console *console, int ret_fds[STREAM_COUNT]);
/* Call it when the console has changed. */
void streams_feed(struct streams *streams);

/* Takes what is left in the pipes, and closes them. */
void streams_close(struct streams *streams);
