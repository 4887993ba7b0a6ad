#include "worker/core/handover.h"

#include <inttypes.h>

#include "shared/base/text.h"
#include "worker/core/ledger.h"

char *handover_mark(const struct kafka_record *record, size_t element)
{
    const struct fingerprint fingerprint = fingerprint_of(record);
    return element == WHOLE_RECORD
               ? string_format("%" PRId64 ":%s", record->offset, fingerprint.text)
               : string_format("%" PRId64 ":%s#%zu", record->offset, fingerprint.text, element);
}

static void forget_notes(struct handover *handover)
{
    notes_free(TAKE(handover->notes));
    handover->is_confirmed = false;
}

void handover_take_notes(struct handover *handover, struct slice notes, int64_t committed)
{
    handover->notes = notes_read(notes, &handover->next_open);
    if (handover->notes && (committed < 0 || committed < handover->notes->base))
        forget_notes(handover);
}

void handover_take_deaths(struct handover *handover, const char *mark, int64_t count)
{
    if (!handover->deaths)
        handover->deaths = json_new_object();
    json_add(handover->deaths, mark, json_new_integer(count));
}

void handover_done(struct handover *handover)
{
    forget_notes(handover);
    json_free(TAKE(handover->deaths));
    kept_done(&handover->kept);
}

static bool needs_anchor(const struct handover *handover)
{
    return notes_have_more(&handover->next_open) && !*handover->next_open.span.fingerprint.text;
}

/* The next owner can only check notes by a record with a fingerprint, so it has to read one. */
int64_t handover_commit_offset(const struct handover *handover, int64_t next_offset)
{
    if (!handover->is_confirmed || next_offset >= handover->notes->end)
        return next_offset;
    if (needs_anchor(handover))
        return handover->anchor.first;
    int64_t noted = handover->next_open.span.first;
    return noted > next_offset ? noted : next_offset;
}

void handover_pass_on(const struct handover *handover, struct notes_writer *writer)
{
    if (!handover->is_confirmed)
        return;
    if (writer->listed_count == 0 && needs_anchor(handover))
        notes_writer_add(writer, &handover->anchor);
    for (struct notes_cursor cursor = handover->next_open; notes_have_more(&cursor);
         notes_advance(&cursor))
        notes_writer_add(writer, &cursor.span);
}

static void skip_to(struct notes_cursor *cursor, int64_t offset)
{
    while (notes_have_more(cursor) && cursor->span.end <= offset)
        notes_advance(cursor);
    if (notes_have_more(cursor) && cursor->span.first < offset)
        cursor->span.first = offset;
}

static void consult_notes(struct handover *handover, const struct kafka_record *record,
                          struct past *past)
{
    skip_to(&handover->next_open, record->offset);
    const struct open_span *span = &handover->next_open.span;
    bool is_noted = notes_have_more(&handover->next_open) && span->first == record->offset;
    if (is_noted && *span->fingerprint.text) {
        if (!text_equal(span->fingerprint.text, fingerprint_of(record).text)) {
            forget_notes(handover);
            return;
        }
        handover->is_confirmed = true;
    }
    if (handover->is_confirmed) {
        past->is_finished = is_noted ? span->is_finished : record->offset < handover->notes->end;
        past->attempts = is_noted ? span->attempts : 0;
    }

    skip_to(&handover->next_open, record->offset + 1);
    if (needs_anchor(handover))
        handover->anchor = (struct open_span){ record->offset, record->offset + 1, 0,
                                               fingerprint_of(record), .is_finished = true };
    if (record->offset + 1 >= handover->notes->end)
        forget_notes(handover);
}

static int64_t take_deaths(struct handover *handover, const struct kafka_record *record,
                           size_t element)
{
    if (!json_first(handover->deaths))
        return 0;
    AUTO_FREE char *mark = handover_mark(record, element);
    AUTO_JSON struct json *count = json_remove(handover->deaths, mark);
    return json_integer(count, 0);
}

struct kafka_record handover_name_copy(const struct kafka_record *origin)
{
    struct kafka_record named = *origin;
    named.offset += COPY_PLACES;
    return named;
}

/* A copy that is finished has a tombstone, and so does not come here. */
struct past handover_consult_copy(struct handover *handover, const struct kafka_record *origin)
{
    const struct kafka_record named = handover_name_copy(origin);
    struct kept_state kept = kept_consult(&handover->kept, &named);
    int64_t deaths = take_deaths(handover, &named, WHOLE_RECORD);
    return (struct past){ .is_kept = kept.must_wait,
                          .is_watched = deaths > 0,
                          .attempts = kept.attempts,
                          .deaths = deaths };
}

struct past handover_consult_element(struct handover *handover, const struct kafka_record *record,
                                     size_t element)
{
    struct kept_state kept = kept_consult_element(&handover->kept, record, element);
    int64_t deaths = take_deaths(handover, record, element);
    return (struct past){ .is_finished = kept.is_finished,
                          .is_kept = kept.must_wait,
                          .is_watched = deaths > 0,
                          .attempts = kept.attempts,
                          .deaths = deaths };
}

struct past handover_consult(struct handover *handover, const struct kafka_record *record)
{
    struct past past = { 0 };
    if (handover->notes)
        consult_notes(handover, record, &past);
    if (past.is_finished)
        return past;
    struct kept_state kept = kept_consult(&handover->kept, record);
    if (kept.is_finished)
        return (struct past){ .is_finished = true };
    past.is_kept = kept.must_wait;
    past.attempts = kept.attempts > past.attempts ? kept.attempts : past.attempts;

    past.deaths = take_deaths(handover, record, WHOLE_RECORD);
    past.is_watched = past.deaths > 0 || handover->suspects > 0;
    handover->suspects -= handover->suspects > 0;
    return past;
}
