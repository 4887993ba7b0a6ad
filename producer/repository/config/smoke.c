/* Whether a smoke run did what the script says that it does. */
#include <string.h>

#include "producer/repository/config/config.h"

int repository_check_smoke(const struct repository_config *config, int exit_code,
                           struct slice output, struct problems *problems)
{
    int expected = (int)json_integer(json_at(config->script, "/smoke/exit_code"), 0);
    if (exit_code != expected)
        return repository_refuse(
            config, problems, "/smoke/exit_code", "smoke_exit_code_mismatch",
            "the smoke run exited with %d, not %d; mend the script, or expect that code", exit_code,
            expected);

    const char *text = json_string(json_at(config->script, "/smoke/stdout_contains"));
    AUTO_BUFFER struct buffer part = { 0 };
    json_add_bytes_to(&part, text ? text : "");
    if (part.size > 0 &&
        (output.size < part.size || !memmem(output.data, output.size, part.data, part.size)))
        return repository_refuse(
            config, problems, "/smoke/stdout_contains", "smoke_stdout_mismatch",
            "the smoke run did not print this text; mend the script, or expect other text");
    return 0;
}
