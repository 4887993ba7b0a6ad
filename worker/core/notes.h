/* Notes tell a partition's next owner which records past the committed offset are finished.
 *
 * They are the JSON object {"base", "end", "open"}. Each record from `base` up to `end` is finished
 * unless `open` has it, as [offset, fingerprint, attempts]. Notes count only from the first record
 * that matches its fingerprint, so those of a topic that was made anew never do. If there is no
 * unfinished record to check them by, `open` begins with a finished one, whose fourth item is true.
 *
 * A million records may be open, so only the first are listed. With more, the notes go on from
 * `end` to "spans_end", and "spans" has the open records of that part: in base64, three LEB128
 * numbers for each span of neighbours. They are its distance from the span before (at first from
 * `end`), its length, and the attempts of each of its records. */
#pragma once

#include "shared/format/json.h"
#include "worker/core/fingerprint.h"

#define NOTES_LISTED_MAX 1024

/* The records from `first` up to `end`. */
struct open_span {
    int64_t first, end;
    int64_t attempts;
    struct fingerprint fingerprint; /* "", or else the span is that one record. */
    bool is_finished;               /* It is there only for its fingerprint. */
};

struct notes {
    int64_t base, end;
    struct json *document;
    struct buffer spans;
};

/* A place in notes. A copy reads on by itself. */
struct notes_cursor {
    struct open_span span; /* Past the last one, it is empty and lies at the notes' end. */
    const struct json *next_listed;
    struct slice next_spans;
    int64_t spans_from, notes_end;
};

/* Gives NULL if the text is damaged. */
struct notes *notes_read(struct slice text, struct notes_cursor *ret_cursor);
void notes_free(struct notes *notes);
void notes_advance(struct notes_cursor *cursor);

static inline bool notes_have_more(const struct notes_cursor *cursor)
{
    return cursor->span.first < cursor->span.end;
}

/* Its owner sets `listed_limit`, and zeroes the rest. */
struct notes_writer {
    size_t listed_limit;
    struct json *listed;
    size_t listed_count;
    struct buffer spans;
    struct open_span pending; /* The last span, which may still grow. */
    int64_t listed_end, written_end;
};

/* Whether the next span would be listed, if it had a fingerprint. */
bool notes_writer_lists(const struct notes_writer *writer);
/* Spans come in order. */
void notes_writer_add(struct notes_writer *writer, const struct open_span *span);
/* Gives NULL if nothing is listed. Either way the writer is done with. */
struct json *notes_writer_end(struct notes_writer *writer, int64_t base, int64_t end);
