/* The worker's ends of a step's standard input, output and error. */
#pragma once

#include "worker/loop/loop.h"
#include "worker/plan/plan.h"

struct feed {
    struct watch watch;
    struct slice rest;
};

/* What comes past the limit is read and dropped, so that a step never blocks on a full pipe. */
struct drain {
    struct watch watch;
    struct capture *capture;
    size_t limit;
    bool keeps_end;
};

struct streams {
    struct loop *loop;
    struct feed input;
    struct drain outputs[2];
};

void streams_init(struct streams *streams, struct loop *loop);

/* Makes the pipes, and gives the step's ends to the caller. Leaves the cause in errno. */
int streams_open(struct streams *streams, const struct step *step, struct step_outcome *outcome,
                 int ret_fds[STREAM_COUNT]);

/* Takes what is left in the pipes, and closes them. */
void streams_close(struct streams *streams);
