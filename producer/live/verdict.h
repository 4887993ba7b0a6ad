/* How a run's end reads to someone who ran it like a local command. A verdict is a result, or any
 * object with its `status`, `reason`, `message`, `exit_code` and `signal`. */
#pragma once

#include "shared/format/json.h"

/* As timeout(1) and the shells have them. */
enum {
    EXIT_TIMED_OUT = 124,
    EXIT_NOT_THE_COMMANDS = 125,
    EXIT_NOT_FOUND = 127,
    EXIT_BY_SIGNAL = 128, /* Plus its number. */
};

int verdict_exit_status(const struct json *verdict);
/* Logs it, unless the exit status says it all. Also tells of a lost sandbox and unsaved files. */
void verdict_report(const struct json *verdict);
