/* The secrets of one run, and keeping them out of what it publishes. No I/O happens here. */
#pragma once

#include "shared/format/json.h"

/* A text that holds a secret shorter than this is redacted whole, as the secret could be guessed
 * from the gap. */
#define SECRET_SHORT_BYTES 8
/* At the end of a text that is cut, this much of a secret, or half of it, is redacted too. */
#define SECRET_CUT_BYTES 4

/* Zeroed, it holds none. */
struct secrets {
    struct secret *items;
    size_t count;
    struct trace *traces; /* What is looked for: in byte order. */
    size_t trace_count;
    size_t longest_trace;
    bool starts_trace[256]; /* By byte. Most of a text is passed over by this alone. */
};

/* `value` is UTF-8 without NUL. */
void secrets_add(struct secrets *secrets, const char *ref, const char *value);
/* NULL unless it was added. */
const char *secrets_value(const struct secrets *secrets, const char *ref);
const char *secrets_ref(const struct secrets *secrets, size_t index);
/* Adds those of `more` that are new. A ref whose value has changed then has both values. */
void secrets_add_all(struct secrets *secrets, const struct secrets *more);
size_t secrets_count_new(const struct secrets *secrets, const struct secrets *more);
void secrets_done(struct secrets *secrets);

/* Replaces each value without its outer spaces, and each of its lines that is neither short nor a
 * boundary of PEM, by [REDACTED:MARKER], whether it stands as it is or with the escapes of JSON or
 * of URLs; and also the base64 of a value that is not short. If the text `is_cut`, the start of one
 * at its end counts too. The time is linear in the text: one that would take longer is replaced
 * whole. */
struct buffer secrets_redact(const struct secrets *secrets, struct slice text, bool is_cut);
/* The same, but what comes before `start` is only searched, and not given. */
struct buffer secrets_redact_from(const struct secrets *secrets, struct slice text, size_t start,
                                  bool is_cut);
/* Whether secrets_redact() would change a text that is whole. */
bool secrets_are_in(const struct secrets *secrets, struct slice text);
/* The same, but a value of fewer than `least_bytes` does not count. */
bool secrets_are_in_from_size(const struct secrets *secrets, struct slice text, size_t least_bytes);
/* The most bytes that one secret takes in a text, however it is escaped. */
size_t secrets_reach(const struct secrets *secrets);
/* Gives a copy in which strings, keys and numbers are redacted. */
struct json *secrets_redact_json(const struct secrets *secrets, const struct json *value);
