#include "shared/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    bool nothing_ran;
} codes[] = {
#define X(code, name, nothing_ran) [code] = { name, nothing_ran },
    ERROR_CODES(X)
#undef X
};

PRINTF_LIKE(2, 0) static void append(struct error *err, const char *format, va_list arguments)
{
    int saved = errno;
    size_t used = strlen(err->message);
    vsnprintf(err->message + used, sizeof err->message - used, format, arguments);
    errno = saved;
}

void error_append(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append(err, format, arguments);
    va_end(arguments);
}

void error_record(struct error *err, enum error_code code, int number, const char *format, ...)
{
    /* Built apart, as an argument may be the old message. */
    struct error fresh = { .code = code, .number = number };
    if (number != 0)
        error_append(&fresh, "cannot ");

    va_list arguments;
    va_start(arguments, format);
    append(&fresh, format, arguments);
    va_end(arguments);

    if (number != 0)
        error_append(&fresh, ": %s", strerrordesc_np(number));
    *err = fresh;
}

void error_prefix(struct error *err, enum error_code code, const char *format, ...)
{
    struct error fresh = { .code = code, .number = err->number };

    va_list arguments;
    va_start(arguments, format);
    append(&fresh, format, arguments);
    va_end(arguments);

    error_append(&fresh, ": %s", err->message);
    *err = fresh;
}

const char *error_name(enum error_code code)
{
    return codes[code].name;
}

bool error_means_nothing_ran(enum error_code code)
{
    return codes[code].nothing_ran;
}

enum exit_status error_exit_status(const struct error *err)
{
    if (err->code == ERR_USAGE)
        return EXIT_USAGE;
    return err->code == ERR_UNREACHABLE ? EXIT_UNREACHABLE : EXIT_FAILED;
}
