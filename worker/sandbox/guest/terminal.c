#include "worker/sandbox/guest/terminal.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"

#define LAST_WORDS_MS 1000
#define END_REPEAT_MS 500

void terminal_resize(const struct terminal *terminal, const struct terminal_size *window)
{
    const struct winsize size = { .ws_row = (unsigned short)window->rows,
                                  .ws_col = (unsigned short)window->columns };
    if (terminal->master_fd >= 0)
        ioctl(terminal->master_fd, TIOCSWINSZ, &size);
}

int terminal_open(struct terminal *terminal, const int streams[STREAM_COUNT],
                  const struct terminal_size *window)
{
    int master = terminal->master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    char name[64];
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 || ptsname_r(master, name, sizeof name) != 0)
        return -1;
    terminal->slave_fd = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->slave_fd < 0 || tcgetattr(terminal->slave_fd, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    if (tcsetattr(terminal->slave_fd, TCSANOW, &modes) < 0 ||
        fcntl(streams[STDIN_FILENO], F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(streams[STDOUT_FILENO], F_SETFL, O_NONBLOCK) < 0)
        return -1;
    terminal->typed = (struct stream_copy){ .from_fd = streams[STDIN_FILENO], .to_fd = master };
    terminal->shown = (struct stream_copy){ .from_fd = master, .to_fd = streams[STDOUT_FILENO] };
    terminal_resize(terminal, window);
    return 0;
}

int terminal_watch(const struct terminal *terminal, struct pollfd events[TERMINAL_EVENT_COUNT])
{
    events[0] = stream_copy_watch(&terminal->typed);
    events[1] = stream_copy_watch(&terminal->shown);
    return terminal->ends_again_ms > 0 ? END_REPEAT_MS : INT_MAX;
}

/* A terminal has no end but a key, and a program loses that if it changes modes before it reads. */
static void type_end(struct terminal *terminal)
{
    int unread_bytes = 0;
    if (terminal->ends_again_ms == 0 ||
        (ioctl(terminal->slave_fd, FIONREAD, &unread_bytes) == 0 && unread_bytes == 0)) {
        terminal->typed.bytes[0] = CEOF;
        terminal->typed.start = 0;
        terminal->typed.end = 1;
    }
    terminal->ends_again_ms = clock_monotonic_ms() + END_REPEAT_MS;
}

void terminal_relay(struct terminal *terminal, const struct pollfd events[TERMINAL_EVENT_COUNT])
{
    if ((events[0].revents && stream_copy_move(&terminal->typed)) ||
        (terminal->ends_again_ms > 0 && clock_monotonic_ms() >= terminal->ends_again_ms))
        type_end(terminal);
    if (events[1].revents)
        stream_copy_move(&terminal->shown);
}

void terminal_close(struct terminal *terminal)
{
    fd_close(&terminal->slave_fd);
    for (struct pollfd event; (event = stream_copy_watch(&terminal->shown)).fd >= 0 &&
                              poll(&event, 1, LAST_WORDS_MS) > 0;)
        stream_copy_move(&terminal->shown);
    fd_close(&terminal->master_fd);
}
