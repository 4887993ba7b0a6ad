/* Strict, lossless JSON.
 *
 * Numbers keep the text that they were written in, whatever their size or precision.
 *
 * Strings and keys are UTF-8 in C strings, with two additions. U+0000 is spelled as the bytes
 * C0 80. A lone surrogate, such as the \ud83d that JavaScript leaves of an emoji that it cuts, is
 * spelled as if it were a character, in three bytes that start with ED. Valid UTF-8 never holds
 * either, so nothing is ambiguous and strcmp() still tells strings apart. Every style writes both
 * as escapes. Text that leaves a tree in another way goes through json_add_bytes_to().
 *
 * Every reader accepts NULL and a value of the wrong type, and then gives NULL, 0 or its fallback,
 * so look-ups chain. Trees share no state: any thread may work on one that it owns. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "shared/base/buffer.h"
#include "shared/base/error.h"
#include "shared/base/strings.h"

/* How deep what users write may nest. Our own records wrap it, and so may go deeper. */
#define JSON_DEPTH_MAX 64
#define JSON_RECORD_DEPTH_MAX (JSON_DEPTH_MAX + 8)

struct json;

enum json_type {
    JSON_ABSENT, /* The type of NULL. */
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

enum json_style {
    /* No white space; keys and numbers as they are. For records. */
    JSON_COMPACT,
    /* What digests are taken of, and what Python's json.dumps(sort_keys=True, separators=(",",
     * ":")) gives: ASCII, keys by code point, a number with a point or an exponent as the shortest
     * text of its double. */
    JSON_CANONICAL,
    /* What units read: ", " and ": ", keys by code point, raw UTF-8. A number is spelled
     * canonically where that keeps its exact value, and is otherwise left as it is. */
    JSON_SPACED,
    /* The same, with a member a line. */
    JSON_INDENTED,
};

void json_free(struct json *value);
DEFINE_AUTO(struct json *, json_free)
#define AUTO_JSON AUTO(json_free)
/* Makes the calling thread keep up to 4 MB of the nodes that it frees, for its next trees. Call it
 * once, on a thread that lasts as long as the process. */
void json_reuse_nodes(void);

/* Parsing. Accepts exactly RFC 8259 in UTF-8, without repeated keys or lone surrogates, so that
 * each string can be a name or a path. Fails with ERR_MALFORMED, naming line, column and cause. */
int json_parse(struct slice text, struct json **ret_value, struct error *err);
/* The same for what is or holds a unit's input or output. It accepts lone surrogates. */
int json_parse_data(struct slice text, struct json **ret_value, struct error *err);
/* As json_parse_data(), to JSON_RECORD_DEPTH_MAX. */
int json_parse_record(struct slice text, struct json **ret_value, struct error *err);
/* As json_parse_data(), to a depth that the caller's own limit gives. */
int json_parse_to_depth(struct slice text, int depth_max, struct json **ret_value,
                        struct error *err);
/* Whether all of `text` is one JSON number. */
bool json_is_number_text(const char *text);

/* Writing. */
void json_write(struct buffer *out, const struct json *value, enum json_style style);
char *json_print(const struct json *value, enum json_style style);

/* Reading. */
enum json_type json_type(const struct json *value);
/* "a string", "an object" and so on, for messages. */
const char *json_type_name(enum json_type type);
/* Neither absent nor null. */
bool json_is_set(const struct json *value);

/* Takes time in proportion to the number of members. */
struct json *json_get(const struct json *object, const char *key);
/* Follows a JSON Pointer (RFC 6901), such as "/limits/memory_mb". */
struct json *json_at(const struct json *value, const char *pointer);
/* Adds "/" and the escaped token to a JSON Pointer. */
void json_pointer_add(struct buffer *pointer, const char *token);

struct json *json_first(const struct json *container);
struct json *json_next(const struct json *item);
const char *json_key(const struct json *member);
size_t json_count(const struct json *container);
#define JSON_FOR_EACH(item, container)                                                             \
    for (struct json *item = json_first(container); item; item = json_next(item))

const char *json_string(const struct json *value);
const char *json_get_string(const struct json *object, const char *key);
bool json_is_true(const struct json *value);
const char *json_number_text(const struct json *value);
/* Of a string or a number. */
const char *json_text(const struct json *value);
/* The fallback also stands for a number that is not written as an integer or does not fit. */
int64_t json_integer(const struct json *value, int64_t fallback);
double json_double(const struct json *value, double fallback);

/* Whether any string or key in `value` has a lone surrogate. */
bool json_has_surrogate(const struct json *value);

/* These take a string or a key from a tree. */
bool json_text_has_nul(const char *text);
bool json_text_has_surrogate(const char *text);
/* Reads the character that `text` starts with, and returns its length. A byte that starts none
 * counts as U+FFFD. `text` is not empty. */
size_t json_text_decode(struct slice text, uint32_t *ret_code_point);
/* Adds the text as UTF-8, with the real NUL. UTF-8 has no lone surrogate, so that becomes the six
 * characters of its escape. */
void json_add_bytes_to(struct buffer *out, const char *text);

/* Adds the strings of an array to a list. */
void json_to_strings(const struct json *array, struct strings *out);

/* Building. Text that is not UTF-8 is repaired with U+FFFD, so every tree prints as valid JSON. */
struct json *json_new_null(void);
struct json *json_new_boolean(bool value);
struct json *json_new_integer(int64_t value);
/* `value` is finite. */
struct json *json_new_double(double value);
/* `text` is a JSON number. */
struct json *json_new_number(const char *text);
/* NULL gives null. */
struct json *json_new_string(const char *text);
/* A string of any bytes, NUL included. */
struct json *json_new_bytes(struct slice bytes);
struct json *json_new_array(void);
struct json *json_new_strings(const struct strings *list);
struct json *json_new_object(void);
/* NULL stays NULL. */
struct json *json_copy(const struct json *value);

/* These own `value`, take NULL for null, and return it as it now stands in the tree. json_put()
 * replaces a member in place; json_add() is for a key known to be new, and takes constant time. */
struct json *json_put(struct json *object, const char *key, struct json *value);
struct json *json_add(struct json *object, const char *key, struct json *value);
struct json *json_append(struct json *array, struct json *value);

void json_put_string(struct json *object, const char *key, const char *text);
void json_put_integer(struct json *object, const char *key, int64_t value);
void json_put_boolean(struct json *object, const char *key, bool value);

/* Puts a copy of each named member of `from`, or null if it lacks one. NULL ends the keys. Gives
 * `object`. */
struct json *json_put_copies(struct json *object, const struct json *from, ...)
    __attribute__((sentinel));
/* Takes a member out and hands it over, or gives NULL. */
struct json *json_remove(struct json *object, const char *key);
