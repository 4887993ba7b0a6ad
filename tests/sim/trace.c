#include "tests/sim/trace.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/strings.h"

#define LINE_BYTES 400
#define EXCERPT_HEADLINES 40
#define EXCERPT_DETAILS 80
/* The first byte of each line in the report. */
#define HEADLINE '!'
#define DETAIL ' '

struct report *report;

/* FNV-1a, a word at a time. */
void trace_digest(struct slice bytes)
{
    for (size_t at = 0; at < bytes.size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes.data + at,
               bytes.size - at < sizeof word ? bytes.size - at : sizeof word);
        report->digest = (report->digest ^ word) * 0x100000001B3U;
        report->digest ^= report->digest >> 32;
    }
}

PRINTF_LIKE(3, 0) static void add_line(char rank, const char *who, const char *format, va_list list)
{
    if (report->trace_size + LINE_BYTES > sizeof report->trace)
        fail("the trace is full, so something repeats without end");
    char *line = report->trace + report->trace_size;
    int start = snprintf(line, LINE_BYTES, "%c%4" PRId64 ".%06" PRId64 "  %-7s", rank,
                         now_us() / SECONDS, now_us() % SECONDS, who);
    vsnprintf(line + start, (size_t)(LINE_BYTES - start), format, list);
    size_t size = strlen(line) + 1;
    trace_digest((struct slice){ line, size });
    report->trace_size += size;
    report->ended_us = now_us();
}

void trace_headline(const char *who, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    add_line(HEADLINE, who, format, list);
    va_end(list);
}

void trace_detail(const char *who, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    add_line(DETAIL, who, format, list);
    va_end(list);
}

void fail(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    vsnprintf(report->failure, sizeof report->failure, format, list);
    va_end(list);
    report->ended_us = now_us();
    _Exit(EXIT_FAILURE);
}

/* Adds the words that name a request, such as r17. */
static void find_requests(const char *text, struct strings *ids)
{
    for (const char *at = text; (at = strchr(at, 'r')); at++)
        if (isdigit((unsigned char)at[1]) && (at == text || !isalnum((unsigned char)at[-1])))
            strings_add_owned(ids, memory_copy(at, 1 + strspn(at + 1, "0123456789")));
}

static bool names_any(const char *line, const struct strings *wanted)
{
    AUTO_STRINGS struct strings named = { 0 };
    find_requests(line, &named);
    for (size_t i = 0; i < named.count; i++)
        if (strings_contain(wanted, named.items[i]))
            return true;
    return wanted->count == 0;
}

void report_print_trace(const struct report *ended, bool is_whole, FILE *out)
{
    AUTO_STRINGS struct strings wanted = { 0 };
    find_requests(ended->failure, &wanted);
    const char *end = ended->trace + ended->trace_size;

    size_t headlines = 0, details = 0; /* Those that are still to come. */
    for (const char *line = ended->trace; line < end; line += strlen(line) + 1) {
        headlines += *line == HEADLINE;
        details += *line == DETAIL && names_any(line, &wanted);
    }
    for (const char *line = ended->trace; line < end; line += strlen(line) + 1) {
        bool is_shown = *line == HEADLINE
                            ? headlines-- <= EXCERPT_HEADLINES
                            : names_any(line, &wanted) && details-- <= EXCERPT_DETAILS;
        if (is_shown || is_whole)
            fprintf(out, "%s\n", line + 1);
    }
}
