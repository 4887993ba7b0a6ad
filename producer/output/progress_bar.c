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

static bool is_drawn;
static int64_t drawn_ms;

bool progress_bar_is_possible(void)
{
    return isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

static void add_bar(struct buffer *line, size_t done, size_t total)
{
    buffer_add_char(line, '[');
    for (size_t cell = 0; cell < BAR_CELLS; cell++)
        buffer_add_char(line, (cell + 1) * total <= done * BAR_CELLS ? '#' : '.');
    buffer_add_text(line, "] ");
}

void progress_bar_draw(const struct progress *progress)
{
    size_t done = progress->done, total = progress->total;
    int64_t now_ms = clock_monotonic_ms();
    if (is_drawn && now_ms - drawn_ms < REDRAW_MS)
        return;

    AUTO_BUFFER struct buffer line = { 0 };
    if (total > 0)
        add_bar(&line, done, total);
    if (progress->counts_bytes)
        buffer_printf(&line, "%.1f of %.1f MB", (double)done / MIB, (double)total / MIB);
    else if (total > 0)
        buffer_printf(&line, "%zu of %zu", done, total);
    else
        buffer_printf(&line, "%zu", done);
    buffer_printf(&line, " %s, %.1f s", progress->verb,
                  (double)(now_ms - progress->began_ms) / MS_PER_SECOND);

    /* A line that wraps could not be erased. */
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        buffer_truncate(&line, window.ws_col - 1U);
    fflush(stdout);
    fprintf(stderr, ERASE_LINE "%s", buffer_text(&line));
    is_drawn = true;
    drawn_ms = now_ms;
}

void progress_bar_erase(void)
{
    if (is_drawn)
        fputs(ERASE_LINE, stderr);
    is_drawn = false;
}
