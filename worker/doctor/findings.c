#include "worker/doctor/findings.h"

#include <ctype.h>
#include <string.h>

static const char *const grade_names[GRADE_COUNT] = { "ok", "skipped", "warning", "failed" };

void findings_add_apart(struct findings *findings, enum grade grade, const char *cause,
                        const char *remedy)
{
    if (!findings->rows)
        findings->rows = json_new_array();
    struct json *row = json_append(findings->rows, json_new_object());
    json_put_string(row, "check", findings->check);
    json_put_string(row, "status", grade_names[grade]);
    json_put_string(row, "message", cause);
    json_put_string(row, "remedy", remedy);
    findings->counts[grade]++;
}

/* A colon brings in a cause, so what stands before one is no remedy, unless it is quoted. */
static const char *find_last_break(const char *text)
{
    const char *last = NULL;
    for (bool is_quoted = false; *text; text++) {
        is_quoted ^= *text == '`';
        if (!is_quoted && strchr(";.:", *text) && text[1] == ' ' && text[2])
            last = *text == ':' ? NULL : text;
    }
    return last;
}

void findings_add_text(struct findings *findings, enum grade grade, const char *text,
                       const char *fallback)
{
    const char *cut = grade == GRADE_OK ? NULL : find_last_break(text);
    if (!cut) {
        findings_add_apart(findings, grade, text, fallback);
        return;
    }
    AUTO_FREE char *cause = memory_copy(text, (size_t)(cut - text));
    AUTO_FREE char *remedy = string_copy(cut + strlen("; "));
    if (*cut == '.')
        *remedy = (char)tolower((unsigned char)*remedy);
    findings_add_apart(findings, grade, cause, remedy);
}

void findings_add(struct findings *findings, enum grade grade, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = string_vformat(format, arguments);
    va_end(arguments);
    findings_add_text(findings, grade, text, NULL);
}

void findings_fail(struct findings *findings, const struct error *err, const char *fallback)
{
    findings->has_unreachable |= err->code == ERR_UNREACHABLE;
    findings_add_text(findings, GRADE_FAILED, err->message, fallback);
}

size_t findings_faults(const struct findings *findings)
{
    return findings->counts[GRADE_WARNING] + findings->counts[GRADE_FAILED];
}

enum exit_status findings_exit_status(const struct findings *findings)
{
    if (findings->has_unreachable)
        return EXIT_UNREACHABLE;
    return findings->counts[GRADE_FAILED] > 0 ? EXIT_FAILED : EXIT_OK;
}

void findings_done(struct findings *findings)
{
    json_free(TAKE(findings->rows));
}
