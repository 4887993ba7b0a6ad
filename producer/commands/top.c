#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "producer/commands/commands.h"
#include "producer/live/terminal.h"
#include "producer/top/sampler.h"
#include "producer/top/screen.h"
#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/settings/output_table.h"

#define REDRAW_MS 200
/* The other screen, without a cursor and without wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
/* Also Ctrl-C, Ctrl-D and Ctrl-\. */
#define QUITTING_KEYS "qQ\003\004\034"

static struct buffer paint(struct sampler *sampler)
{
    struct terminal_size window = { 24, 80 };
    terminal_window(&window);
    AUTO_JSON struct json *snapshot = sampler_snapshot(sampler);
    AUTO_STRINGS struct strings lines = screen_lines(snapshot, window.rows, window.columns);
    struct buffer frame = { 0 };
    for (size_t i = 0; i < (size_t)window.rows; i++)
        buffer_printf(&frame, "\033[%zuH\033[K%s", i + 1, i < lines.count ? lines.items[i] : "");
    return frame;
}

/* Waits a moment for a key. */
static bool is_told_to_quit(void)
{
    struct pollfd keyboard = { terminal_is_raw() ? STDIN_FILENO : -1, .events = POLLIN };
    char key;
    return poll(&keyboard, 1, REDRAW_MS) > 0 &&
           (read(STDIN_FILENO, &key, 1) <= 0 || (key && strchr(QUITTING_KEYS, key)));
}

static void show(struct sampler *sampler)
{
    AUTO_BUFFER struct buffer shown = { 0 };
    do {
        AUTO_BUFFER struct buffer frame = paint(sampler);
        bool is_new = terminal_take_resize() || !text_equal(frame.data, shown.data);
        if (is_new && fd_write_all(STDOUT_FILENO, buffer_slice(&frame)) < 0)
            return;
        buffer_done(&shown);
        shown = buffer_take(&frame);
    } while (!is_told_to_quit() && !terminal_take_signal());
}

/* It ends the process, as a thread may be waiting for a server and has nothing to save. */
static _Noreturn void follow(struct sampler *sampler)
{
    log_set_level(LOG_LEVEL_ERROR); /* Trouble shows on the screen, which a line would scroll. */
    struct error err;
    if (sampler_start(sampler, &err) < 0) {
        log_error("%s", err.message);
        _exit(EXIT_FAILED);
    }
    terminal_catch_signals();
    terminal_make_raw();
    fd_write_all(STDOUT_FILENO, slice_of(ENTER));
    show(sampler);
    fd_write_all(STDOUT_FILENO, slice_of(LEAVE));
    terminal_restore();
    _exit(EXIT_OK);
}

static int run(const struct settings *settings, const struct strings *operands, struct error *err)
{
    (void)operands;
    DONE(sampler_done) struct sampler sampler = { 0 };
    if (sampler_open(settings, &sampler, err) < 0)
        return -1;
    if (!table_new(settings, NULL).as_json && !text_equal(getenv("TERM"), "dumb"))
        follow(&sampler);

    sampler_ask(&sampler);
    AUTO_JSON struct json *snapshot = sampler_snapshot(&sampler);
    table_print_alone(settings, snapshot);
    *err = sampler.lags.trouble.code != ERR_NONE ? sampler.lags.trouble : sampler.pulses.trouble;
    return err->code == ERR_NONE ? EXIT_OK : -1;
}

const struct command top_command = {
    "top",
    "",
    .summary = "Show workers, slots, rates, lag and recent failures: live on a terminal, and "
               "otherwise once.",
    .settings = SETTINGS(SETTING_TOPICS, KAFKA_SETTINGS, SETTING_REDIS_URL, SETTING_JSON),
    .run = run,
};
