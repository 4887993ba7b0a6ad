/* UTF-8 text, and the small parsers that words and numbers typed by people need. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shared/base/buffer.h"

#define UTF8_REPLACEMENT 0xFFFDU

/* Decodes the character that `text` starts with. Returns its length, or 0 if it is not UTF-8. */
size_t utf8_decode(struct slice text, uint32_t *ret_code_point);
/* The same for the three bytes that utf8_encode() gives half of a surrogate pair. UTF-8 forbids
 * them; json.h spells a lone surrogate so. */
size_t utf8_decode_surrogate(struct slice text, uint32_t *ret_code_point);
void utf8_encode(struct buffer *out, uint32_t code_point);
bool utf8_is_valid(struct slice text);

/* The longest start of `text` that has at most `limit` bytes and does not cut a character. */
struct slice utf8_prefix(struct slice text, size_t limit);
/* All of `bytes` but a last character that is not complete yet. */
struct slice utf8_whole_characters(struct slice bytes);
struct slice utf8_skip_mark(struct slice text);

/* Both know Unicode's spaces, not only ASCII's. */
struct slice text_trim(struct slice text);
bool text_is_blank(const char *text);

/* Adds text for a terminal or a log: control characters and broken UTF-8 become visible escapes. */
void text_add_printable(struct buffer *out, struct slice text);
void text_add_hex(struct buffer *out, const void *bytes, size_t size);
bool text_is_hex(const char *text, size_t digits);

/* Null-safe: NULL equals only NULL. */
bool text_equal(const char *a, const char *b);

/* What follows `prefix` in `text`, or NULL. */
const char *text_after(const char *text, const char *prefix);

/* Gives the NAME of NAME=VALUE, for the caller to free. The value is NULL if there is no "=". */
char *text_split_pair(const char *pair, const char **ret_value);
/* Whether an environment can hold it. A NUL as json.h spells it is not UTF-8, and so is refused. */
bool text_is_variable_name(const char *text);
/* The index of `word` in a NULL-ended list, or -1. */
int text_choice(const char *word, const char *const *choices);
char *text_list_choices(const char *const *choices);

struct digits {
    char text[sizeof "-9223372036854775808"];
};

/* As "%" PRId64 gives it, at a fraction of the cost. */
struct digits text_of_integer(int64_t value);
/* Whole, decimal and in range, or false. */
bool text_to_integer(const char *text, int64_t *ret_value);
/* true, yes, on, 1 and their opposites, in any case. */
bool text_to_boolean(const char *text, bool *ret_value);

/* Finds what a mistyped word was meant to be: offer it each candidate, then read `best`. */
struct suggestion {
    const char *word;
    const char *best; /* NULL while nothing is near enough. */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
