#include "shared/base/log.h"

#include <errno.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

const char *const log_level_names[] = { "debug", "info", "warning", "error", NULL };

static enum log_level lowest_level = LOG_LEVEL_INFO;
static bool with_timestamps;

void log_set_level(enum log_level lowest)
{
    lowest_level = lowest;
}

void log_use_timestamps(void)
{
    with_timestamps = true;
}

void log_line(enum log_level level, const char *format, ...)
{
    if (level < lowest_level)
        return;

    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);

    AUTO_BUFFER struct buffer line = { 0 };
    if (with_timestamps)
        buffer_printf(&line, "%s ", clock_format(clock_unix_ms()).text);
    else
        buffer_printf(&line, "%s: ", program_invocation_short_name);
    if (with_timestamps || level == LOG_LEVEL_WARNING)
        buffer_printf(&line, "%s: ", log_level_names[level]);
    text_add_printable(&line, slice_of(message));
    buffer_add_char(&line, '\n');
    fd_write_all(STDERR_FILENO, buffer_slice(&line));
}
