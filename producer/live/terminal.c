#include "producer/live/terminal.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "producer/live/verdict.h"
#include "shared/base/memory.h"
#include "shared/record/request.h"

static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGWINCH };

static struct sigaction inherited[ARRAY_LENGTH(caught)];
static struct termios usual_modes;
static volatile sig_atomic_t is_raw, first_signal, is_signal_taken, is_resized = true;

/* The first process of a container is immune to its own signals. */
static void end_by(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    terminal_restore();
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(EXIT_BY_SIGNAL + number);
}

static void on_alarm(int number)
{
    end_by(first_signal ? first_signal : number);
}

static void on_signal(int number)
{
    if (number == SIGWINCH) {
        is_resized = true;
    } else if (!first_signal) {
        first_signal = number;
        alarm(TERMINAL_WIND_UP_SECONDS);
    } else {
        end_by(number);
    }
}

void terminal_catch_signals(void)
{
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(caught); i++) {
        const struct sigaction action = { .sa_handler = caught[i] == SIGPIPE ? SIG_IGN : on_signal,
                                          .sa_flags = SA_RESTART };
        if (sigaction(caught[i], NULL, &inherited[i]) == 0 && inherited[i].sa_handler != SIG_IGN)
            sigaction(caught[i], &action, NULL);
    }
}

void terminal_release_signals(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(caught); i++)
        sigaction(caught[i], &inherited[i], NULL);
}

int terminal_take_signal(void)
{
    if (!first_signal || is_signal_taken)
        return 0;
    is_signal_taken = true;
    return first_signal;
}

void terminal_allow_seconds(int64_t seconds)
{
    alarm((unsigned)(TERMINAL_WIND_UP_SECONDS + seconds));
}

bool terminal_take_resize(void)
{
    if (!is_resized)
        return false;
    is_resized = false;
    return true;
}

bool terminal_window(struct terminal_size *ret_window)
{
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        struct winsize size;
        if (ioctl(fd, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 || size.ws_col == 0)
            continue;
        ret_window->rows = size.ws_row < REQUEST_WINDOW_MAX ? size.ws_row : REQUEST_WINDOW_MAX;
        ret_window->columns = size.ws_col < REQUEST_WINDOW_MAX ? size.ws_col : REQUEST_WINDOW_MAX;
        return true;
    }
    return false;
}

bool terminal_is_anothers(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

void terminal_make_raw(void)
{
    if (is_raw || terminal_is_anothers() || tcgetattr(STDIN_FILENO, &usual_modes) < 0)
        return;
    struct termios raw = usual_modes;
    cfmakeraw(&raw);
    is_raw = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

void terminal_restore(void)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &usual_modes);
    is_raw = false;
}

bool terminal_is_raw(void)
{
    return is_raw;
}
