/* Messages for people, a line each on stderr. Any thread may log. Control characters in a message
 * are escaped, so text from a request can neither forge a line nor steer a terminal. */
#pragma once

#include <stdbool.h>

#include "shared/base/memory.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

extern const char *const log_level_names[];

/* Call these before any thread starts. A service stamps its lines; a command does not. */
void log_set_level(enum log_level lowest);
void log_use_timestamps(void);
/* Each line is then an object: time, level, message, and run_id if there is one. */
void log_use_json(bool is_wanted);
bool log_is_json(void);

/* The run that this thread's lines are about from now on, or NULL. It is borrowed. */
void log_set_run(const char *run_id);
/* Until it is called with NULL, this thread's warnings and errors go to `hear`, whatever the level
 * that is set, and not to stderr. */
typedef void log_hearer(const char *message, void *context);
void log_divert(log_hearer *hear, void *context);

void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_line(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_line(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
