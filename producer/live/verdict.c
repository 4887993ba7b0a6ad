#include "producer/live/verdict.h"

#include <string.h>

#include "shared/base/log.h"
#include "shared/base/text.h"
#include "shared/record/result.h"

static bool has_reason(const struct json *verdict, enum error_code code)
{
    return text_equal(json_get_string(verdict, "reason"), error_name(code));
}

int verdict_exit_status(const struct json *verdict)
{
    int64_t code = json_integer(json_get(verdict, "exit_code"), 0);
    int64_t signal = json_integer(json_get(verdict, "signal"), 0);
    if (text_equal(json_get_string(verdict, "status"), "succeeded"))
        return EXIT_OK;
    if (has_reason(verdict, ERR_NONZERO_EXIT) && code > 0 && code < 256)
        return (int)code;
    if ((has_reason(verdict, ERR_KILLED_BY_SIGNAL) || has_reason(verdict, ERR_OUT_OF_MEMORY)) &&
        signal > 0 && signal < EXIT_BY_SIGNAL)
        return EXIT_BY_SIGNAL + (int)signal;
    if (has_reason(verdict, ERR_TIMEOUT))
        return EXIT_TIMED_OUT;
    return has_reason(verdict, ERR_COMMAND_NOT_FOUND) ? EXIT_NOT_FOUND : EXIT_NOT_THE_COMMANDS;
}

void verdict_report(const struct json *verdict)
{
    const char *reason = json_get_string(verdict, "reason");
    const char *message = json_get_string(verdict, "message");
    if (json_is_true(json_at(verdict, "/sandbox/lost")))
        log_warning("the workspace's earlier sandbox has ended, with its processes and /tmp; this "
                    "run started from the saved files");
    JSON_FOR_EACH(path, json_at(verdict, "/workspace/left_out"))
        log_warning("%s was not saved, as it holds a secret", json_string(path));
    if (reason && !has_reason(verdict, ERR_NONZERO_EXIT))
        log_error("%s: %s", reason, message ? message : "the run did not succeed");
    else if (message && strstr(message, RESULT_LIMIT_MET))
        log_warning("%s", message);
}
