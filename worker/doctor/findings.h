/* What the doctor has found. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

enum grade {
    GRADE_OK,
    GRADE_SKIPPED,
    GRADE_WARNING,
    GRADE_FAILED,
    GRADE_COUNT
};

struct findings {
    const char *check; /* The name of the current check, which the caller sets. */
    struct json *rows; /* {"check", "status", "message", "remedy"} each; NULL while it has none. */
    size_t counts[GRADE_COUNT];
    bool has_unreachable;
};

/* The text is "CAUSE; REMEDY" or "CAUSE. REMEDY", as our errors are. Where it has no remedy,
 * `fallback` is that. GRADE_OK needs none. */
void findings_add_text(struct findings *findings, enum grade grade, const char *text,
                       const char *fallback);
/* The same for a text that is known to have its remedy. */
void findings_add(struct findings *findings, enum grade grade, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* For a cause and a remedy that are already separate. */
void findings_add_apart(struct findings *findings, enum grade grade, const char *cause,
                        const char *remedy);
void findings_fail(struct findings *findings, const struct error *err, const char *fallback);

/* How many are warnings or failures. */
size_t findings_faults(const struct findings *findings);
enum exit_status findings_exit_status(const struct findings *findings);
void findings_done(struct findings *findings);
