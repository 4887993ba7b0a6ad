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
    size_t size; /* Of all that streams_send() was given last. */
    bool is_watched;
};

/* Output past the limit is read and dropped, so that a step never blocks on a full pipe. */
struct output_pipe {
    struct watch watch;
    struct capture *capture; /* NULL while the output is dropped. */
    size_t limit;
    bool keeps_end, keeps_tail;
    struct streams *streams;
};

struct streams {
    struct loop *loop;
    struct console *console; /* NULL if nobody follows this step. */
    /* Set it before streams_open(), for a step that is sent more than its own input. It then gets
     * the standard output, and the standard input stays open. */
    void (*sift)(struct streams *streams, struct slice chunk);
    struct input_pipe input;
    struct output_pipe outputs[2];
};

void streams_init(struct streams *streams, struct loop *loop);

/* Makes the pipes, and gives the step's ends to the caller. Leaves the cause in errno. */
int streams_open(struct streams *streams, const struct step *step, struct step_outcome *outcome,
                 struct console *console, int ret_fds[STREAM_COUNT]);
/* Call it when the console has changed. */
void streams_feed(struct streams *streams);

/* The rest is for a step that has `sift`. */
/* From now on the output goes to `outcome`, within the limits of `step`; or with NULL nowhere. */
void streams_capture(struct streams *streams, const struct step *step,
                     struct step_outcome *outcome);
void streams_keep_output(struct streams *streams, struct slice bytes);
/* Borrows `bytes` until they are written, or the input is ended. */
void streams_send(struct streams *streams, struct slice bytes);
/* Whether the step has read nothing of what it was sent last. */
bool streams_input_is_unread(const struct streams *streams);
void streams_end_input(struct streams *streams);
/* Takes what the step has printed so far. False if it has closed its input or its output. */
bool streams_catch_up(struct streams *streams);
void streams_take_errors(struct streams *streams);

/* Takes what is left in the pipes. */
void streams_drain(struct streams *streams);
/* The same, and closes them. */
void streams_close(struct streams *streams);
