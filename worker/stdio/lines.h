/* The source of `once`: feeds the window with the requests that a descriptor gives. A request's
 * offset is the number of its first line, or the next number that is free. */
#pragma once

#include "shared/record/sequence.h"
#include "worker/core/engine.h"
#include "worker/loop/loop.h"

/* The caller sets the first four fields. `done` is posted once every request has its result. If the
 * input cannot be read to its end, the loop fails at that point instead. */
struct lines {
    struct engine *engine;
    const char *topic; /* Whose policy holds. */
    int fd;
    struct task *done;

    struct partition *partition;
    struct watch readable;
    struct task review;
    struct sequence requests;
    int64_t last_offset;
    bool is_watched, is_file, at_end, has_failed;
    struct error failure;
};

void lines_start(struct lines *lines);
void lines_done(struct lines *lines);
