#include "producer/output/progress_bar.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/text.h"

#define REDRAW_MS 100
#define BAR_CELLS 30
#define ERASE_LINE "\r\033[K"

struct progress progress_new(void)
{
    return (struct progress){
        .is_enabled = isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb"),
        .began_ms = clock_monotonic_ms(),
    };
}

static void add_bar(struct buffer *line, size_t done, size_t total)
{
    buffer_add_char(line, '[');
    for (size_t cell = 0; cell < BAR_CELLS; cell++)
        buffer_add_char(line, (cell + 1) * total <= done * BAR_CELLS ? '#' : '.');
    buffer_add_text(line, "] ");
}

static void show(struct progress *progress, const char *verb, size_t done, size_t total,
                 bool counts_bytes)
{
    int64_t now_ms = clock_monotonic_ms();
    if (!progress->is_enabled || (progress->is_drawn && now_ms - progress->drawn_ms < REDRAW_MS))
        return;

    AUTO_BUFFER struct buffer line = { 0 };
    if (total > 0)
        add_bar(&line, done, total);
    if (counts_bytes)
        buffer_printf(&line, "%.1f of %.1f MB", (double)done / MIB, (double)total / MIB);
    else if (total > 0)
        buffer_printf(&line, "%zu of %zu", done, total);
    else
        buffer_printf(&line, "%zu", done);
    buffer_printf(&line, " %s, %.1f s", verb,
                  (double)(now_ms - progress->began_ms) / MS_PER_SECOND);

    /* A line that wraps could not be erased. */
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        buffer_truncate(&line, window.ws_col - 1U);
    fflush(stdout);
    fprintf(stderr, ERASE_LINE "%s", buffer_text(&line));
    progress->is_drawn = true;
    progress->drawn_ms = now_ms;
}

void progress_show(struct progress *progress, const char *verb, size_t done, size_t total)
{
    show(progress, verb, done, total, false);
}

void progress_show_bytes(struct progress *progress, const char *verb, size_t done, size_t total)
{
    show(progress, verb, done, total, true);
}

void progress_clear(struct progress *progress)
{
    if (progress->is_drawn)
        fputs(ERASE_LINE, stderr);
    progress->is_drawn = false;
}
