#include "shared/base/log.h"

#include <errno.h>
#include <unistd.h>

#include "shared/base/clock.h"
#include "shared/base/file.h"
#include "shared/base/text.h"

const char *const log_level_names[] = { "debug", "info", "warning", "error", NULL };

static enum log_level lowest_level = LOG_LEVEL_INFO;
static bool with_timestamps, as_json;
static _Thread_local const char *current_run;
static _Thread_local log_hearer *hearer;
static _Thread_local void *hearer_context;

void log_set_level(enum log_level lowest)
{
    lowest_level = lowest;
}

void log_use_timestamps(void)
{
    with_timestamps = true;
}

void log_use_json(bool is_wanted)
{
    as_json = is_wanted;
}

bool log_is_json(void)
{
    return as_json;
}

void log_set_run(const char *run_id)
{
    current_run = run_id;
}

void log_divert(log_hearer *hear, void *context)
{
    hearer = hear;
    hearer_context = context;
}

static void add_member(struct buffer *line, const char *key, const char *value)
{
    buffer_printf(line, "%s\"%s\":\"", line->size == 0 ? "{" : ",", key);
    for (struct slice rest = slice_of(value); rest.size > 0;) {
        uint32_t character = UTF8_REPLACEMENT;
        size_t size = utf8_decode(rest, &character);
        if (size == 0)
            utf8_encode(line, UTF8_REPLACEMENT);
        else if (character < ' ' || (character >= 0x7F && character < 0xA0))
            buffer_printf(line, "\\u%04x", character);
        else
            buffer_printf(line, "%s%.*s", character == '"' || character == '\\' ? "\\" : "",
                          (int)size, rest.data);
        rest = slice_from(rest, size > 0 ? size : 1);
    }
    buffer_add_char(line, '"');
}

static void write_json(struct buffer *line, enum log_level level, const char *message)
{
    add_member(line, "time", clock_format(clock_unix_ms()).text);
    add_member(line, "level", log_level_names[level]);
    if (current_run)
        add_member(line, "run_id", current_run);
    add_member(line, "message", message);
    buffer_add_char(line, '}');
}

static void write_text(struct buffer *line, enum log_level level, const char *message)
{
    if (with_timestamps)
        buffer_printf(line, "%s ", clock_format(clock_unix_ms()).text);
    else
        buffer_printf(line, "%s: ", program_invocation_short_name);
    if (with_timestamps || level == LOG_LEVEL_WARNING)
        buffer_printf(line, "%s: ", log_level_names[level]);
    text_add_printable(line, slice_of(message));
}

void log_line(enum log_level level, const char *format, ...)
{
    bool is_diverted = hearer && level >= LOG_LEVEL_WARNING;
    if (level < lowest_level && !is_diverted)
        return;

    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);
    if (is_diverted) {
        hearer(message, hearer_context);
        return;
    }

    AUTO_BUFFER struct buffer line = { 0 };
    (as_json ? write_json : write_text)(&line, level, message);
    buffer_add_char(&line, '\n');
    fd_write_all(STDERR_FILENO, buffer_slice(&line));
}
