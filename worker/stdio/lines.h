/* Feeds the window from a descriptor, a request a line. A line's offset is its number. */
#pragma once

#include "shared/base/encoding.h"
#include "worker/core/engine.h"

/* The caller sets the first four fields. `done` is posted once every line has its result. */
struct lines {
    struct engine *engine;
    const char *topic; /* Whose policy holds. */
    int fd;
    struct task *done;

    struct partition *partition;
    struct watch readable;
    struct task review;
    struct decoder decoder;
    struct buffer pending;
    bool is_watched, is_file, at_end, follows_cr;
};

void lines_start(struct lines *lines);
void lines_done(struct lines *lines);
