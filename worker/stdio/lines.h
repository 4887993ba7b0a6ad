/* The source of `once`: feeds the window with the records that a descriptor gives. A ticket's
 * offset is the number of its record's line. */
#pragma once

#include "shared/policy/record_file.h"
#include "worker/core/engine.h"
#include "worker/loop/loop.h"

/* The caller sets the first four fields. `done` is posted once every request has its result. If the
 * input cannot be read to its end, the loop fails at that point instead. */
struct lines {
    struct engine *engine;
    struct record_file file;
    int fd;
    struct task *done;

    struct partition *partition;
    struct watch readable;
    struct task review;
    bool is_watched, is_file, at_end, has_failed;
    struct error failure;
};

void lines_start(struct lines *lines);
void lines_done(struct lines *lines);
