/* Splits a file into its requests, for `submit --file` and `once`. The file holds JSON lines,
 * arrays of requests, or pretty-printed objects, with any line ends. It is fed in parts, and only
 * the request in hand is kept. No I/O happens here, and every error is ERR_MALFORMED.
 *
 * Whatever is no request comes out as an item too, for the JSON parser to refuse, and reading goes
 * on behind it. A broken object takes with it the lines that are indented deeper than its first, so
 * that the objects on those lines do not pass for requests. Without indentation nothing tells such
 * an object from a JSON line. */
#pragma once

#include "shared/base/encoding.h"

/* The slices last until the next call. */
struct sequence_item {
    struct slice text; /* Cut off after `limit` + 1 bytes. */
    /* The same. For a broken object it goes on to the byte that gave the fault away, which may lie
     * in a later item. */
    struct slice evidence;
    size_t line, column; /* Where both start, counted from 1. */
};

struct sequence_position {
    size_t at;           /* In the sequence's `text`. */
    size_t line, column; /* Counted from 0. */
    size_t indent;       /* The blanks with which the line starts. */
};

enum sequence_state {
    SEQUENCE_BETWEEN_ITEMS,
    SEQUENCE_AFTER_BRACKET, /* It may open an array of requests. */
    SEQUENCE_IN_OBJECT,
    SEQUENCE_AFTER_OBJECT, /* The rest of the line may yet spoil the object. */
    SEQUENCE_BELOW_OBJECT, /* So may the next line that is not blank. */
    SEQUENCE_IN_OTHER_TEXT,
    SEQUENCE_IN_BROKEN_OBJECT,
};

/* The owner sets the first group of fields, and zeroes the rest. */
struct sequence {
    size_t limit;     /* Of the bytes of one item. */
    bool is_by_lines; /* Each line that is not empty is an item, whatever it holds. */

    struct decoder decoder;
    struct buffer text; /* UTF-8, with every line end as LF. */
    bool follows_cr, at_end;
    enum sequence_state state;
    struct sequence_position here, start;
    struct sequence_position restart; /* Where to go on if the object is broken; line 0 if unset. */
    size_t array_line;                /* Where the open array starts; 0 outside one. */
    struct buffer brackets;           /* Those that are open in the item. */
    char previous;                    /* The last byte that was not white space. */
    bool in_string, is_escaped;
    bool is_given; /* The item was too long, and has come out already. */
};

/* An empty part is the end of the file. */
int sequence_feed(struct sequence *self, struct slice part, struct error *err);
/* Gives 1 with an item, or 0 if the parts so far hold no more. Call it until then after each part.
 */
int sequence_next(struct sequence *self, struct sequence_item *ret_item, struct error *err);
void sequence_done(struct sequence *self);
