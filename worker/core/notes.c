#include "worker/core/notes.h"

#include <stdio.h>
#include <stdlib.h>

#include "shared/format/base64.h"

#define DIGIT_BITS 7
#define MORE_DIGITS 0x80
/* Far beyond any offset, and small enough that sums of a few cannot overflow. */
#define NUMBER_BITS 56

static void put_number(struct buffer *out, int64_t number)
{
    for (; number >= MORE_DIGITS; number >>= DIGIT_BITS)
        buffer_add_char(out, (char)(number | MORE_DIGITS));
    buffer_add_char(out, (char)number);
}

/* Gives -1 if the bytes hold none. */
static int64_t take_number(struct slice *bytes)
{
    int64_t number = 0;
    for (int shift = 0; shift < NUMBER_BITS && bytes->size > 0; shift += DIGIT_BITS) {
        unsigned char digit = (unsigned char)*bytes->data;
        *bytes = slice_from(*bytes, 1);
        number |= (int64_t)(digit & ~MORE_DIGITS) << shift;
        if (digit < MORE_DIGITS)
            return number;
    }
    return -1;
}

static bool is_offset(int64_t number)
{
    return number >= 0 && number >> NUMBER_BITS == 0;
}

static struct open_span read_listed(const struct json *entry)
{
    int64_t offset = json_integer(json_first(entry), -1);
    const char *fingerprint = json_string(json_at(entry, "/1"));
    if (!is_offset(offset) || !fingerprint || !*fingerprint)
        return (struct open_span){ -1, -1, .attempts = -1 };
    struct open_span span = { offset, offset + 1, json_integer(json_at(entry, "/2"), 0),
                              .is_finished = json_is_true(json_at(entry, "/3")) };
    snprintf(span.fingerprint.text, sizeof span.fingerprint.text, "%s", fingerprint);
    return span;
}

/* A span that is damaged is empty, or has negative attempts. */
void notes_advance(struct notes_cursor *cursor)
{
    if (cursor->next_listed) {
        cursor->span = read_listed(cursor->next_listed);
        cursor->next_listed = json_next(cursor->next_listed);
    } else if (cursor->next_spans.size > 0) {
        int64_t first = cursor->spans_from + take_number(&cursor->next_spans);
        cursor->spans_from = first + take_number(&cursor->next_spans);
        cursor->span = (struct open_span){ first, cursor->spans_from,
                                           .attempts = take_number(&cursor->next_spans) };
    } else {
        cursor->span = (struct open_span){ cursor->notes_end, .end = cursor->notes_end };
    }
}

static bool is_sound(struct notes_cursor cursor)
{
    if (!is_offset(cursor.spans_from) || !is_offset(cursor.notes_end))
        return false;
    for (int64_t reached = 0; cursor.next_listed || cursor.next_spans.size > 0;) {
        notes_advance(&cursor);
        if (!notes_have_more(&cursor) || cursor.span.first < reached ||
            cursor.span.end > cursor.notes_end || cursor.span.attempts < 0)
            return false;
        reached = cursor.span.end;
    }
    return true;
}

DEFINE_AUTO(struct notes *, notes_free)

struct notes *notes_read(struct slice text, struct notes_cursor *ret_cursor)
{
    AUTO(notes_free) struct notes *notes = NEW(struct notes);
    if (json_parse(text, &notes->document, &(struct error){ 0 }) < 0)
        return NULL;
    const char *spans = json_get_string(notes->document, "spans");
    if (spans && !base64_decode(&notes->spans, spans))
        return NULL;
    int64_t listed_end = json_integer(json_get(notes->document, "end"), -1);
    notes->base = json_integer(json_get(notes->document, "base"), INT64_MAX);
    notes->end = spans ? json_integer(json_get(notes->document, "spans_end"), -1) : listed_end;

    struct notes_cursor cursor = {
        .next_listed = json_first(json_get(notes->document, "open")),
        .next_spans = buffer_slice(&notes->spans),
        .spans_from = listed_end,
        .notes_end = notes->end,
    };
    if (!is_sound(cursor))
        return NULL;
    notes_advance(&cursor);
    *ret_cursor = cursor;
    return TAKE(notes);
}

void notes_free(struct notes *notes)
{
    if (!notes)
        return;
    json_free(notes->document);
    buffer_done(&notes->spans);
    free(notes);
}

static bool has_spans(const struct notes_writer *writer)
{
    return writer->pending.end > 0;
}

bool notes_writer_lists(const struct notes_writer *writer)
{
    return writer->listed_count < writer->listed_limit && !has_spans(writer);
}

static void list(struct notes_writer *writer, const struct open_span *span)
{
    if (writer->listed_count++ == 0)
        writer->listed = json_new_array();
    struct json *entry = json_append(writer->listed, json_new_array());
    json_append(entry, json_new_integer(span->first));
    json_append(entry, json_new_string(span->fingerprint.text));
    json_append(entry, json_new_integer(span->attempts));
    if (span->is_finished)
        json_append(entry, json_new_boolean(true));
}

static void write_pending(struct notes_writer *writer)
{
    put_number(&writer->spans, writer->pending.first - writer->written_end);
    put_number(&writer->spans, writer->pending.end - writer->pending.first);
    put_number(&writer->spans, writer->pending.attempts);
    writer->written_end = writer->pending.end;
}

void notes_writer_add(struct notes_writer *writer, const struct open_span *span)
{
    if (*span->fingerprint.text && notes_writer_lists(writer)) {
        list(writer, span);
    } else if (span->is_finished) {
        return;
    } else if (!has_spans(writer)) {
        writer->listed_end = writer->written_end = span->first;
        writer->pending = *span;
    } else if (span->first == writer->pending.end && span->attempts == writer->pending.attempts) {
        writer->pending.end = span->end;
    } else {
        write_pending(writer);
        writer->pending = *span;
    }
}

struct json *notes_writer_end(struct notes_writer *writer, int64_t base, int64_t end)
{
    struct json *notes = writer->listed ? json_new_object() : NULL;
    if (notes) {
        json_put_integer(notes, "base", base);
        json_put_integer(notes, "end", has_spans(writer) ? writer->listed_end : end);
        json_add(notes, "open", TAKE(writer->listed));
    }
    if (notes && has_spans(writer)) {
        write_pending(writer);
        AUTO_BUFFER struct buffer text = { 0 };
        base64_encode(&text, buffer_slice(&writer->spans));
        json_put_string(notes, "spans", buffer_text(&text));
        json_put_integer(notes, "spans_end", end);
    }
    buffer_done(&writer->spans);
    return notes;
}
