/* A progress bar on standard error, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
    bool is_enabled;
    bool is_drawn;
    int64_t began_ms;
    int64_t drawn_ms;
};

struct progress progress_new(void);
/* Cheap to call often: it redraws ten times a second at most. A `total` of 0 is unknown. */
void progress_show(struct progress *progress, const char *verb, size_t done, size_t total);
void progress_show_bytes(struct progress *progress, const char *verb, size_t done, size_t total);
/* Erases it, so that something else can be printed. */
void progress_clear(struct progress *progress);
