#include "shared/unit/retry.h"

#include <math.h>

#include "shared/base/text.h"
#include "shared/format/number.h"

#define HIGHEST_EXIT_CODE 255

/* What a run may do differently the next time. */
static const char *const reasons[] = {
    "nonzero_exit",       "killed_by_signal",
    "out_of_memory",      "timeout",
    "output_unreadable",  "output_invalid",
    "output_too_large",   "internal_error",
    "host_out_of_memory", NULL,
};
static const struct shape reason = { .type = SHAPE_STRING, .choices = reasons };

const struct shape retry_members[] = {
    { "max_attempts", SHAPE_INTEGER, SHAPE_POSITIVE, .fallback = "3" },
    { "backoff_seconds", SHAPE_NUMBER, SHAPE_POSITIVE, .fallback = "1" },
    { "max_backoff_seconds", SHAPE_NUMBER, .rules = SHAPE_POSITIVE },
    { "on", SHAPE_LIST, .size_max = ARRAY_LENGTH(reasons), .items = &reason },
    { "final_exit_codes", SHAPE_LIST, .size_max = HIGHEST_EXIT_CODE },
    { 0 },
};

static double first_seconds(const struct json *retry)
{
    return json_double(json_get(retry, "backoff_seconds"), 1);
}

static double longest_seconds(const struct json *retry)
{
    return json_double(json_get(retry, "max_backoff_seconds"), fmax(60, first_seconds(retry)));
}

/* Gives -1 unless `code` is a whole number, in quotes or not. */
static int64_t exit_code_of(const struct json *code)
{
    const char *text = json_text(code);
    int64_t integer;
    return text && json_is_number_text(text) && number_to_integer(text, &integer) ? integer : -1;
}

int retry_check(const struct json *retry, struct error *err)
{
    if (json_integer(json_get(retry, "max_attempts"), INT64_MAX) > RETRY_ATTEMPTS_MAX)
        return error_set(err, ERR_MALFORMED, "max_attempts may be %d at most", RETRY_ATTEMPTS_MAX);
    if (longest_seconds(retry) > RETRY_BACKOFF_SECONDS_MAX)
        return error_set(err, ERR_MALFORMED, "a backoff may be %d seconds at most",
                         RETRY_BACKOFF_SECONDS_MAX);
    JSON_FOR_EACH(code, json_get(retry, "final_exit_codes")) {
        AUTO_FREE char *given = json_print(code, JSON_COMPACT);
        if (exit_code_of(code) < 1 || exit_code_of(code) > HIGHEST_EXIT_CODE)
            return error_set(err, ERR_MALFORMED,
                             "final_exit_codes must be whole numbers from 1 to %d, not %.60s",
                             HIGHEST_EXIT_CODE, given);
    }
    return 0;
}

static bool is_final(const struct json *retry, int64_t exit_code)
{
    JSON_FOR_EACH(code, json_get(retry, "final_exit_codes"))
        if (exit_code_of(code) == exit_code)
            return true;
    return false;
}

static bool is_retried(const struct json *retry, const char *why)
{
    if (!json_get(retry, "on"))
        return text_choice(why, reasons) >= 0;
    JSON_FOR_EACH(each, json_get(retry, "on"))
        if (text_equal(json_string(each), why))
            return true;
    return false;
}

static int64_t wait_ms(double first, double longest, const struct setback *setback)
{
    double whole = fmin(ldexp(first, (int)setback->attempt - 1), longest);
    int64_t wait = llround(whole * 1e3 * (1 - setback->chance / 2.0 / UINT32_MAX));
    return wait < setback->left_ms ? wait : -1;
}

int64_t retry_decide(const struct json *retry, const struct setback *setback)
{
    if (setback->attempt >= json_integer(json_get(retry, "max_attempts"), 1) || !setback->reason ||
        !is_retried(retry, setback->reason) || is_final(retry, setback->exit_code))
        return -1;
    return wait_ms(first_seconds(retry), longest_seconds(retry), setback);
}

int64_t retry_after_shortage(const struct setback *setback)
{
    if (setback->attempt >= SHORTAGE_ATTEMPTS_MAX)
        return -1;
    return wait_ms(1, SHORTAGE_BACKOFF_SECONDS_MAX, setback);
}
